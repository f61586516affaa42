#include "supervisor/sandbox/secret_bindings.h"

#include "base/clock.h"
#include "supervisor/json_util.h"
#include "supervisor/sandbox/renewal.h"
#include "wire/placeholder.h"

#include <string.h>

/* Longer than a short-lived token lasts. A secret's last value stays until it is rotated again. */
#define RETIRED_MS (UINT64_C(2) * 60 * 60 * 1000)

static const struct renewal *renewal_at(const struct sandbox *sandbox, enum layer_index level)
{
    return level == LAYER_BASE ? sandbox->supervisor->renewal : sandbox->renewal;
}

/* Nothing can hand a pod its variables, so its placeholders are ones that a manifest can hold. */
static json_t *placeholder_for(struct sandbox *sandbox, const struct secret *secret,
                               const json_t *value)
{
    if (!json_object_get(sandbox->placeholders, secret->name))
        (void)json_object_set_new(
            sandbox->placeholders, secret->name,
            sandbox->pod
                ? json_sprintf("postern.%s.placeholder", secret->name)
                : json_string(placeholder_make(&sandbox->supervisor->placeholder_key, secret->name,
                                               secret->prefix, text_of(json_string_value(value)))
                                  .text));
    return json_object_get(sandbox->placeholders, secret->name);
}

json_t *sandbox_secrets(struct sandbox *sandbox)
{
    json_t *list = json_array();
    for (enum layer_index level = 0; level < LAYER_COUNT; level++) {
        const struct policy_layer *layer = sandbox->stack.layers[level];
        for (size_t i = 0; layer && i < policy_secret_count(layer->policy); i++) {
            struct secret secret = policy_secret(layer->policy, i);
            json_t *value = renewal_value(renewal_at(sandbox, level), layer, &secret);
            json_collect(&list,
                         json_pack("{ss sO sO}", "name", secret.name, "placeholder",
                                   placeholder_for(sandbox, &secret, value), "value", value));
        }
    }
    return list;
}

void sandbox_renewals(const struct sandbox *sandbox, struct renewals_command *command)
{
    for (enum layer_index level = 0; level < LAYER_COUNT; level++) {
        const struct policy_layer *layer = sandbox->stack.layers[level];
        for (size_t i = 0; layer && i < policy_secret_count(layer->policy); i++) {
            struct secret secret = policy_secret(layer->policy, i);
            INVARIANT(command->count < SECRETS_MAX);
            command->count += renewal_describe(renewal_at(sandbox, level), &secret,
                                               &command->secrets[command->count]);
        }
    }
}

static bool have_same(const json_t *a, const json_t *b, const char *key)
{
    return json_equal(json_object_get(a, key), json_object_get(b, key));
}

static const json_t *find_same_name(const json_t *list, const json_t *secret)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (have_same(json_array_get(list, i), secret, "name"))
            return json_array_get(list, i);
    return NULL;
}

static size_t line_size(const json_t *retired)
{
    return json_string_length(json_object_get(retired, "name")) +
           json_string_length(json_object_get(retired, "value")) + strlen("=\n");
}

/* `retired` is [{name, value, retired_ms}], newest first. */
static bool retire(json_t *retired, const json_t *secret)
{
    uint64_t now = clock_wall_ms();
    json_t *added = json_pack("{sO sO sI}", "name", json_object_get(secret, "name"), "value",
                              json_object_get(secret, "value"), "retired_ms", (json_int_t)now);
    if (json_array_insert_new(retired, 0, added) != 0)
        return false;
    size_t bytes = line_size(added);
    for (size_t i = 1; i < json_array_size(retired);) {
        const json_t *each = json_array_get(retired, i);
        bool is_needless = have_same(each, secret, "name") &&
                           (have_same(each, secret, "value") ||
                            json_member_number(each, "retired_ms") + RETIRED_MS < now);
        if (is_needless || i == RETIRED_VALUES_MAX || bytes + line_size(each) > RETIRED_BYTES_MAX) {
            json_array_remove(retired, i);
        } else {
            bytes += line_size(each);
            i++;
        }
    }
    return true;
}

bool sandbox_retire_values(struct sandbox *sandbox, json_t *secrets)
{
    for (size_t i = 0; i < json_array_size(sandbox->last_secrets); i++) {
        const json_t *last = json_array_get(sandbox->last_secrets, i);
        if (have_same(last, find_same_name(secrets, last), "value"))
            continue;
        if ((!sandbox->retired_values && !(sandbox->retired_values = json_array())) ||
            !retire(sandbox->retired_values, last))
            return false;
    }
    json_replace(&sandbox->last_secrets, json_incref(secrets));
    return true;
}

void sandbox_list_retired(const struct sandbox *sandbox, struct buffer *lines)
{
    for (size_t i = 0; i < json_array_size(sandbox->retired_values); i++) {
        const json_t *each = json_array_get(sandbox->retired_values, i);
        /* Reserving it all leaves no copy behind. */
        if (find_same_name(sandbox->last_secrets, each) &&
            buffer_reserve(lines, buffer_room(lines)))
            buffer_format(lines, "%s=%.*s\n", json_member_string(each, "name"),
                          TEXT_ARGUMENTS(text_of(json_member_string(each, "value"))));
    }
}
