#include "supervisor/daemon/adopt.h"

#include "base/clock.h"
#include "supervisor/daemon/persist.h"
#include "supervisor/json_util.h"
#include "supervisor/sandbox/counters.h"
#include "supervisor/sandbox/monitoring.h"
#include "supervisor/sandbox/sandbox_net.h"

#include <dirent.h>
#include <errno.h>
#include <poll.h>
#include <string.h>

#define CLAIM_RETRY_MS 10

static struct sandbox *revive(struct attachments *all, const char *name, const json_t *saved,
                              struct error *error)
{
    bool pod = json_is_true(json_object_get(saved, "pod"));
    CLEANUP(policy_layer_release) struct policy_layer *own = NULL;
    if (pod)
        own = policy_layer_retain(cluster_layer(&all->cluster, json_object_get(saved, "labels")));
    if (!own && !persist_layer(saved, "own", all->supervisor->archive, &own, error))
        return NULL;
    struct sandbox_spec spec = {SANDBOX_ATTACHED, name, json_member_string(saved, "id"),
                                json_object_get(saved, "labels"), .own = own};
    struct sandbox *sandbox = attachment_new(all, spec, error);
    if (!sandbox)
        return NULL;
    struct attachment *attachment = sandbox->owner;
    attachment->netns = json_incref(json_object_get(saved, "netns"));
    attachment->tap = json_incref(json_object_get(saved, "tap"));
    attachment->tap_user = (uid_t)json_member_number(saved, "tap_user");
    sandbox->pod = pod;
    sandbox->started_ms = json_member_number(saved, "started_ms");
    return sandbox;
}

static bool take_ledger(struct sandbox *sandbox, uint64_t deadline_us, struct error *error)
{
    sandbox->ledger = ledger_open(attachment_path(sandbox, "ledger").text, error);
    if (sandbox->ledger < 0)
        return false;
    while (!ledger_claim(sandbox->ledger) && clock_monotonic_us() < deadline_us)
        poll(NULL, 0, CLAIM_RETRY_MS);
    return true;
}

/* Sets `gone` if it fails because the namespace no longer exists. */
static bool rewire(struct sandbox *sandbox, const json_t *saved, struct error *error)
{
    struct attachment *attachment = sandbox->owner;
    if (!subnet_parse(text_of(json_member_string(saved, "range")), &sandbox->plan))
        return error_set(error, "its saved address range cannot be read");
    attachment->gone = !text_equal(text_of(json_member_string(saved, "boot_id")),
                                   text_of(attachment->all->boot_id));
    if (attachment->gone)
        return false;
    CLEANUP(fd_close) int namespace = attachment_namespace(sandbox, error);
    if (namespace < 0) {
        attachment->gone =
            error->number != EMFILE && error->number != ENFILE && error->number != ENOMEM;
        return false;
    }
    struct gateway_options options = {.tap = json_string_value(attachment->tap),
                                      .tap_user = attachment->tap_user,
                                      .adopt = json_member_number(saved, "namespace")};
    if (sandbox_net_open(sandbox, namespace, options, error))
        return true;
    attachment->gone = error->number == ESTALE;
    return false;
}

static void on_started(struct waitgroup *starting)
{
    const struct attachment *attachment = CONTAINER_OF(starting, struct attachment, starting);
    if (starting->failed)
        warn_user("%s has no network until it is reloaded: %s", attachment->sandbox->name,
                  starting->error.message);
    waitgroup_done(attachment->caller);
}

static void resume_service(struct sandbox *sandbox, struct waitgroup *job)
{
    struct attachment *attachment = sandbox->owner;
    json_t *fields = sandbox_start_fields(sandbox);
    json_put(&fields, "action", json_string("adopt"));
    monitoring_recover_cut(sandbox);
    attachment->caller = waitgroup_add(job);
    waitgroup_begin(&attachment->starting, on_started);
    sandbox_start(sandbox, EVENT_POLICY, fields, &attachment->starting);
    waitgroup_done(&attachment->starting);
}

static bool adopt(struct attachments *all, const char *name, uint64_t deadline_us,
                  struct waitgroup *job, struct error *error)
{
    struct path folder = attachments_folder(all, name);
    CLEANUP(json_release) json_t *saved = persist_read(&folder, error);
    if (!saved)
        return error->number == ENOENT && attachments_forget(all, text_of(name));
    struct sandbox *sandbox = revive(all, name, saved, error);
    if (!sandbox)
        return false;
    if (!persist_restore(sandbox, saved, error) || !take_ledger(sandbox, deadline_us, error) ||
        !attachment_prepare(sandbox, error)) {
        sandbox_end(sandbox, NULL, job);
        return false;
    }
    uint64_t now = clock_wall_ms();
    sandbox->earlier_us = now > sandbox->started_ms ? (now - sandbox->started_ms) * 1000 : 1;
    if (rewire(sandbox, saved, error)) {
        resume_service(sandbox, job);
        return true;
    }
    bool gone = ((const struct attachment *)sandbox->owner)->gone;
    sandbox_end(sandbox, gone ? json_pack("{ss}", "why", "gone") : NULL, job);
    return gone;
}

void adopt_all(struct attachments *all, struct waitgroup *job)
{
    struct path folder = attachments_folder(all, "");
    struct error error;
    DIR *entries = opendir(folder.text);
    if (!entries) {
        if (errno != ENOENT)
            warn_user("cannot adopt the sandboxes in %s: %s", folder.text, strerror(errno));
        return;
    }
    uint64_t deadline_us = clock_monotonic_us() + ADOPT_WAIT_MS * UINT64_C(1000);
    for (const struct dirent *entry; (entry = readdir(entries));) {
        if (!name_check(entry->d_name, &error))
            continue;
        if (!adopt(all, entry->d_name, deadline_us, job, &error))
            warn_user("cannot adopt %s, which has no network: %s; mend that and start again, or "
                      "'postern detach %s'",
                      entry->d_name, error.message, entry->d_name);
        /*
         * Lets the queued commands reach the monitors. Otherwise they would pile up, with their
         * descriptors.
         */
        ev_run(all->supervisor->loop, EVRUN_NOWAIT);
    }
    closedir(entries);
}
