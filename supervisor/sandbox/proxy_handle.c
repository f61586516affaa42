#include "supervisor/sandbox/proxy_handle.h"

#include "base/tcp.h"
#include "certs/ca.h"
#include "rules/gates.h"
#include "supervisor/json_util.h"
#include "supervisor/sandbox/monitoring.h"
#include "supervisor/warn_nonblock.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* How long a proxy has to reset its flows and send their `close` records, before it is killed. */
#define CUT_GRACE_SECONDS 0.06
#define STOP_GRACE_SECONDS 2

_Static_assert(2 + LISTENERS_MAX <= CHANNEL_FDS_MAX, "COMMAND_START fits one message");

static struct ev_loop *loop_of(const struct tenant *tenant)
{
    return tenant->supervisor->loop;
}

static bool is_serving(const struct proxy_handle *proxy)
{
    return proxy->child && proxy->started;
}

static void set_timer(struct tenant *tenant, double seconds)
{
    ev_now_update(loop_of(tenant));
    tenant->proxy.timer.repeat = seconds;
    ev_timer_again(loop_of(tenant), &tenant->proxy.timer);
}

static void tell_to_stop(struct tenant *tenant, double grace_seconds, struct waitgroup *waitgroup)
{
    struct proxy_handle *proxy = &tenant->proxy;
    if (!proxy->child)
        return;
    child_send(proxy->child, &(struct ipc_command){.type = COMMAND_STOP, .cut = tenant->cut},
               (struct child_call){0});
    child_await_exit(proxy->child, waitgroup);
    if (!ev_is_active(&proxy->timer) ||
        ev_timer_remaining(loop_of(tenant), &proxy->timer) > grace_seconds)
        set_timer(tenant, grace_seconds);
    proxy->stopping = true;
}

static bool may_start(const struct tenant *tenant)
{
    const struct proxy_handle *proxy = &tenant->proxy;
    return proxy->enabled && tenant->monitored && !proxy->started && !proxy->stopping &&
           !ev_is_active(&proxy->timer);
}

static void watch_listeners(struct tenant *tenant, bool on)
{
    for (size_t i = 0; i < tenant->proxy.listener_count; i++)
        (on ? ev_io_start : ev_io_stop)(loop_of(tenant), &tenant->proxy.listeners[i].io);
}

void proxy_handle_update(struct tenant *tenant)
{
    bool eager = tenant->kind == TENANT_RUN;
    if (!tenant->monitored && is_serving(&tenant->proxy))
        tell_to_stop(tenant, CUT_GRACE_SECONDS, NULL);
    watch_listeners(tenant, may_start(tenant) && !eager);
    if (may_start(tenant) && eager)
        task_schedule(&tenant->proxy.start);
}

/* The leaf's name is the flow's host. A flow to a bare address may give another name as its SNI. */
static bool may_have_leaf(const struct policy *policy, const struct sign_report *request)
{
    bool is_host = host_equal(&request->name, &request->to.host);
    struct gates_input input = {.to = &request->to, .seen = is_host ? NULL : &request->name};
    struct gates_result result = gates_judge(policy, &input);
    return request->to.protocol == PROTOCOL_TLS && verdict_passes(result.verdict) &&
           result.inspected &&
           (is_host || (request->to.host.address.version && !request->name.address.version));
}

/* A task, so that many proxies' requests cannot keep the loop from a `cut`. */
static void sign_leaf(struct task *task)
{
    struct tenant *tenant = CONTAINER_OF(task, struct tenant, proxy.sign);
    CLEANUP(pointer_free) struct sign_report *request = tenant->proxy.unsigned_leaf;
    CLEANUP(buffer_free) struct buffer chain = BUFFER(LEAF_CHAIN_MAX);
    struct ca *ca = tenant->supervisor->authority;
    struct ipc_command command = {.type = COMMAND_LEAF};
    struct error error;
    tenant->proxy.unsigned_leaf = NULL;
    if (!ca)
        command.leaf.error =
            "there is no CA to inspect it with; start again with --inspect or --ca";
    else if (!may_have_leaf(tenant->stack.policy, request))
        command.leaf.error = "the policy does not inspect that host";
    else if (ca_sign_leaf(ca, host_text(&request->name), &request->key, time(NULL), &chain, &error))
        command.leaf.chain = buffer_text(&chain);
    else
        command.leaf.error = error.message;
    child_send(tenant->proxy.child, &command, (struct child_call){0});
}

