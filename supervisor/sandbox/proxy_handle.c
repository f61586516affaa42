#include "supervisor/sandbox/proxy_handle.h"

#include "base/tcp.h"
#include "certs/module.h"
#include "rules/gates.h"
#include "supervisor/json_util.h"
#include "supervisor/sandbox/monitoring.h"
#include "supervisor/sandbox/renewal.h"
#include "supervisor/sandbox/secret_bindings.h"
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

static struct ev_loop *loop_of(const struct sandbox *sandbox)
{
    return sandbox->supervisor->loop;
}

static bool is_serving(const struct proxy_handle *proxy)
{
    return proxy->child && proxy->started;
}

static void set_timer(struct sandbox *sandbox, double seconds)
{
    ev_now_update(loop_of(sandbox));
    sandbox->proxy.timer.repeat = seconds;
    ev_timer_again(loop_of(sandbox), &sandbox->proxy.timer);
}

static void tell_to_stop(struct sandbox *sandbox, double grace_seconds, struct waitgroup *waitgroup)
{
    struct proxy_handle *proxy = &sandbox->proxy;
    if (!proxy->child)
        return;
    child_send(proxy->child, &(struct ipc_command){.type = COMMAND_STOP, .cut = sandbox->cut},
               (struct child_call){0});
    child_await_exit(proxy->child, waitgroup);
    if (!ev_is_active(&proxy->timer) ||
        ev_timer_remaining(loop_of(sandbox), &proxy->timer) > grace_seconds)
        set_timer(sandbox, grace_seconds);
    proxy->stopping = true;
}

static bool may_start(const struct sandbox *sandbox)
{
    const struct proxy_handle *proxy = &sandbox->proxy;
    return proxy->enabled && sandbox->monitored && !proxy->started && !proxy->stopping &&
           !ev_is_active(&proxy->timer);
}

static void watch_listeners(struct sandbox *sandbox, bool on)
{
    for (size_t i = 0; i < sandbox->proxy.listener_count; i++)
        (on ? ev_io_start : ev_io_stop)(loop_of(sandbox), &sandbox->proxy.listeners[i].io);
}

void proxy_handle_update(struct sandbox *sandbox)
{
    bool eager = sandbox->kind == SANDBOX_RUN;
    if (!sandbox->monitored && is_serving(&sandbox->proxy))
        tell_to_stop(sandbox, CUT_GRACE_SECONDS, NULL);
    watch_listeners(sandbox, may_start(sandbox) && !eager);
    if (may_start(sandbox) && eager)
        task_schedule(&sandbox->proxy.start);
}

/* The leaf's name is the flow's host. A flow to a bare address may give another name as its SNI. */
static bool may_have_leaf(struct sandbox *sandbox, const struct sign_report *request)
{
    const struct policy *policy = sandbox->stack.policy;
    if (questions_have_approved(sandbox, &request->to))
        policy = policy_approve_connection(policy, PROTOCOL_TLS);
    bool is_host = host_equal(&request->name, &request->to.host);
    struct gates_input input = {.to = &request->to, .seen = is_host ? NULL : &request->name};
    struct gates_result result = gates_judge(policy, &input);
    return request->to.protocol == PROTOCOL_TLS && verdict_passes(result.verdict) &&
           result.inspected &&
           (is_host || (request->to.host.address.version && !request->name.address.version));
}

/* Signing runs as a task, so that many proxies' requests cannot delay a `cut`. */
static void sign_leaf(struct task *task)
{
    struct sandbox *sandbox = CONTAINER_OF(task, struct sandbox, proxy.sign);
    CLEANUP(pointer_free) struct sign_report *request = sandbox->proxy.unsigned_leaf;
    CLEANUP(buffer_free) struct buffer chain = BUFFER(LEAF_CHAIN_MAX);
    struct ca *ca = sandbox->supervisor->authority;
    struct ipc_command command = {.type = COMMAND_LEAF};
    struct error error;
    sandbox->proxy.unsigned_leaf = NULL;
    if (sandbox->proxy.stopping)
        command.leaf.error = "the proxy is stopping";
    else if (!ca)
        command.leaf.error =
            "there is no CA to inspect it with; start again with --inspect or --ca";
    else if (!may_have_leaf(sandbox, request))
        command.leaf.error = "the policy does not inspect that host";
    else if (sandbox->supervisor->certs->ca_sign_leaf(ca, host_text(&request->name), &request->key,
                                                      time(NULL), &chain, &error))
        command.leaf.chain = buffer_text(&chain);
    else
        command.leaf.error = error.message;
    child_send(sandbox->proxy.child, &command, (struct child_call){0});
}

