#include "supervisor/daemon/persist.h"

#include "base/file.h"
#include "base/json.h"
#include "netns-setup/gateway/gateway.h"
#include "supervisor/json_util.h"
#include "supervisor/sandbox/changes.h"
#include "supervisor/sandbox/renewal.h"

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

bool persist_write(struct sandbox *sandbox, struct error *error)
{
    const struct attachment *attachment = sandbox->owner;
    uint64_t identity = sandbox->gateway ? gateway_sandbox_identity(sandbox->gateway) : 0;
    CLEANUP(json_release)
    json_t *saved = json_pack(
        "{si ss ss sO sI ss sO* sO* sI sb sO sO sb}", "version", SAVED_VERSION, "boot_id",
        attachment->all->boot_id, "id", sandbox->identity.id, "labels", sandbox->identity.labels,
        "started_ms", (json_int_t)sandbox->started_ms, "range",
        range_format(&sandbox->plan.whole).text, "netns", attachment->netns, "tap", attachment->tap,
        "namespace", (json_int_t)identity, "cut", sandbox->cut, "grants", sandbox->grants,
        "placeholders", sandbox->placeholders, "has_previous", sandbox->has_previous);
    if (attachment->tap_user)
        json_put(&saved, "tap_user", json_integer(attachment->tap_user));
    if (sandbox->grant_deadlines)
        json_put(&saved, "grant_deadlines", json_incref(sandbox->grant_deadlines));
    if (sandbox->renewal)
        json_put(&saved, "renewed", renewal_save(sandbox->renewal));
    if (sandbox->retired_values)
        json_put(&saved, "retired_values", json_incref(sandbox->retired_values));
    json_put(&saved, "pod", json_boolean(sandbox->pod));
    const char *archive = sandbox->supervisor->archive;
    struct path path = attachment_path(sandbox, SAVED_NAME);
    /* A deep copy, because the sandbox can change while this job waits for the disk. */
    json_replace(&saved, json_deep_copy(saved));
    CLEANUP(policy_layer_release)
    struct policy_layer *own = policy_layer_retain(sandbox->stack.layers[LAYER_OWN]);
    CLEANUP(policy_layer_release)
    struct policy_layer *previous = policy_layer_retain(sandbox->previous);

    BLOCKING_SCOPE;
    if (!add_layer(&saved, "own", own, archive, error) ||
        !add_layer(&saved, "previous", previous, archive, error))
        return false;
    CLEANUP(string_wipe) char *text = saved ? json_to_text(saved, JSON_COMPACT) : NULL;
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

bool persist_restore(struct sandbox *sandbox, const json_t *saved, struct error *error)
{
    const struct attachment *attachment = sandbox->owner;
    bool same_boot = text_equal(text_of(json_member_string(saved, "boot_id")),
                                text_of(attachment->all->boot_id));
    sandbox->cut = !json_is_false(json_object_get(saved, "cut"));
    sandbox->has_previous = json_is_true(json_object_get(saved, "has_previous"));
    if (json_object_update(sandbox->placeholders, json_object_get(saved, "placeholders")) != 0)
        return error_set(error, "its saved placeholders cannot be read");
    json_t *renewed = json_object_get(saved, "renewed");
    if (renewed && !renewal_restore(sandbox, renewed, error))
        return false;
    sandbox->retired_values = json_incref(json_object_get(saved, "retired_values"));
    return persist_layer(saved, "previous", sandbox->supervisor->archive, &sandbox->previous,
                         error) &&
           change_restore_grants(sandbox, json_object_get(saved, "grants"),
                                 json_object_get(saved, "grant_deadlines"), same_boot, error);
}