/* A proxy that asks again before it has read the last leaf is flooding. */
static bool on_report(void *owner, const struct ipc_report *report)
{
    struct proxy_handle *proxy = &((struct tenant *)owner)->proxy;
    if (report->type != REPORT_SIGN || proxy->unsigned_leaf ||
        child_backlog(proxy->child) > 4 * CHANNEL_MESSAGE_MAX ||
        !(proxy->unsigned_leaf = malloc(sizeof report->sign)))
        return false;
    *proxy->unsigned_leaf = report->sign;
    task_schedule(&proxy->sign);
    return true;
}

static struct child *forget_process(struct tenant *tenant)
{
    struct proxy_handle *proxy = &tenant->proxy;
    struct child *child = proxy->child;
    proxy->child = NULL;
    proxy->started = proxy->stopping = false;
    fd_close(&proxy->monitor_end);
    task_cancel(&proxy->sign);
    free(proxy->unsigned_leaf);
    proxy->unsigned_leaf = NULL;
    ev_timer_stop(loop_of(tenant), &proxy->timer);
    ev_idle_stop(loop_of(tenant), &proxy->release);
    return child;
}

static void on_exit_seen(void *owner, const char *why)
{
    struct tenant *tenant = owner;
    bool was_asked = tenant->proxy.stopping;
    struct child *child = forget_process(tenant);
    if (why && !was_asked) {
        tenant->supervisor->proxy_failures++;
        remark("a proxy process ended (%s) and the connections of %s with it", why, tenant->name);
    }
    if (tenant->traffic)
        tenant->traffic->flows_open = 0;
    monitoring_send(tenant, &(struct ipc_command){.type = COMMAND_SETTLE}, (struct child_call){0});
    if (!was_asked)
        set_timer(tenant, restart_delay_next(&tenant->proxy.delay));
    proxy_handle_update(tenant);
    child_free(child, 0);
}

static void on_timer(struct ev_loop *loop, ev_timer *timer, int events UNUSED)
{
    struct tenant *tenant = CONTAINER_OF(timer, struct tenant, proxy.timer);
    ev_timer_stop(loop, timer);
    proxy_handle_kill(tenant, "it did not exit in time");
    proxy_handle_update(tenant);
}

bool proxy_handle_preload(struct tenant *tenant, struct error *error)
{
    static const struct child_handlers handlers = {on_report, on_exit_seen, NULL, false};
    struct proxy_handle *proxy = &tenant->proxy;
    int ends[2];
    restart_delay_note_start(&proxy->delay);
    if (!channel_pair(ends, error))
        return false;
    proxy->child = child_start(loop_of(tenant), &tenant->supervisor->proxy_program, ends[1],
                               &handlers, tenant, error);
    proxy->monitor_end = ends[0];
    fd_close(&ends[1]);
    if (!proxy->child)
        fd_close(&proxy->monitor_end);
    return proxy->child != NULL;
}

void proxy_handle_send_policy(struct tenant *tenant, struct waitgroup *waitgroup)
{
    if (!is_serving(&tenant->proxy))
        return;
    CLEANUP(json_release) json_t *secrets = tenant_secrets(tenant);
    struct ipc_command command = {.type = COMMAND_POLICY,
                                  .policy.secret_count = json_array_size(secrets)};
    INVARIANT(command.policy.secret_count <= SECRETS_MAX);
    for (size_t i = 0; i < command.policy.secret_count; i++) {
        const json_t *secret = json_array_get(secrets, i);
        command.policy.secrets[i] = (struct secret_binding){
            json_member_string(secret, "name"), json_member_string(secret, "placeholder"),
            json_member_string(secret, "value")};
    }
    if (!secrets)
        proxy_handle_kill(tenant, "there is no memory for its secrets");
    int fds[LEVEL_COUNT];
    size_t fd_count = policy_stack_fds(&tenant->stack, fds);
    child_send(tenant->proxy.child, &command,
               (struct child_call){ANSWER_REQUIRED, waitgroup, fds, fd_count});
}

