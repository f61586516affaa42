#include "supervisor/daemon/attachment.h"

#include "base/file.h"
#include "certs/ca.h"
#include "netns-setup/gateway/namespace.h"
#include "netns-setup/gateway/netns_persist.h"
#include "supervisor/daemon/guest_files.h"
#include "supervisor/daemon/persist.h"
#include "supervisor/daemon/state_dir.h"
#include "supervisor/json_util.h"
#include "supervisor/sandbox/counters.h"
#include "supervisor/sandbox/sandbox_net.h"
#include "supervisor/warn_nonblock.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SWEEP_SECONDS 1

struct path attachments_folder(const struct attachments *all, const char *name)
{
    struct path path;
    (void)snprintf(path.text, sizeof path.text, "%s/sandboxes/%s", all->state, name);
    return path;
}

struct path attachment_path(const struct tenant *tenant, const char *leaf)
{
    const struct attachment *attachment = tenant->owner;
    struct path path;
    (void)snprintf(path.text, sizeof path.text, "%s/%s%s%s%s", attachment->all->state,
                   tenant->kind == TENANT_PROXY ? "" : "sandboxes/", tenant->name, leaf ? "/" : "",
                   leaf ? leaf : "");
    return path;
}

static struct path namespace_path(const struct tenant *tenant)
{
    const struct attachment *attachment = tenant->owner;
    struct path path = attachment_path(tenant, NETNS_FILE);
    if (attachment->netns)
        (void)snprintf(path.text, sizeof path.text, "%s", json_string_value(attachment->netns));
    return path;
}

int attachment_namespace(const struct tenant *tenant, struct error *error)
{
    return namespace_open(namespace_path(tenant).text, error);
}

/* The saved state goes first, so that a crash in here leaves nothing to adopt. */
static bool clear_folder(const struct path *folder)
{
    persist_remove(folder);
    netns_unpersist(folder->text);
    return state_dir_remove(folder->text);
}

static void unplug(struct tenant *tenant)
{
    const struct attachment *attachment = tenant->owner;
    struct error ignored;
    CLEANUP(fd_close) int namespace = attachment->tap ? attachment_namespace(tenant, &ignored) : -1;
    gateway_unplug(tenant->gateway, namespace);
}

static void on_ended(struct tenant *tenant, bool for_good)
{
    struct attachment *attachment = tenant->owner;
    struct path folder = attachment_path(tenant, NULL);
    if (for_good && tenant->kind == TENANT_ATTACHED) {
        if (attachment->netns && tenant->gateway && !attachment->gone)
            unplug(tenant);
        if (!clear_folder(&folder))
            remark("cannot remove %s; remove it by hand", folder.text);
    }
    json_decref(attachment->netns);
    json_decref(attachment->tap);
    free(attachment);
    tenant->owner = NULL;
}

static bool on_changed(struct tenant *tenant, struct error *error)
{
    return persist_write(tenant, error) && guest_files_write_variables(tenant, error);
}

static void describe(struct tenant *tenant, bool in_full, json_t **description)
{
    const struct attachment *attachment = tenant->owner;
    if (tenant->kind == TENANT_ATTACHED)
        json_put(description, "netns", json_path(namespace_path(tenant)));
    if (tenant->kind == TENANT_ATTACHED && !attachment->netns && geteuid() != 0)
        json_put(description, "userns", json_path(attachment_path(tenant, USERNS_FILE)));
    if (attachment->tap)
        json_put(description, "tap", json_incref(attachment->tap));
    if (in_full)
        guest_files_describe(tenant, description);
}

struct tenant *attachment_new(struct attachments *all, struct tenant_spec spec, struct error *error)
{
    static const struct tenant_hooks hooks = {
        .changed = on_changed,
        .ended = on_ended,
        .describe = describe,
        .open_namespace = attachment_namespace,
    };
    struct attachment *attachment = calloc(1, sizeof *attachment);
    if (!attachment) {
        error_memory(error);
        return NULL;
    }
    spec.hooks = &hooks;
    spec.owner = attachment;
    struct tenant *tenant = tenant_new(all->supervisor, &spec, error);
    if (tenant)
        *attachment = (struct attachment){.all = all, .tenant = tenant};
    else
        free(attachment);
    return tenant;
}

bool attachment_furnish(struct tenant *tenant, struct error *error)
{
    if (!dir_make(attachment_path(tenant, NULL).text, 0700, error))
        return false;
    if (tenant->ledger < 0) {
        /* The explicit proxy's counts begin anew with each daemon. */
        struct path path = attachment_path(tenant, "ledger");
        tenant->ledger = ledger_open(tenant->kind == TENANT_PROXY ? NULL : path.text, error);
    }
    if (tenant->ledger < 0)
        return false;
    return (ledger_claim(tenant->ledger) ||
            error_set(error,
                      "a proxy process of an earlier daemon still has it; end that process")) &&
           guest_files_write(tenant, error);
}

