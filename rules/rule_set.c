#include "rules/rule_set.h"

#include "rules/addr_class.h"

#include <stdlib.h>
#include <string.h>

/* An address is searched by each prefix length as unwrapped, then as it is, then under `*`. */
#define PREFIX_STEPS 129

struct path_index {
    struct hashmap by_prefix;
    size_t longest;
};

/* A range starts with its version, 4 or 6, which no name does. */
static struct text range_key(const struct address_range *range)
{
    return (struct text){(const char *)range, sizeof *range};
}

static struct text host_key(const struct rule *rule)
{
    return rule->kind == HOST_RANGE ? range_key(&rule->range) : rule->name;
}

static int site_order(const struct rule *a, const struct rule *b)
{
    struct text first = host_key(a), second = host_key(b);
    int order = memcmp(first.data, second.data, size_min(first.length, second.length));
    if (order == 0)
        order = (int)first.length - (int)second.length;
    if (order == 0)
        order = (int)a->kind - (int)b->kind;
    if (order == 0)
        order = a->port - b->port;
    if (order == 0)
        order = (int)a->protocol - (int)b->protocol;
    return order ? order : (a->pattern.length > 0) - (b->pattern.length > 0);
}

int rule_order(const struct rule *a, const struct rule *b)
{
    int order = site_order(a, b);
    return order ? order : strcmp(a->text, b->text);
}

/* Of equal rules the first is kept, which is one that a person wrote if there is any. */
static int sort_order(const void *first, const void *second)
{
    const struct rule *a = *(struct rule *const *)first;
    const struct rule *b = *(struct rule *const *)second;
    int order = rule_order(a, b);
    return order ? order : a->origin.is_preset - b->origin.is_preset;
}

bool rule_set_add(struct rule_set *set, struct rule *rule, struct error *error)
{
    if (!rule)
        return false;
    if (set->count == set->capacity) {
        uint32_t capacity = set->capacity ? set->capacity * 2 : 4;
        struct rule **rules = reallocarray(set->rules, capacity, sizeof(struct rule *));
        if (!rules) {
            free(rule);
            return error_memory(error);
        }
        set->rules = rules;
        set->capacity = capacity;
    }
    set->rules[set->count++] = rule;
    return true;
}

static void sort_uniquely(struct rule_set *set)
{
    if (set->count == 0)
        return;
    qsort(set->rules, set->count, sizeof(struct rule *), sort_order);
    uint32_t kept = 1;
    for (uint32_t i = 1; i < set->count; i++) {
        if (strcmp(set->rules[i]->text, set->rules[kept - 1]->text) == 0)
            free(set->rules[i]);
        else
            set->rules[kept++] = set->rules[i];
    }
    set->count = kept;
}

static bool index_path(struct rule *site, struct rule *rule)
{
    if (!site->paths && !(site->paths = calloc(1, sizeof *site->paths)))
        return false;
    struct path_index *index = site->paths;
    if (rule->prefix.length > index->longest)
        index->longest = rule->prefix.length;
    rule->next_path = hashmap_get(&index->by_prefix, rule->prefix);
    return hashmap_put(&index->by_prefix, rule->prefix, rule);
}

static bool index_site(struct rule_set *set, struct rule *previous, struct rule *site)
{
    const struct address_range *range = &site->range;
    if (site->kind == HOST_RANGE)
        set->prefixes[range->first.version == 6][range->prefix / 8] |= 1U << range->prefix % 8;
    else if (site->kind != HOST_NAME)
        set->has_wildcards = true;
    if (!previous || !text_equal(host_key(previous), host_key(site)))
        return hashmap_put(&set->sites, host_key(site), site);
    previous->next_site = site;
    return true;
}

bool rule_set_seal(struct rule_set *set, struct error *error)
{
    sort_uniquely(set);
    struct rule *site = NULL;
    for (uint32_t i = 0; i < set->count; i++) {
        struct rule *rule = set->rules[i];
        bool has_path = rule->pattern.length > 0;
        if (!site || !has_path || site_order(site, rule) != 0) {
            if (!index_site(set, site, rule))
                return error_memory(error);
            site = rule;
        }
        if (has_path && !index_path(site, rule))
            return error_memory(error);
    }
    return true;
}

void rule_set_free(struct rule_set *set)
{
    for (uint32_t i = 0; i < set->count; i++) {
        if (set->rules[i]->paths)
            hashmap_free(&set->rules[i]->paths->by_prefix, NULL);
        free(set->rules[i]->paths);
        free(set->rules[i]);
    }
    free(set->rules);
    hashmap_free(&set->sites, NULL);
    *set = (struct rule_set){0};
}

/* Steps through the name, each name above it, and the empty name of `*`. `step` is an offset. */
static bool step_name(struct search *search, const struct rule_set *set)
{
    struct text name = host_text(search->host);
    if (search->step > name.length + 1 || (search->step > 0 && !set->has_wildcards))
        return false;
    struct text suffix = text_skip(name, search->step);
    search->next = hashmap_get(&set->sites, suffix);
    search->is_above = search->step > 0;
    search->step += text_find(suffix, '.') + 1;
    return true;
}

static bool step_address(struct search *search, const struct rule_set *set)
{
    const struct address *given = &search->host->address;
    struct address inner = address_unwrap(given);
    bool both = search->broad && inner.version != given->version;
    while (search->step < (both ? 2U : 1U) * PREFIX_STEPS) {
        const struct address *address = search->step < PREFIX_STEPS ? &inner : given;
        unsigned prefix = PREFIX_STEPS - 1 - search->step++ % PREFIX_STEPS;
        if (set->prefixes[address->version == 6][prefix / 8] >> prefix % 8 & 1) {
            struct address_range range = range_around(address, prefix);
            search->next = hashmap_get(&set->sites, range_key(&range));
            return true;
        }
    }
    if (!search->broad || search->step == SIZE_MAX)
        return false;
    search->step = SIZE_MAX;
    search->next = hashmap_get(&set->sites, TEXT(""));
    return true;
}

static bool site_applies(const struct search *search, const struct rule *site)
{
    if (site->kind == HOST_RANGE)
        return !search->internal_only || range_classify(&site->range) != ADDRESS_PUBLIC;
    return site->kind != (search->is_above ? HOST_NAME : HOST_BELOW);
}

const struct rule *search_next(struct search *search)
{
    while (search->set < search->set_count) {
        while (search->next) {
            const struct rule *site = search->next;
            search->next = site->next_site;
            if (site_applies(search, site))
                return site;
        }
        const struct rule_set *set = search->sets[search->set];
        if (set->count == 0 ||
            !(search->host->address.version ? step_address(search, set) : step_name(search, set))) {
            search->set++;
            search->step = 0;
        }
    }
    return NULL;
}

const struct rule *path_search_next(struct path_search *search)
{
    const struct path_index *index = search->site->paths;
    while (!search->next) {
        if (search->end > size_min(search->folded.length, index->longest))
            return NULL;
        search->next = hashmap_get(&index->by_prefix, text_head(search->folded, search->end));
        search->end += 1 + text_find(text_skip(search->folded, search->end + 1), '/');
    }
    const struct rule *rule = search->next;
    search->next = rule->next_path;
    return rule;
}