static void renew_secret(struct sandbox *sandbox, struct text name)
{
    const struct policy_layer *base = sandbox->stack.layers[LAYER_BASE];
    bool is_base = json_object_getn(base->secrets, name.data, name.length) != NULL;
    renewal_request(is_base ? sandbox->supervisor->renewal : sandbox->renewal, name);
    proxy_handle_send_renewals(sandbox, 1);
}

/* A proxy that asks again before it has read the last leaf is flooding. */
static bool on_report(void *owner, const struct ipc_report *report)
{
    struct proxy_handle *proxy = &((struct sandbox *)owner)->proxy;
    if (child_backlog(proxy->child) > 4 * CHANNEL_MESSAGE_MAX)
        return false;
    if (report->type == REPORT_RENEW && proxy->started) {
        if (!proxy->stopping)
            renew_secret(owner, report->secret);
        return true;
    }
    if (report->type != REPORT_SIGN || proxy->unsigned_leaf ||
        !(proxy->unsigned_leaf = malloc(sizeof report->sign)))
        return false;
    *proxy->unsigned_leaf = report->sign;
    task_schedule(&proxy->sign);
    return true;
}

static struct child *forget_process(struct sandbox *sandbox)
{
    struct proxy_handle *proxy = &sandbox->proxy;
    struct child *child = proxy->child;
    proxy->child = NULL;
    proxy->started = proxy->stopping = false;
    fd_close(&proxy->monitor_end);
    task_cancel(&proxy->sign);
    free(proxy->unsigned_leaf);
    proxy->unsigned_leaf = NULL;
    ev_timer_stop(loop_of(sandbox), &proxy->timer);
    ev_idle_stop(loop_of(sandbox), &proxy->release);
    return child;
}

static void on_exit_seen(void *owner, const char *why)
{
    struct sandbox *sandbox = owner;
    bool was_asked = sandbox->proxy.stopping;
    struct child *child = forget_process(sandbox);
    if (why && !was_asked) {
        sandbox->supervisor->proxy_failures++;
        warn_nonblock("a proxy process ended (%s) and the connections of %s with it", why,
                      sandbox->name);
    }
    if (sandbox->traffic)
        sandbox->traffic->flows_open = 0;
    monitoring_send(sandbox, &(struct ipc_command){.type = COMMAND_SETTLE}, (struct child_call){0});
    if (!was_asked)
        set_timer(sandbox, restart_delay_next(&sandbox->proxy.delay));
    proxy_handle_update(sandbox);
    child_free(child, 0);
}

static void on_timer(struct ev_loop *loop, ev_timer *timer, int events UNUSED)
{
    struct sandbox *sandbox = CONTAINER_OF(timer, struct sandbox, proxy.timer);
    ev_timer_stop(loop, timer);
    proxy_handle_kill(sandbox, "it did not exit in time");
    proxy_handle_update(sandbox);
}

bool proxy_handle_preload(struct sandbox *sandbox, struct error *error)
{
    static const struct child_handlers handlers = {on_report, on_exit_seen, NULL, false};
    struct proxy_handle *proxy = &sandbox->proxy;
    int ends[2];
    restart_delay_note_start(&proxy->delay);
    if (!channel_pair(ends, error))
        return false;
    proxy->child = child_start(loop_of(sandbox), &sandbox->supervisor->proxy_program, ends[1],
                               &handlers, sandbox, error);
    proxy->monitor_end = ends[0];
    fd_close(&ends[1]);
    if (!proxy->child)
        fd_close(&proxy->monitor_end);
    return proxy->child != NULL;
}

