#include "supervisor/daemon/explicit.h"

#include "supervisor/daemon/persist.h"
#include "supervisor/json_util.h"
#include "supervisor/sandbox/counters.h"

#include <errno.h>

/* A restart must not undo a cut, nor change the placeholders that clients already hold. */
static bool take_up_state(struct tenant *tenant, struct error *error)
{
    struct path folder = attachment_path(tenant, NULL);
    CLEANUP(json_release) json_t *saved = persist_read(&folder, error);
    if (saved ? !persist_restore(tenant, saved, error) : error->number != ENOENT)
        return false;
    if (tenant->cut)
        warn_user("the explicit proxy is still cut; 'postern resume " PROXY_NAME "' opens it");
    return attachment_furnish(tenant, error) && persist_write(tenant, error);
}

static bool furnish(struct tenant *tenant, struct explicit_proxy *proxy, struct error *error)
{
    tenant->clients = proxy->clients;
    while (proxy->count)
        if (!proxy_handle_add_listener(tenant, LISTENER_EXPLICIT, proxy->listeners[--proxy->count],
                                       false, error))
            return false;
    if (tenant->owner)
        return take_up_state(tenant, error);
    tenant->ledger = ledger_open(NULL, error);
    return tenant->ledger >= 0;
}

bool explicit_start(struct explicit_proxy *proxy, struct supervisor *supervisor,
                    struct attachments *all, struct waitgroup *job, struct error *error)
{
    static const struct tenant_hooks no_hooks = {0};
    struct tenant_spec spec = {TENANT_PROXY, PROXY_NAME, .labels = supervisor->settings->labels,
                               .hooks = &no_hooks};
    struct tenant *tenant =
        all ? attachment_new(all, spec, error) : tenant_new(supervisor, &spec, error);
    if (!tenant)
        return error_prefix(error, "cannot start the explicit proxy");
    if (!furnish(tenant, proxy, error)) {
        tenant_end(tenant, NULL, NULL);
        return false;
    }
    tenant_start(tenant, EVENT_START, tenant_start_fields(tenant), job);
    return true;
}
