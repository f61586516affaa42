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

static struct tenant *revive(struct attachments *all, const char *name, const json_t *saved,
                             struct error *error)
{
    bool pod = json_is_true(json_object_get(saved, "pod"));
    CLEANUP(policy_layer_release) struct policy_layer *own = NULL;
    if (pod)
        own = policy_layer_retain(cluster_layer(&all->cluster, json_object_get(saved, "labels")));
    if (!own && !persist_layer(saved, "own", all->supervisor->archive, &own, error))
        return NULL;
    struct tenant_spec spec = {TENANT_ATTACHED, name, json_member_string(saved, "id"),
                               json_object_get(saved, "labels"), .own = own};
    struct tenant *tenant = attachment_new(all, spec, error);
    if (!tenant)
        return NULL;
    struct attachment *attachment = tenant->owner;
    attachment->netns = json_incref(json_object_get(saved, "netns"));
    attachment->tap = json_incref(json_object_get(saved, "tap"));
    attachment->tap_user = (uid_t)json_member_number(saved, "tap_user");
    tenant->pod = pod;
    tenant->started_ms = json_member_number(saved, "started_ms");
    return tenant;
}

static bool take_ledger(struct tenant *tenant, uint64_t deadline_us, struct error *error)
{
    tenant->ledger = ledger_open(attachment_path(tenant, "ledger").text, error);
    if (tenant->ledger < 0)
        return false;
    while (!ledger_claim(tenant->ledger) && clock_monotonic_us() < deadline_us)
        poll(NULL, 0, CLAIM_RETRY_MS);
    return true;
}

/* Sets `gone` if it fails because the namespace is no more. */
static bool rewire(struct tenant *tenant, const json_t *saved, struct error *error)
{
    struct attachment *attachment = tenant->owner;
    if (!subnet_parse(text_of(json_member_string(saved, "range")), &tenant->plan))
        return error_set(error, "its saved address range cannot be read");
    attachment->gone = !text_equal(text_of(json_member_string(saved, "boot_id")),
                                   text_of(attachment->all->boot_id));
    if (attachment->gone)
        return false;
    CLEANUP(fd_close) int namespace = attachment_namespace(tenant, error);
    if (namespace < 0) {
        attachment->gone =
            error->number != EMFILE && error->number != ENFILE && error->number != ENOMEM;
        return false;
    }
    struct gateway_options options = {.tap = json_string_value(attachment->tap),
                                      .tap_user = attachment->tap_user,
                                      .adopt = json_member_number(saved, "namespace")};
    if (sandbox_net_open(tenant, namespace, options, error))
        return true;
    attachment->gone = error->number == ESTALE;
    return false;
}

static void on_started(struct waitgroup *starting)
{
    const struct attachment *attachment = CONTAINER_OF(starting, struct attachment, starting);
    if (starting->failed)
        warn_user("%s has no network until it is reloaded: %s", attachment->tenant->name,
                  starting->error.message);
    waitgroup_done(attachment->caller);
}

static void resume_service(struct tenant *tenant, struct waitgroup *job)
{
    struct attachment *attachment = tenant->owner;
    json_t *fields = tenant_start_fields(tenant);
    json_put(&fields, "action", json_string("adopt"));
    monitoring_recover_cut(tenant);
    attachment->caller = waitgroup_add(job);
    waitgroup_begin(&attachment->starting, on_started);
    tenant_start(tenant, EVENT_POLICY, fields, &attachment->starting);
    waitgroup_done(&attachment->starting);
}

static bool adopt(struct attachments *all, const char *name, uint64_t deadline_us,
                  struct waitgroup *job, struct error *error)
{
    struct path folder = attachments_folder(all, name);
    CLEANUP(json_release) json_t *saved = persist_read(&folder, error);
    if (!saved)
        return error->number == ENOENT && attachments_forget(all, text_of(name));
    struct tenant *tenant = revive(all, name, saved, error);
    if (!tenant)
        return false;
    if (!persist_restore(tenant, saved, error) || !take_ledger(tenant, deadline_us, error) ||
        !attachment_furnish(tenant, error)) {
        tenant_end(tenant, NULL, job);
        return false;
    }
    uint64_t now = clock_wall_ms();
    tenant->earlier_us = now > tenant->started_ms ? (now - tenant->started_ms) * 1000 : 1;
    if (rewire(tenant, saved, error)) {
        resume_service(tenant, job);
        return true;
    }
    bool gone = ((const struct attachment *)tenant->owner)->gone;
    tenant_end(tenant, gone ? json_pack("{ss}", "why", "gone") : NULL, job);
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
         * Lets the monitors have what was sent, which would otherwise pile up
         * with its descriptors.
         */
        ev_run(all->supervisor->loop, EVRUN_NOWAIT);
    }
    closedir(entries);
}