void proxy_handle_send_renewals(struct sandbox *sandbox, uint32_t answers)
{
    if (!is_serving(&sandbox->proxy) || sandbox->proxy.stopping ||
        !(sandbox->renewal || sandbox->supervisor->renewal || answers))
        return;
    struct ipc_command command = {.type = COMMAND_RENEWALS, .renewals.answers = answers};
    sandbox_renewals(sandbox, &command.renewals);
    child_send(sandbox->proxy.child, &command, (struct child_call){.answer = ANSWER_REQUIRED});
}

static bool send_retired(struct sandbox *sandbox)
{
    CLEANUP(buffer_wipe) struct buffer lines = BUFFER(RETIRED_BYTES_MAX);
    sandbox_list_retired(sandbox, &lines);
    if (buffer_length(&lines))
        child_send(sandbox->proxy.child,
                   &(struct ipc_command){.type = COMMAND_RETIRED, .retired = buffer_text(&lines)},
                   (struct child_call){.answer = ANSWER_REQUIRED});
    return !lines.failed;
}

void proxy_handle_send_policy(struct sandbox *sandbox, struct waitgroup *waitgroup)
{
    CLEANUP(json_release) json_t *secrets = sandbox_secrets(sandbox);
    bool has_memory = secrets && sandbox_retire_values(sandbox, secrets);
    /* After `assign`, the policy and the secrets are the next job's. */
    if (!is_serving(&sandbox->proxy) || sandbox->proxy.stopping)
        return;
    struct ipc_command command = {.type = COMMAND_POLICY,
                                  .policy.secret_count = json_array_size(secrets)};
    INVARIANT(command.policy.secret_count <= SECRETS_MAX);
    for (size_t i = 0; i < command.policy.secret_count; i++) {
        const json_t *secret = json_array_get(secrets, i);
        command.policy.secrets[i] = (struct secret_binding){
            json_member_string(secret, "name"), json_member_string(secret, "placeholder"),
            json_member_string(secret, "value")};
    }
    if (!has_memory || !send_retired(sandbox))
        proxy_handle_kill(sandbox, "there is no memory for its secrets");
    int fds[LAYER_COUNT];
    size_t fd_count = policy_stack_fds(&sandbox->stack, fds);
    child_send(sandbox->proxy.child, &command,
               (struct child_call){ANSWER_REQUIRED, waitgroup, fds, fd_count});
    proxy_handle_send_renewals(sandbox, 0);
}

void proxy_handle_send_roots(struct sandbox *sandbox)
{
    const int *roots = &sandbox->supervisor->roots_fd;
    if (is_serving(&sandbox->proxy) && *roots >= 0)
        child_send(sandbox->proxy.child, &(struct ipc_command){.type = COMMAND_TRUST},
                   (struct child_call){ANSWER_REQUIRED, NULL, roots, 1});
}

static bool start_serving(struct sandbox *sandbox, struct waitgroup *waitgroup, struct error *error)
{
    struct proxy_handle *proxy = &sandbox->proxy;
    char path[32];
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", sandbox->ledger);
    CLEANUP(fd_close) int ledger = open(path, O_RDONLY | O_CLOEXEC);
    if (ledger < 0)
        return error_system(error, "cannot open the sandbox's ledger for its proxy");
    if (!proxy->child && !proxy_handle_preload(sandbox, error))
        return false;
    CLEANUP(fd_close) int monitor_end = fd_take(&proxy->monitor_end);
    monitoring_send(sandbox, &(struct ipc_command){.type = COMMAND_PROXY},
                    (struct child_call){ANSWER_NONE, NULL, &monitor_end, 1});
    proxy->started = true;
    proxy->started_cut = sandbox->cut;
    proxy_handle_send_policy(sandbox, NULL);
    proxy_handle_send_roots(sandbox);
    struct ipc_command command = {.type = COMMAND_START,
                                  .start = {.subnet = sandbox->plan,
                                            .clients = sandbox->clients,
                                            .cut = sandbox->cut,
                                            .exits_when_idle = sandbox->kind != SANDBOX_RUN}};
    int fds[2 + LISTENERS_MAX] = {ledger, sandbox->traffic_fd};
    for (size_t i = 0; i < proxy->listener_count; i++) {
        command.start.roles[i] = proxy->listeners[i].role;
        fds[2 + i] = proxy->listeners[i].io.fd;
    }
    child_send(proxy->child, &command,
               (struct child_call){ANSWER_REQUIRED, waitgroup, fds, 2 + proxy->listener_count});
    return true;
}