static bool note_target(struct attachment *attachment, const struct attach_request *request,
                        struct error *error)
{
    if (request->netns && request->pid)
        return error_set(error, "give either a namespace's path or a process id, not both");
    if (request->netns && (request->netns[0] != '/' || strlen(request->netns) >= PATH_MAX))
        return error_set(error, "the namespace's path must be absolute, and under %d bytes",
                         PATH_MAX);
    if (request->tap_user && !request->tap)
        return error_set(error, "a tap device's user was given, but no device; add --tap IFNAME");
    if (request->netns || request->pid)
        attachment->netns = request->pid ? json_sprintf("/proc/%d/ns/net", (int)request->pid)
                                         : json_string(request->netns);
    attachment->tap = json_string(request->tap);
    attachment->tap_user = request->tap_user;
    return ((attachment->netns || !(request->netns || request->pid)) &&
            (attachment->tap || !request->tap)) ||
           error_memory(error);
}

static bool build(struct tenant *tenant, const struct attach_request *request, struct error *error)
{
    struct attachment *attachment = tenant->owner;
    struct path folder = attachment_path(tenant, NULL);
    if (!note_target(attachment, request, error))
        return false;
    if (access(folder.text, F_OK) == 0 && !clear_folder(&folder))
        return error_set(error, "%s is left from an earlier sandbox; remove it", folder.text);
    bool ours = !attachment->netns;
    CLEANUP(fd_close)
    int namespace = request->pid ? namespace_open_pid(request->pid, error)
                    : ours       ? namespace_make(error)
                                 : attachment_namespace(tenant, error);
    struct gateway_options options = {
        .tap = request->tap, .tap_user = request->tap_user, .allow_ping = ours && geteuid() == 0};
    return namespace >= 0 && sandbox_net_open(tenant, namespace, options, error) &&
           attachment_furnish(tenant, error) &&
           (!ours || netns_persist(namespace, folder.text, error));
}

static void on_started(struct waitgroup *starting)
{
    struct attachment *attachment = CONTAINER_OF(starting, struct attachment, starting);
    struct waitgroup *caller = attachment->caller;
    struct error error = starting->error;
    if (starting->failed || !tenant_changed(attachment->tenant, &error)) {
        waitgroup_fail(caller, &error);
        tenant_end(attachment->tenant, json_pack("{ss}", "why", "failed"), caller);
    }
    waitgroup_done(caller);
}

struct tenant *attachment_attach(struct attachments *all, const struct attach_request *request,
                                 struct waitgroup *job, struct error *error)
{
    struct tenant_spec spec = {TENANT_ATTACHED, request->name ? request->name : "",
                               .labels = request->labels, .own = request->own};
    struct tenant *tenant = attachment_new(all, spec, error);
    if (!tenant)
        return NULL;
    tenant->pod = request->pod;
    if (!build(tenant, request, error)) {
        tenant_end(tenant, json_object(), NULL);
        return NULL;
    }
    struct attachment *attachment = tenant->owner;
    tenant_retain(tenant);
    attachment->caller = waitgroup_add(job);
    waitgroup_begin(&attachment->starting, on_started);
    tenant_start(tenant, "start", tenant_start_fields(tenant), &attachment->starting);
    waitgroup_done(&attachment->starting);
    return tenant;
}

bool attachments_forget(struct attachments *all, struct text name)
{
    CLEANUP(pointer_free) char *copy = text_copy(name);
    struct error ignored;
    if (!copy || !name_check(copy, &ignored))
        return false;
    struct path folder = attachments_folder(all, copy);
    return access(folder.text, F_OK) == 0 && clear_folder(&folder);
}

static void on_sweep(struct ev_loop *loop UNUSED, ev_timer *timer, int events UNUSED)
{
    const struct attachments *all = CONTAINER_OF(timer, struct attachments, sweep);
    LIST_EACH (link, &all->supervisor->tenants) {
        struct tenant *tenant = tenant_of(link);
        if (tenant->phase != TENANT_RUNNING || !tenant->gateway ||
            !gateway_sandbox_gone(tenant->gateway))
            continue;
        ((struct attachment *)tenant->owner)->gone = true;
        tenant_end(tenant, json_pack("{ss}", "why", "gone"), NULL);
    }
}

bool attachments_open(struct attachments *all, struct supervisor *supervisor, const char *state,
                      struct error *error)
{
    INVARIANT(strlen(state) <= STATE_PATH_MAX);
    *all = (struct attachments){.supervisor = supervisor, .state = state};
    ev_timer_init(&all->sweep, on_sweep, SWEEP_SECONDS, SWEEP_SECONDS);
    ev_timer_start(supervisor->loop, &all->sweep);
    CLEANUP(buffer_free) struct buffer boot_id = BUFFER(sizeof all->boot_id);
    if (!file_read("/proc/sys/kernel/random/boot_id", &boot_id, error))
        return false;
    (void)snprintf(all->boot_id, sizeof all->boot_id, "%.*s",
                   TEXT_ARGUMENTS(text_trim(buffer_text(&boot_id))));
    return trust_compose(&all->trust, ca_anchor(supervisor->authority),
                         supervisor->settings->upstream_cas, error);
}

void attachments_close(struct attachments *all)
{
    if (!all->supervisor)
        return;
    ev_timer_stop(all->supervisor->loop, &all->sweep);
    cluster_close(&all->cluster);
    trust_free(&all->trust);
}
