/* The life of layers, and how they stack. */
#include "rules/layer.h"

#include "rules/addr_class.h"

#include <stdlib.h>
#include <string.h>

struct kept_string {
    struct kept_string *next;
    char text[];
};

char *layer_keep(struct layer *layer, struct text text, struct error *error)
{
    struct kept_string *kept = calloc(1, sizeof *kept + text.length + 1);
    if (!kept) {
        error_memory(error);
        return NULL;
    }
    if (text.length > 0)
        memcpy(kept->text, text.data, text.length);
    kept->next = layer->strings;
    layer->strings = kept;
    return kept->text;
}

void layer_release(struct layer *layer)
{
    if (!layer || --layer->references > 0)
        return;
    for (size_t i = 0; i < LIST_COUNT; i++)
        rule_set_free(&layer->lists[i]);
    for (size_t i = 0; i < layer->secret_count; i++)
        rule_set_free(&layer->secrets[i].to);
    for (struct kept_string *kept; (kept = layer->strings); free(kept))
        layer->strings = kept->next;
    free(layer->secrets);
    free(layer);
}

static bool needs_ca(const struct rule_set *set)
{
    for (uint32_t i = 0; i < set->count; i++) {
        if (rule_is_narrow(set->rules[i]))
            return true;
    }
    return false;
}

static int secret_order(const void *a, const void *b)
{
    return strcmp(((const struct layer_secret *)a)->name, ((const struct layer_secret *)b)->name);
}

static bool layer_seal(struct layer *layer, struct error *error)
{
    for (size_t i = 0; i < LIST_COUNT; i++) {
        if (!rule_set_seal(&layer->lists[i], error))
            return false;
        layer->needs_ca |= needs_ca(&layer->lists[i]);
    }
    for (size_t i = 0; i < layer->secret_count; i++) {
        if (!rule_set_seal(&layer->secrets[i].to, error))
            return false;
        layer->needs_ca = true;
    }
    if (layer->secret_count > 0)
        qsort(layer->secrets, layer->secret_count, sizeof *layer->secrets, secret_order);
    return true;
}

static const struct rule *first_opening(const struct layer *layer)
{
    const struct rule_set *allow = &layer->lists[LIST_ALLOW];
    for (uint32_t i = 0; i < allow->count; i++) {
        const struct rule *rule = allow->rules[i];
        if (rule->kind == HOST_RANGE && range_classify(&rule->range) == ADDRESS_INTERNAL)
            return rule;
    }
    return layer->lists[LIST_INTERNAL].count > 0 ? layer->lists[LIST_INTERNAL].rules[0] : NULL;
}

static bool secrets_fit(const struct policy *policy, const struct layer *layer, struct error *error)
{
    size_t count = policy_secret_count(policy);
    if (count + layer->secret_count > SECRETS_MAX)
        return error_set(error, "the policies have more than %d secrets together; remove some",
                         SECRETS_MAX);
    for (size_t i = 0; i < count; i++) {
        const char *name = policy_secret(policy, i).name;
        for (size_t j = 0; j < layer->secret_count; j++) {
            if (strcmp(name, layer->secrets[j].name) == 0)
                return error_set(error,
                                 "the daemon's policy has a secret named %s too; remove "
                                 "one of the two",
                                 name);
        }
    }
    return true;
}

static bool policy_push(struct policy *policy, struct layer *layer, struct error *error)
{
    if (policy->layer_count == POLICY_LAYERS_MAX)
        return error_set(error, "a policy cannot have more than %d layers", POLICY_LAYERS_MAX);
    bool locked = settings_get(&policy->settings, SETTING_LOCKED);
    const struct rule *opening = locked ? first_opening(layer) : NULL;
    if (opening)
        return error_set(error,
                         "the daemon's policy is locked, and '%s' would open internal "
                         "addresses; move that to the daemon's policy",
                         opening->text);
    if (!secrets_fit(policy, layer, error) ||
        !settings_overlay(&policy->settings, &layer->settings, error))
        return false;
    for (size_t i = 0; i < LIST_COUNT; i++)
        policy->lists[i][policy->layer_count] = &layer->lists[i];
    policy->layers[policy->layer_count++] = layer;
    policy->opening_count += !locked;
    return true;
}

static struct policy *policy_stack(struct layer *const *layers, size_t count, struct error *error)
{
    struct policy stacked = {.references = 1};
    for (size_t i = 0; i < count; i++) {
        if (!policy_push(&stacked, layers[i], error))
            return NULL;
    }
    struct policy *policy = malloc(sizeof *policy);
    if (!policy) {
        error_memory(error);
        return NULL;
    }
    *policy = stacked;
    for (size_t i = 0; i < count; i++)
        layers[i]->references++;
    return policy;
}

struct policy *policy_from_layer(struct layer *layer, struct error *error)
{
    return layer_seal(layer, error) ? policy_stack(&layer, 1, error) : NULL;
}

struct policy *policy_layer(const struct policy *base, const struct policy *own,
                            struct error *error)
{
    struct layer *layers[2 * POLICY_LAYERS_MAX];
    size_t count = 0;
    for (size_t i = 0; i < base->layer_count; i++)
        layers[count++] = base->layers[i];
    for (size_t i = 0; i < own->layer_count; i++)
        layers[count++] = own->layers[i];
    return policy_stack(layers, count, error);
}

struct policy *policy_retain(const struct policy *policy)
{
    struct policy *counted = (struct policy *)policy;
    if (counted)
        counted->references++;
    return counted;
}

void policy_release(const struct policy *policy)
{
    struct policy *counted = (struct policy *)policy;
    if (!counted || --counted->references > 0)
        return;
    for (size_t i = 0; i < counted->layer_count; i++)
        layer_release(counted->layers[i]);
    free(counted);
}

void policy_cleanup(struct policy **policy)
{
    policy_release(*policy);
    *policy = NULL;
}