/* Starting runs as a task, so that many sandboxes that wake at once cannot delay a `cut`. */
static void start_proxy(struct task *task)
{
    struct sandbox *sandbox = CONTAINER_OF(task, struct sandbox, proxy.start);
    struct error error;
    if (may_start(sandbox) && !start_serving(sandbox, NULL, &error)) {
        warn_nonblock("%s has no network for now: %s", sandbox->name, error.message);
        restart_delay_note_start(&sandbox->proxy.delay);
        set_timer(sandbox, restart_delay_next(&sandbox->proxy.delay));
    }
    proxy_handle_update(sandbox);
}

static void on_listener_ready(struct ev_loop *loop UNUSED, ev_io *watcher, int events UNUSED)
{
    struct sandbox *sandbox = watcher->data;
    watch_listeners(sandbox, false);
    task_schedule(&sandbox->proxy.start);
}

void proxy_handle_enable(struct sandbox *sandbox, struct waitgroup *waitgroup)
{
    struct error error;
    sandbox->proxy.enabled = true;
    if (!sandbox->last_secrets)
        sandbox->last_secrets = sandbox_secrets(sandbox);
    if (sandbox->kind == SANDBOX_RUN && !may_start(sandbox))
        waitgroup->interrupted = true;
    else if (sandbox->kind == SANDBOX_RUN && !start_serving(sandbox, waitgroup, &error))
        waitgroup_fail(waitgroup, &error);
    proxy_handle_update(sandbox);
}

void proxy_handle_stop(struct sandbox *sandbox, struct waitgroup *waitgroup)
{
    sandbox->proxy.enabled = false;
    watch_listeners(sandbox, false);
    tell_to_stop(sandbox, STOP_GRACE_SECONDS, waitgroup);
}

void proxy_handle_drain(struct sandbox *sandbox, bool workload_gone, struct waitgroup *waitgroup)
{
    struct proxy_handle *proxy = &sandbox->proxy;
    proxy->enabled = false;
    watch_listeners(sandbox, false);
    if (!is_serving(proxy))
        return;
    child_send(proxy->child,
               &(struct ipc_command){.type = COMMAND_DRAIN, .workload_gone = workload_gone},
               (struct child_call){0});
    child_await_exit(proxy->child, waitgroup);
}

void proxy_handle_follow_cut(struct sandbox *sandbox, struct waitgroup *waitgroup)
{
    if (is_serving(&sandbox->proxy) && (sandbox->cut || sandbox->proxy.started_cut))
        tell_to_stop(sandbox, CUT_GRACE_SECONDS, waitgroup);
}

void proxy_handle_kill(struct sandbox *sandbox, const char *why)
{
    if (sandbox->proxy.child)
        child_kill(sandbox->proxy.child, why);
}

void proxy_handle_publish(struct sandbox *sandbox, uint16_t port, int outside_fd, int inside_fd)
{
    /* A proxy that reads no commands must not make the supervisor hold more and more sockets. */
    if (!is_serving(&sandbox->proxy) || child_backlog(sandbox->proxy.child) > 4096)
        return;
    /* Resets the connection, so that all the proxy can do with it is to log its denial. */
    if (sandbox->cut && connect(outside_fd, &(struct sockaddr){AF_UNSPEC}, sizeof(struct sockaddr)))
        return;
    tcp_prepare_for_proxy(outside_fd);
    tcp_prepare_for_proxy(inside_fd);
    child_send(sandbox->proxy.child, &(struct ipc_command){.type = COMMAND_PUBLISH, .port = port},
               (struct child_call){ANSWER_NONE, NULL, (int[]){outside_fd, inside_fd}, 2});
}

