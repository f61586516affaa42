#include "supervisor/daemon/attachment.h"

#include "base/file.h"
#include "certs/module.h"
#include "netns-setup/gateway/namespace.h"
#include "netns-setup/gateway/netns_persist.h"
#include "supervisor/daemon/guest_files.h"
#include "supervisor/daemon/persist.h"
#include "supervisor/daemon/state_dir.h"
#include "supervisor/hold.h"
#include "supervisor/json_util.h"
#include "supervisor/sandbox/counters.h"
#include "supervisor/sandbox/reload.h"
#include "supervisor/sandbox/sandbox_net.h"
#include "supervisor/warn_nonblock.h"

#include <fcntl.h>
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

struct path attachment_path(const struct sandbox *sandbox, const char *leaf)
{
    const struct attachment *attachment = sandbox->owner;
    struct path path;
    (void)snprintf(path.text, sizeof path.text, "%s/%s%s%s%s", attachment->all->state,
                   sandbox->kind == SANDBOX_PROXY ? "" : "sandboxes/", sandbox->name,
                   leaf ? "/" : "", leaf ? leaf : "");
    return path;
}

static struct path namespace_path(const struct sandbox *sandbox)
{
    const struct attachment *attachment = sandbox->owner;
    struct path path = attachment_path(sandbox, NETNS_FILE);
    if (attachment->netns)
        (void)snprintf(path.text, sizeof path.text, "%s", json_string_value(attachment->netns));
    return path;
}

int attachment_namespace(const struct sandbox *sandbox, struct error *error)
{
    struct path path = namespace_path(sandbox);
    BLOCKING_SCOPE;
    return namespace_open(path.text, error);
}

/*
 * The saved state is removed first, so that a crash during this function leaves nothing to adopt.
 */
static bool clear_folder(const struct path *folder)
{
    BLOCKING_SCOPE;
    if (access(folder->text, F_OK) != 0)
        return true;
    persist_remove(folder);
    netns_unpersist(folder->text);
    return state_dir_remove(folder->text);
}

static bool is_removed(const struct sandbox *sandbox)
{
    return sandbox->ending && sandbox->kind == SANDBOX_ATTACHED;
}

static void attachment_free(struct attachment *attachment)
{
    struct waitgroup *ending = attachment->ending;
    attachment->sandbox->owner = NULL;
    json_decref(attachment->netns);
    json_decref(attachment->tap);
    free(attachment);
    waitgroup_done(ending);
}

static void unplug(const struct attachment *attachment)
{
    BLOCKING_SCOPE;
    struct error ignored;
    CLEANUP(fd_close)
    int namespace = attachment->tap ? attachment_namespace(attachment->sandbox, &ignored) : -1;
    gateway_unplug(attachment->sandbox->gateway, namespace);
}

/* Runs in the `changes` queue, like all other work on a gateway. */
static bool remove_sandbox(struct job *job, struct error *error UNUSED)
{
    struct attachment *attachment = CONTAINER_OF(job, struct attachment, removal);
    struct path folder = attachment_path(attachment->sandbox, NULL);
    if (attachment->netns && attachment->sandbox->gateway && !attachment->gone)
        unplug(attachment);
    if (!clear_folder(&folder))
        warn_nonblock("cannot remove %s; remove it by hand", folder.text);
    attachment_free(attachment);
    return true;
}

/* Runs in the `saves` queue, and so after the sandbox's last save. */
static bool remove_state(struct job *job, struct error *error UNUSED)
{
    struct attachment *attachment = CONTAINER_OF(job, struct attachment, removal);
    if (!is_removed(attachment->sandbox)) {
        attachment_free(attachment);
        return true;
    }
    struct path folder = attachment_path(attachment->sandbox, NULL);
    {
        BLOCKING_SCOPE;
        persist_remove(&folder);
    }
    job_queue_add(&attachment->all->supervisor->changes, job, remove_sandbox);
    return true;
}

static void on_ended(struct sandbox *sandbox, bool for_good UNUSED, struct waitgroup *job)
{
    struct attachment *attachment = sandbox->owner;
    /*
     * The counts have been added to `retired`. The ledger is closed before its removal, because
     * closing a deleted file can block.
     */
    fd_close(&sandbox->ledger);
    attachment->ending = waitgroup_add(job);
    job_queue_add(&sandbox->supervisor->saves, &attachment->removal, remove_state);
}