void proxy_handle_send_roots(struct tenant *tenant)
{
    const int *roots = &tenant->supervisor->roots_fd;
    if (is_serving(&tenant->proxy) && *roots >= 0)
        child_send(tenant->proxy.child, &(struct ipc_command){.type = COMMAND_TRUST},
                   (struct child_call){ANSWER_REQUIRED, NULL, roots, 1});
}

static bool start_serving(struct tenant *tenant, struct waitgroup *waitgroup, struct error *error)
{
    struct proxy_handle *proxy = &tenant->proxy;
    char path[32];
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", tenant->ledger);
    CLEANUP(fd_close) int ledger = open(path, O_RDONLY | O_CLOEXEC);
    if (ledger < 0)
        return error_system(error, "cannot open the sandbox's ledger for its proxy");
    if (!proxy->child && !proxy_handle_preload(tenant, error))
        return false;
    CLEANUP(fd_close) int monitor_end = fd_take(&proxy->monitor_end);
    monitoring_send(tenant, &(struct ipc_command){.type = COMMAND_PROXY},
                    (struct child_call){ANSWER_NONE, NULL, &monitor_end, 1});
    proxy->started = true;
    proxy->started_cut = tenant->cut;
    proxy_handle_send_policy(tenant, NULL);
    proxy_handle_send_roots(tenant);
    struct ipc_command command = {.type = COMMAND_START,
                                  .start = {.subnet = tenant->plan,
                                            .clients = tenant->clients,
                                            .cut = tenant->cut,
                                            .exits_when_idle = tenant->kind != TENANT_RUN}};
    int fds[2 + LISTENERS_MAX] = {ledger, tenant->traffic_fd};
    for (size_t i = 0; i < proxy->listener_count; i++) {
        command.start.roles[i] = proxy->listeners[i].role;
        fds[2 + i] = proxy->listeners[i].io.fd;
    }
    child_send(proxy->child, &command,
               (struct child_call){ANSWER_REQUIRED, waitgroup, fds, 2 + proxy->listener_count});
    return true;
}

/* A task, so that a thousand sandboxes that wake at once cannot keep the loop from a `cut`. */
static void start_proxy(struct task *task)
{
    struct tenant *tenant = CONTAINER_OF(task, struct tenant, proxy.start);
    struct error error;
    if (may_start(tenant) && !start_serving(tenant, NULL, &error)) {
        remark("%s has no network for now: %s", tenant->name, error.message);
        restart_delay_note_start(&tenant->proxy.delay);
        set_timer(tenant, restart_delay_next(&tenant->proxy.delay));
    }
    proxy_handle_update(tenant);
}

static void on_listener_ready(struct ev_loop *loop UNUSED, ev_io *watcher, int events UNUSED)
{
    struct tenant *tenant = watcher->data;
    watch_listeners(tenant, false);
    task_schedule(&tenant->proxy.start);
}

void proxy_handle_enable(struct tenant *tenant, struct waitgroup *waitgroup)
{
    struct error error;
    tenant->proxy.enabled = true;
    if (tenant->kind == TENANT_RUN && !may_start(tenant))
        waitgroup->interrupted = true;
    else if (tenant->kind == TENANT_RUN && !start_serving(tenant, waitgroup, &error))
        waitgroup_fail(waitgroup, &error);
    proxy_handle_update(tenant);
}

void proxy_handle_stop(struct tenant *tenant, struct waitgroup *waitgroup)
{
    tenant->proxy.enabled = false;
    watch_listeners(tenant, false);
    tell_to_stop(tenant, STOP_GRACE_SECONDS, waitgroup);
}

void proxy_handle_drain(struct tenant *tenant, bool workload_gone, struct waitgroup *waitgroup)
{
    struct proxy_handle *proxy = &tenant->proxy;
    proxy->enabled = false;
    watch_listeners(tenant, false);
    if (!is_serving(proxy))
        return;
    child_send(proxy->child,
               &(struct ipc_command){.type = COMMAND_DRAIN, .workload_gone = workload_gone},
               (struct child_call){0});
    child_await_exit(proxy->child, waitgroup);
}

void proxy_handle_follow_cut(struct tenant *tenant, struct waitgroup *waitgroup)
{
    if (is_serving(&tenant->proxy) && (tenant->cut || tenant->proxy.started_cut))
        tell_to_stop(tenant, CUT_GRACE_SECONDS, waitgroup);
}

void proxy_handle_kill(struct tenant *tenant, const char *why)
{
    if (tenant->proxy.child)
        child_kill(tenant->proxy.child, why);
}

