#include "supervisor/daemon/persist.h"

#include "base/file.h"
#include "base/json.h"
#include "netns-setup/gateway/gateway.h"
#include "supervisor/json_util.h"
#include "supervisor/sandbox/changes.h"

#include <unistd.h>

#define SAVED_NAME "state.json"
#define SAVED_MAX (4 * POLICY_TEXT_MAX)

static bool add_layer(json_t **saved, const char *key, const struct policy_layer *layer,
                      const char *archive, struct error *error)
{
    json_t *member = layer ? policy_layer_save(layer, archive, error) : NULL;
    if (member)
        json_put(saved, key, member);
    return member || !layer;
}

bool persist_write(struct tenant *tenant, struct error *error)
{
    const struct attachment *attachment = tenant->owner;
    uint64_t identity = tenant->gateway ? gateway_sandbox_identity(tenant->gateway) : 0;
    CLEANUP(json_release)
    json_t *saved = json_pack(
        "{si ss ss sO sI ss sO* sO* sI sb sO sO sb}", "version", SAVED_VERSION, "boot_id",
        attachment->all->boot_id, "id", tenant->identity.id, "labels", tenant->identity.labels,
        "started_ms", (json_int_t)tenant->started_ms, "range",
        range_format(&tenant->plan.whole).text, "netns", attachment->netns, "tap", attachment->tap,
        "namespace", (json_int_t)identity, "cut", tenant->cut, "grants", tenant->grants,
        "placeholders", tenant->placeholders, "has_previous", tenant->has_previous);
    if (attachment->tap_user)
        json_put(&saved, "tap_user", json_integer(attachment->tap_user));
    if (tenant->grant_deadlines)
        json_put(&saved, "grant_deadlines", json_incref(tenant->grant_deadlines));
    json_put(&saved, "pod", json_boolean(tenant->pod));
    const char *archive = tenant->supervisor->archive;
    struct path path = attachment_path(tenant, SAVED_NAME);
    /* Copies, since the tenant can change while this waits for the disk. */
    json_replace(&saved, json_deep_copy(saved));
    CLEANUP(policy_layer_release)
    struct policy_layer *own = policy_layer_retain(tenant->stack.layers[LEVEL_OWN]);
    CLEANUP(policy_layer_release)
    struct policy_layer *previous = policy_layer_retain(tenant->previous);

    BLOCKING_SCOPE;
    if (!add_layer(&saved, "own", own, archive, error) ||
        !add_layer(&saved, "previous", previous, archive, error))
        return false;
    CLEANUP(pointer_free) char *text = saved ? json_to_text(saved, JSON_COMPACT) : NULL;
    if (!text)
        return error_memory(error);
    return file_replace(path.text, text_of(text), 0600, false, error);
}

json_t *persist_read(const struct path *folder, struct error *error)
{
    struct path path;
    CLEANUP(buffer_wipe) struct buffer text = BUFFER(SAVED_MAX);
    if (!path_format(&path, error, "%s/" SAVED_NAME, folder->text) ||
        !file_read(path.text, &text, error))
        return NULL;
    json_t *saved = json_parse_object(buffer_text(&text), error);
    uint64_t version = json_member_number(saved, "version");
    if (version >= 1 && version <= SAVED_VERSION)
        return saved;
    if (saved)
        error_set(
            error,
            "its version is not one that this Postern knows; go back to the one that wrote it");
    error_prefix(error, "%s", path.text);
    json_decref(saved);
    return NULL;
}

void persist_remove(const struct path *folder)
{
    struct path path;
    struct error ignored;
    if (path_format(&path, &ignored, "%s/" SAVED_NAME, folder->text))
        (void)unlink(path.text);
}

bool persist_layer(const json_t *saved, const char *key, const char *archive,
                   struct policy_layer **layer, struct error *error)
{
    const json_t *member = json_object_get(saved, key);
    return !member || (*layer = policy_layer_restore(member, archive, error));
}

bool persist_restore(struct tenant *tenant, const json_t *saved, struct error *error)
{
    const struct attachment *attachment = tenant->owner;
    bool same_boot = text_equal(text_of(json_member_string(saved, "boot_id")),
                                text_of(attachment->all->boot_id));
    tenant->cut = !json_is_false(json_object_get(saved, "cut"));
    tenant->has_previous = json_is_true(json_object_get(saved, "has_previous"));
    if (json_object_update(tenant->placeholders, json_object_get(saved, "placeholders")) != 0)
        return error_set(error, "its saved placeholders cannot be read");
    return persist_layer(saved, "previous", tenant->supervisor->archive, &tenant->previous,
                         error) &&
           change_restore_grants(tenant, json_object_get(saved, "grants"),
                                 json_object_get(saved, "grant_deadlines"), same_boot, error);
}
