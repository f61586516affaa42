#include "supervisor/daemon/explicit.h"

#include "supervisor/daemon/persist.h"
#include "supervisor/json_util.h"
#include "supervisor/sandbox/counters.h"

#include <errno.h>

/* A restart must not undo a cut, nor change the placeholders that clients already hold. */
static bool take_up_state(struct sandbox *sandbox, struct error *error)
{
    struct path folder = attachment_path(sandbox, NULL);
    CLEANUP(json_release) json_t *saved = persist_read(&folder, error);
    if (saved ? !persist_restore(sandbox, saved, error) : error->number != ENOENT)
        return false;
    if (sandbox->cut)
        warn_user("the explicit proxy is still cut; 'postern resume " PROXY_NAME "' opens it");
    return attachment_prepare(sandbox, error) && persist_write(sandbox, error);
}

static bool prepare(struct sandbox *sandbox, struct explicit_proxy *proxy, struct error *error)
{
    sandbox->clients = proxy->clients;
    while (proxy->count)
        if (!proxy_handle_add_listener(sandbox, LISTENER_EXPLICIT, proxy->listeners[--proxy->count],
                                       false, error))
            return false;
    if (sandbox->owner)
        return take_up_state(sandbox, error);
    sandbox->ledger = ledger_open(NULL, error);
    return sandbox->ledger >= 0;
}

bool explicit_start(struct explicit_proxy *proxy, struct supervisor *supervisor,
                    struct attachments *all, struct waitgroup *job, struct error *error)
{
    static const struct sandbox_hooks no_hooks = {0};
    struct sandbox_spec spec = {SANDBOX_PROXY, PROXY_NAME, .labels = supervisor->settings->labels,
                                .hooks = &no_hooks};
    struct sandbox *sandbox =
        all ? attachment_new(all, spec, error) : sandbox_new(supervisor, &spec, error);
    if (!sandbox)
        return error_prefix(error, "cannot start the explicit proxy");
    if (!prepare(sandbox, proxy, error)) {
        sandbox_end(sandbox, NULL, NULL);
        return false;
    }
    sandbox_start(sandbox, EVENT_START, sandbox_start_fields(sandbox), job);
    return true;
}
