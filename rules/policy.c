/* What a policy says of itself. */
#include "rules/layer.h"

enum policy_mode policy_mode(const struct policy *policy)
{
    return (enum policy_mode)settings_get(&policy->settings, SETTING_MODE);
}

const char *policy_mode_name(enum policy_mode mode)
{
    return mode == MODE_AUDIT ? "audit" : "enforce";
}

bool policy_inspects_all(const struct policy *policy)
{
    return settings_get(&policy->settings, SETTING_INSPECT);
}

bool policy_needs_ca(const struct policy *policy)
{
    for (size_t i = 0; i < policy->layer_count; i++) {
        if (policy->layers[i]->needs_ca)
            return true;
    }
    return policy_inspects_all(policy);
}

bool policy_cuts_on(const struct policy *policy, enum reason reason)
{
    return policy->settings.cut_on >> reason & 1;
}

struct policy_limits policy_limits(const struct policy *policy)
{
    const struct settings *settings = &policy->settings;
    return (struct policy_limits){
        .connections = settings_get(settings, SETTING_CONNECTIONS),
        .connections_per_second = settings_get(settings, SETTING_CONNECTIONS_PER_SECOND),
        .upload = settings_get(settings, SETTING_UPLOAD),
        .download = settings_get(settings, SETTING_DOWNLOAD),
        .log = settings_get(settings, SETTING_LOG),
    };
}

/* Counts *index down through the layers, and returns NULL if it lies beyond them. */
static const struct rule *rule_at(const struct policy *policy, enum rule_list list, size_t *index)
{
    for (size_t i = 0; i < policy->layer_count; i++) {
        const struct rule_set *set = policy->lists[list][i];
        if (*index < set->count)
            return set->rules[*index];
        *index -= set->count;
    }
    return NULL;
}

bool policy_next_rule(const struct policy *policy, size_t *position, struct rule_summary *rule)
{
    size_t index = (*position)++;
    const struct rule *allowing = rule_at(policy, LIST_ALLOW, &index);
    const struct rule *found = allowing ? allowing : rule_at(policy, LIST_DENY, &index);
    if (!found)
        return false;
    *rule = (struct rule_summary){
        .text = found->text,
        .denies = !allowing,
        .preset = found->origin.is_preset ? found->origin.name : NULL,
    };
    return true;
}

bool policy_next_range(const struct policy *policy, size_t *position, struct address_range *range)
{
    size_t start = 0;
    for (size_t i = 0; i < policy->layer_count; i++) {
        const struct rule_set *set = policy->lists[LIST_ALLOW][i];
        /* Ranges sort after `*` and before all names, so the first name ends the walk. */
        while (*position - start < set->count) {
            const struct rule *rule = set->rules[(*position)++ - start];
            if (rule->kind == HOST_RANGE) {
                *range = rule->range;
                return true;
            }
            if (rule->kind != HOST_ANY)
                *position = start + set->count;
        }
        start += set->count;
    }
    return false;
}