static bool save(struct sandbox *sandbox, struct error *error)
{
    return persist_write(sandbox, error) && guest_files_write_variables(sandbox, error);
}

static void describe(struct sandbox *sandbox, bool in_full, json_t **description)
{
    const struct attachment *attachment = sandbox->owner;
    if (sandbox->kind == SANDBOX_ATTACHED)
        json_put(description, "netns", json_path(namespace_path(sandbox)));
    if (sandbox->kind == SANDBOX_ATTACHED && !attachment->netns && geteuid() != 0)
        json_put(description, "userns", json_path(attachment_path(sandbox, USERNS_FILE)));
    if (attachment->tap)
        json_put(description, "tap", json_incref(attachment->tap));
    if (in_full)
        guest_files_describe(sandbox, description);
}

struct sandbox *attachment_new(struct attachments *all, struct sandbox_spec spec,
                               struct error *error)
{
    static const struct sandbox_hooks hooks = {
        .save = save,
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
    struct sandbox *sandbox = sandbox_new(all->supervisor, &spec, error);
    if (sandbox)
        *attachment = (struct attachment){.all = all, .sandbox = sandbox};
    else
        free(attachment);
    return sandbox;
}

static int make_folder_and_ledger(const struct sandbox *sandbox, struct error *error)
{
    BLOCKING_SCOPE;
    if (!dir_make(attachment_path(sandbox, NULL).text, 0700, error))
        return -1;
    /* The explicit proxy's counts begin anew with each daemon. */
    struct path path = attachment_path(sandbox, "ledger");
    return ledger_open(sandbox->kind == SANDBOX_PROXY ? NULL : path.text, error);
}

bool attachment_prepare(struct sandbox *sandbox, struct error *error)
{
    if (sandbox->ledger < 0 && (sandbox->ledger = make_folder_and_ledger(sandbox, error)) < 0)
        return false;
    return (ledger_claim(sandbox->ledger) ||
            error_set(error,
                      "a proxy process of an earlier daemon still has it; end that process")) &&
           guest_files_write(sandbox, error) &&
           policy_stack_store(&sandbox->stack, sandbox->supervisor->archive, error);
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

static int open_target(const struct sandbox *sandbox, const struct attach_request *request,
                       struct error *error)
{
    BLOCKING_SCOPE;
    return request->pid     ? namespace_open_pid(request->pid, error)
           : request->netns ? attachment_namespace(sandbox, error)
                            : namespace_make(error);
}

/*
 * A restored snapshot remembers its template's addresses and placeholders. The CA is the same for
 * all of a daemon's sandboxes.
 */
static bool copy_template(struct sandbox *sandbox, const char *name, struct error *error)
{
    const struct sandbox *template = sandbox_by_name(sandbox->supervisor, text_of(name));
    if (!template || template->kind != SANDBOX_ATTACHED || template->phase != SANDBOX_RUNNING)
        return error_set(error,
                         "there is no attached sandbox named %.*s to clone; keep a template "
                         "attached for as long as its snapshot is used",
                         SANDBOX_NAME_MAX, name);
    sandbox->plan = template->plan;
    if (json_object_update(sandbox->placeholders, template->placeholders) != 0)
        return error_memory(error);
    CLEANUP(fd_close) int from = fcntl(template->ledger, F_DUPFD_CLOEXEC, 0);
    if (from < 0)
        return error_system(error, "cannot read the ledger of %s", name);
    if ((sandbox->ledger = make_folder_and_ledger(sandbox, error)) < 0)
        return false;
    BLOCKING_SCOPE;
    return ledger_copy_names(from, sandbox->ledger, error);
}

static bool build(struct sandbox *sandbox, const struct attach_request *request,
                  struct error *error)
{
    struct attachment *attachment = sandbox->owner;
    struct path folder = attachment_path(sandbox, NULL);
    if (!note_target(attachment, request, error))
        return false;
    if (!clear_folder(&folder))
        return error_set(error, "%s is left from an earlier sandbox; remove it", folder.text);
    if (request->clone_of && !copy_template(sandbox, request->clone_of, error))
        return false;
    bool ours = !attachment->netns;
    CLEANUP(fd_close) int namespace = open_target(sandbox, request, error);
    struct gateway_options options = {
        .tap = request->tap, .tap_user = request->tap_user, .allow_ping = ours && geteuid() == 0};
    if (namespace < 0 || !sandbox_net_open(sandbox, namespace, options, error) ||
        !attachment_prepare(sandbox, error))
        return false;
    BLOCKING_SCOPE;
    return !ours || netns_persist(namespace, folder.text, error);
}

/* `error` is NULL for success. */
static void finish_attach(struct attachment *attachment, const struct error *error)
{
    struct waitgroup *caller = attachment->caller;
    if (error)
        waitgroup_fail(caller, error);
    if (error && attachment->sandbox->phase == SANDBOX_RUNNING)
        sandbox_end(attachment->sandbox, json_pack("{ss}", "why", "failed"), caller);
    waitgroup_done(caller);
}

static bool save_first(struct job *job, struct error *error)
{
    struct attachment *attachment = CONTAINER_OF(job, struct attachment, first_save);
    finish_attach(attachment, save(attachment->sandbox, error) ? NULL : error);
    return true;
}

static void on_started(struct waitgroup *starting)
{
    struct attachment *attachment = CONTAINER_OF(starting, struct attachment, starting);
    if (starting->failed)
        finish_attach(attachment, &starting->error);
    else
        job_queue_add(&attachment->all->supervisor->saves, &attachment->first_save, save_first);
}

struct sandbox *attachment_attach(struct attachments *all, const struct attach_request *request,
                                  struct waitgroup *job, struct error *error)
{
    struct sandbox_spec spec = {SANDBOX_ATTACHED, request->name ? request->name : "",
                                .labels = request->labels, .own = request->own};
    struct sandbox *sandbox = attachment_new(all, spec, error);
    if (!sandbox)
        return NULL;
    sandbox->pod = request->pod;
    if (!build(sandbox, request, error)) {
        sandbox_end(sandbox, json_object(), job);
        return NULL;
    }
    struct attachment *attachment = sandbox->owner;
    bool cut_meanwhile = sandbox->cut;
    sandbox_retain(sandbox);
    attachment->caller = waitgroup_add(job);
    waitgroup_begin(&attachment->starting, on_started);
    sandbox_start(sandbox, EVENT_START, sandbox_start_fields(sandbox), &attachment->starting);
    if (cut_meanwhile)
        change_log(sandbox, "cut", (struct caller){.uid = sandbox->cut_by}, NULL);
    waitgroup_done(&attachment->starting);
    return sandbox;
}

bool attachments_forget(struct attachments *all, struct text name)
{
    CLEANUP(pointer_free) char *copy = text_copy(name);
    struct error ignored;
    if (!copy || !name_check(copy, &ignored))
        return false;
    struct path folder = attachments_folder(all, copy);
    BLOCKING_SCOPE;
    return access(folder.text, F_OK) == 0 && clear_folder(&folder);
}

static bool save_hold(struct job *job, struct error *error)
{
    const struct attachments *all = CONTAINER_OF(job, struct attachments, save_hold);
    bool held = all->supervisor->held;
    BLOCKING_SCOPE;
    return hold_save(all->state, held, error) ||
           error_prefix(error, held ? "the hold is in force, but would not outlast a restart"
                                    : "the hold has ended, but would be back after a restart");
}

void attachments_save_hold(struct attachments *all, struct waitgroup *job)
{
    job_queue_add(&all->supervisor->saves, &all->save_hold, save_hold);
    job_await(&all->save_hold, job, all->supervisor->held ? CUT_NOT_SAVED : NULL);
}

static void on_sweep(struct ev_loop *loop UNUSED, ev_timer *timer, int events UNUSED)
{
    const struct attachments *all = CONTAINER_OF(timer, struct attachments, sweep);
    LIST_EACH (link, &all->supervisor->sandboxes) {
        struct sandbox *sandbox = sandbox_of(link);
        if (sandbox->phase != SANDBOX_RUNNING || !sandbox->gateway ||
            !gateway_sandbox_gone(sandbox->gateway))
            continue;
        ((struct attachment *)sandbox->owner)->gone = true;
        sandbox_end(sandbox, json_pack("{ss}", "why", "gone"), NULL);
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
    const struct certs_module *certs = supervisor->certs;
    return certs->trust_compose(&all->trust, certs->ca_anchor(supervisor->authority),
                                supervisor->settings->upstream_cas, error);
}

void attachments_close(struct attachments *all)
{
    if (!all->supervisor)
        return;
    ev_timer_stop(all->supervisor->loop, &all->sweep);
    cluster_close(&all->cluster);
    supervisor_turn(all->supervisor, &all->supervisor->saves.count, 0);
    trust_free(&all->trust);
}