void proxy_handle_unpublish(struct sandbox *sandbox, uint16_t port)
{
    if (is_serving(&sandbox->proxy))
        child_send(sandbox->proxy.child,
                   &(struct ipc_command){.type = COMMAND_UNPUBLISH, .port = port},
                   (struct child_call){0});
}

static bool send_release(struct job *job, struct error *error UNUSED)
{
    struct sandbox *sandbox = CONTAINER_OF(job, struct sandbox, proxy.release_job);
    if (!ev_is_active(&sandbox->proxy.release))
        child_send(sandbox->proxy.child, &(struct ipc_command){.type = COMMAND_RELEASE},
                   (struct child_call){0});
    sandbox_release(sandbox);
    return true;
}

/* COMMAND_RELEASE is sent after any changes that were requested during the hold. */
static void on_release(struct ev_loop *loop, ev_idle *idle, int events UNUSED)
{
    struct sandbox *sandbox = CONTAINER_OF(idle, struct sandbox, proxy.release);
    ev_idle_stop(loop, idle);
    if (!list_linked(&sandbox->proxy.release_job.link))
        sandbox_retain(sandbox);
    job_queue_move_last(&sandbox->supervisor->changes, &sandbox->proxy.release_job, send_release);
}

bool proxy_handle_hold(struct sandbox *sandbox)
{
    struct proxy_handle *proxy = &sandbox->proxy;
    if (!is_serving(proxy))
        return true;
    child_send(proxy->child, &(struct ipc_command){.type = COMMAND_HOLD}, (struct child_call){0});
    /* The loop is idle only after it has handled every request and timer that came meanwhile. */
    ev_idle_start(loop_of(sandbox), &proxy->release);
    return child_backlog(proxy->child) == 0;
}

bool proxy_handle_add_listener(struct sandbox *sandbox, enum listener_role role, int fd,
                               bool borrowed, struct error *error)
{
    struct proxy_handle *proxy = &sandbox->proxy;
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
    *listener = (struct proxy_listener){.io.data = sandbox, .role = role, .borrowed = borrowed};
    ev_io_init(&listener->io, on_listener_ready, fd, EV_READ);
    if (role != LISTENER_DNS)
        tcp_prepare_for_proxy(fd);
    /* A veth or loopback is never congested, so the pacing timers of BBR would be all cost. */
    if (role != LISTENER_DNS && !sandbox->clients.length)
        (void)setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "reno", strlen("reno"));
    return true;
}

void proxy_handle_init(struct sandbox *sandbox)
{
    struct proxy_handle *proxy = &sandbox->proxy;
    *proxy = (struct proxy_handle){.monitor_end = -1};
    task_init(&proxy->start, &sandbox->supervisor->scheduler, start_proxy);
    task_init(&proxy->sign, &sandbox->supervisor->scheduler, sign_leaf);
    ev_init(&proxy->timer, on_timer);
    ev_idle_init(&proxy->release, on_release);
    ev_set_priority(&proxy->release, EV_MINPRI);
}

void proxy_handle_free(struct sandbox *sandbox)
{
    struct proxy_handle *proxy = &sandbox->proxy;
    proxy->enabled = false;
    task_cancel(&proxy->start);
    watch_listeners(sandbox, false);
    child_free(forget_process(sandbox), 0);
    for (; proxy->listener_count; proxy->listener_count--)
        if (!proxy->listeners[proxy->listener_count - 1].borrowed)
            fd_close(&proxy->listeners[proxy->listener_count - 1].io.fd);
    free(proxy->listeners);
    proxy->listeners = NULL;
}