void proxy_handle_publish(struct tenant *tenant, uint16_t port, int outside_fd, int inside_fd)
{
    /* A proxy that reads no commands must not make the supervisor hold more and more sockets. */
    if (!is_serving(&tenant->proxy) || child_backlog(tenant->proxy.child) > 4096)
        return;
    tcp_prepare_for_proxy(outside_fd);
    tcp_prepare_for_proxy(inside_fd);
    child_send(tenant->proxy.child, &(struct ipc_command){.type = COMMAND_PUBLISH, .port = port},
               (struct child_call){ANSWER_NONE, NULL, (int[]){outside_fd, inside_fd}, 2});
}

static bool send_release(struct job *job, struct error *error UNUSED)
{
    struct tenant *tenant = CONTAINER_OF(job, struct tenant, proxy.release_job);
    if (!ev_is_active(&tenant->proxy.release))
        child_send(tenant->proxy.child, &(struct ipc_command){.type = COMMAND_RELEASE},
                   (struct child_call){0});
    tenant_release(tenant);
    return true;
}

/* The release comes after the changes that were asked for meanwhile. */
static void on_release(struct ev_loop *loop, ev_idle *idle, int events UNUSED)
{
    struct tenant *tenant = CONTAINER_OF(idle, struct tenant, proxy.release);
    ev_idle_stop(loop, idle);
    if (!list_linked(&tenant->proxy.release_job.link))
        tenant_retain(tenant);
    job_queue_move_last(&tenant->supervisor->changes, &tenant->proxy.release_job, send_release);
}

bool proxy_handle_hold(struct tenant *tenant)
{
    struct proxy_handle *proxy = &tenant->proxy;
    if (!is_serving(proxy))
        return true;
    child_send(proxy->child, &(struct ipc_command){.type = COMMAND_HOLD}, (struct child_call){0});
    /* The loop is idle only after it has handled every request and timer that came meanwhile. */
    ev_idle_start(loop_of(tenant), &proxy->release);
    return child_backlog(proxy->child) == 0;
}

bool proxy_handle_add_listener(struct tenant *tenant, enum listener_role role, int fd,
                               bool borrowed, struct error *error)
{
    struct proxy_handle *proxy = &tenant->proxy;
    INVARIANT(proxy->listener_count < LISTENERS_MAX && !proxy->enabled);
    struct proxy_listener *grown =
        reallocarray(proxy->listeners, proxy->listener_count + 1, sizeof *grown);
    if (!grown) {
        if (!borrowed)
            fd_close(&fd);
        return error_memory(error);
    }
    proxy->listeners = grown;
    struct proxy_listener *listener = &grown[proxy->listener_count++];
    *listener = (struct proxy_listener){.io.data = tenant, .role = role, .borrowed = borrowed};
    ev_io_init(&listener->io, on_listener_ready, fd, EV_READ);
    if (role != LISTENER_DNS)
        tcp_prepare_for_proxy(fd);
    /* A veth or loopback is never congested, so the pacing timers of BBR would be all cost. */
    if (role != LISTENER_DNS && !tenant->clients.length)
        (void)setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "reno", strlen("reno"));
    return true;
}

void proxy_handle_init(struct tenant *tenant)
{
    struct proxy_handle *proxy = &tenant->proxy;
    *proxy = (struct proxy_handle){.monitor_end = -1};
    task_init(&proxy->start, &tenant->supervisor->scheduler, start_proxy);
    task_init(&proxy->sign, &tenant->supervisor->scheduler, sign_leaf);
    ev_init(&proxy->timer, on_timer);
    ev_idle_init(&proxy->release, on_release);
    ev_set_priority(&proxy->release, EV_MINPRI);
}

void proxy_handle_free(struct tenant *tenant)
{
    struct proxy_handle *proxy = &tenant->proxy;
    proxy->enabled = false;
    task_cancel(&proxy->start);
    watch_listeners(tenant, false);
    child_free(forget_process(tenant), 0);
    for (; proxy->listener_count; proxy->listener_count--)
        if (!proxy->listeners[proxy->listener_count - 1].borrowed)
            fd_close(&proxy->listeners[proxy->listener_count - 1].io.fd);
    free(proxy->listeners);
    proxy->listeners = NULL;
}
