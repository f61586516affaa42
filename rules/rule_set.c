#include "rules/rule_set.h"

#include "base/hashmap.h"
#include "base/random.h"
#include "rules/addr_class.h"
#include "rules/glob.h"

#include <stdlib.h>

/* An address is searched by each prefix length as unwrapped, then as it is, then under `*`. */
#define PREFIX_STEPS 129

/* Linear probing, less than half full. The seed is random, so a list cannot choose collisions. */
struct rule_table {
    uint64_t seed[2];
    uint32_t slot_count;
    uint32_t longest_prefix; /* of the keys in a table of paths */
    bool has_segments;       /* whether some of those keys are segments */
    image_ref slots[];
};

typedef struct text rule_key(const struct rule *rule);

/* A range starts with its version, 4 or 6, which no name does. */
static struct text range_key(const struct address_range *range)
{
    return (struct text){(const char *)range, sizeof *range};
}

static struct text host_key(const struct rule *rule)
{
    return rule->kind == HOST_RANGE ? range_key(&rule->range) : rule_part(rule, rule->suffix);
}

/* A prefix is empty or starts with a slash, and a segment is neither. */
static struct text path_key(const struct rule *rule)
{
    return rule_part(rule, rule->path_key);
}

/* The slot that holds the key's first rule, or the free slot where that belongs. */
static size_t table_find(const struct rule_table *table, rule_key *key_of, struct text key)
{
    for (size_t at = siphash(table->seed, key) % table->slot_count;;
         at = (at + 1) % table->slot_count) {
        const struct rule *rule = image_follow(&table->slots[at]);
        if (!rule || text_equal(key_of(rule), key))
            return at;
    }
}

static const struct rule *table_get(const struct rule_table *table, rule_key *key_of,
                                    struct text key)
{
    return image_follow(&table->slots[table_find(table, key_of, key)]);
}

static int text_order(struct text a, struct text b)
{
    int order = memcmp(a.data, b.data, size_min(a.length, b.length));
    return order ? order : (int)a.length - (int)b.length;
}

static int bucket_order(const struct rule *a, const struct rule *b)
{
    int order = text_order(host_key(a), host_key(b));
    if (order == 0)
        order = text_order(rule_part(a, a->name), rule_part(b, b->name));
    if (order == 0)
        order = a->kind - b->kind;
    if (order == 0)
        order = a->ports.first - b->ports.first;
    if (order == 0)
        order = a->ports.last - b->ports.last;
    if (order == 0)
        order = a->protocol - b->protocol;
    if (order == 0)
        order = a->api - b->api;
    return order ? order : (a->pattern.length > 0) - (b->pattern.length > 0);
}

int rule_order(const struct rule *a, const struct rule *b)
{
    int order = bucket_order(a, b);
    return order ? order : strcmp(a->text, b->text);
}

struct rule *rule_set_stage(struct buffer *image, struct buffer *staged, const struct rule *rule)
{
    uint32_t offset = image_extend(image, rule->size);
    buffer_add(staged, (struct text){(const char *)&offset, sizeof offset});
    return image->failed || staged->failed ? NULL
                                           : memcpy(image_at(image, offset), rule, rule->size);
}

/* Of equal rules the first is kept, which is one that the user wrote if there is any. */
static int member_order(const void *first, const void *second, void *image)
{
    const struct rule *a = image_at(image, *(const uint32_t *)first);
    const struct rule *b = image_at(image, *(const uint32_t *)second);
    int order = rule_order(a, b);
    return order ? order : a->is_preset - b->is_preset;
}

/* Returns how many remain. */
static uint32_t sort_uniquely(struct buffer *image, uint32_t *members, size_t count)
{
    if (count == 0)
        return 0;
    qsort_r(members, count, sizeof *members, member_order, image);
    uint32_t kept = 1;
    for (size_t i = 1; i < count; i++) {
        if (rule_order(image_at(image, members[i]), image_at(image, members[kept - 1])) != 0)
            members[kept++] = members[i];
    }
    return kept;
}

/* Returns the offset of an empty table with room for `count` keys. */
static uint32_t table_add(struct buffer *image, size_t count, const uint64_t seed[2])
{
    uint32_t slot_count = (uint32_t)(2 * count + 1);
    uint32_t offset =
        image_extend(image, sizeof(struct rule_table) + slot_count * sizeof(image_ref));
    if (!image->failed) {
        struct rule_table *table = image_at(image, offset);
        memcpy(table->seed, seed, sizeof table->seed);
        table->slot_count = slot_count;
    }
    return offset;
}

/* Files the rule under its least shared key. `chain_lengths` has an entry for each slot. */
static void index_path(struct rule_table *table, uint32_t *chain_lengths, struct rule *rule)
{
    struct text folded = rule_part(rule, rule->folded);
    struct text key = glob_fixed_prefix(folded);
    size_t slot = table_find(table, path_key, key);
    struct text rest = text_skip(folded, key.length);
    for (struct text segment; chain_lengths[slot] > 0 && glob_next_literal(&rest, &segment);) {
        size_t other = table_find(table, path_key, segment);
        if (chain_lengths[other] < chain_lengths[slot]) {
            key = segment;
            slot = other;
        }
    }
    if (key.data != folded.data)
        table->has_segments = true;
    else if (key.length > table->longest_prefix)
        table->longest_prefix = (uint32_t)key.length;
    rule->path_key = (struct rule_span){(uint16_t)(key.data - rule->text), (uint16_t)key.length};
    image_link(&rule->next_path, image_follow(&table->slots[slot]));
    image_link(&table->slots[slot], rule);
    chain_lengths[slot]++;
}

/* Indexes the path rules that share a bucket with the first of `members`, and returns how many. */
static size_t index_paths(struct buffer *image, const uint32_t *members, size_t most,
                          const uint64_t seed[2])
{
    size_t count = 1;
    while (count < most &&
           bucket_order(image_at(image, members[0]), image_at(image, members[count])) == 0)
        count++;
    uint32_t table = table_add(image, count, seed);
    uint32_t *chain_lengths = image->failed ? NULL : calloc(2 * count + 1, sizeof *chain_lengths);
    if (!chain_lengths) {
        image->failed = true;
        return count;
    }
    for (size_t i = 0; i < count; i++)
        index_path(image_at(image, table), chain_lengths, image_at(image, members[i]));
    free(chain_lengths);
    struct rule *bucket = image_at(image, members[0]);
    image_link(&bucket->paths, image_at(image, table));
    return count;
}

static void index_hosts(struct rule_set *set, struct rule_table *hosts)
{
    image_link(&set->hosts, hosts);
    struct rule *previous = NULL;
    for (uint32_t i = 0; i < set->count; i++) {
        struct rule *rule = image_follow(&set->rules[i]);
        const struct address_range *range = &rule->range;
        if (rule->pattern.length > 0 && !rule->paths)
            continue;
        if (rule->kind == HOST_RANGE)
            set->prefixes[range->first.version == 6][range->prefix / 8] |= 1U << range->prefix % 8;
        else if (rule->kind != HOST_NAME || rule->suffix.length < rule->name.length)
            set->has_wildcards = true;
        if (previous && text_equal(host_key(previous), host_key(rule)))
            image_link(&previous->next_bucket, rule);
        else
            image_link(&hosts->slots[table_find(hosts, host_key, host_key(rule))], rule);
        previous = rule;
    }
}

uint32_t rule_set_compile(struct buffer *image, struct buffer *staged)
{
    uint32_t *members = (void *)staged->data;
    uint32_t count = sort_uniquely(image, members, buffer_length(staged) / sizeof *members);
    uint64_t seed[2];
    random_bytes(seed, sizeof seed);
    for (size_t i = 0; i < count;) {
        const struct rule *rule = image_at(image, members[i]);
        i += rule->pattern.length > 0 ? index_paths(image, members + i, count - i, seed) : 1;
    }
    uint32_t hosts = table_add(image, count, seed);
    uint32_t offset = image_extend(image, sizeof(struct rule_set) + count * sizeof(image_ref));
    if (image->failed)
        return 0;
    struct rule_set *set = image_at(image, offset);
    set->count = count;
    for (size_t i = 0; i < count; i++)
        image_link(&set->rules[i], image_at(image, members[i]));
    index_hosts(set, image_at(image, hosts));
    return offset;
}

static void search_key(struct host_search *search, const struct rule_set *set, struct text key)
{
    budget_spend(search->budget, STEPS_PER_ITEM + key.length);
    search->next = table_get(image_follow(&set->hosts), host_key, key);
}

/* Steps through the name, each name above it, and the empty name of `*`. `step` is an offset. */
static bool step_name(struct host_search *search, const struct rule_set *set)
{
    struct text name = host_text(search->host);
    if (search->step > name.length + 1 || (search->step > 0 && !set->has_wildcards))
        return false;
    struct text suffix = text_skip(name, search->step);
    search_key(search, set, suffix);
    search->step += text_find(suffix, '.') + 1;
    return true;
}

static bool step_address(struct host_search *search, const struct rule_set *set)
{
    const struct address *given = &search->host->address;
    struct address inner = address_unwrap(given);
    bool both = search->broad && inner.version != given->version;
    while (search->step < (both ? 2U : 1U) * PREFIX_STEPS) {
        const struct address *address = search->step < PREFIX_STEPS ? &inner : given;
        unsigned prefix = PREFIX_STEPS - 1 - search->step++ % PREFIX_STEPS;
        if (set->prefixes[address->version == 6][prefix / 8] >> prefix % 8 & 1) {
            struct address_range range = range_around(address, prefix);
            search_key(search, set, range_key(&range));
            return true;
        }
    }
    if (!search->broad || search->step == SIZE_MAX)
        return false;
    search->step = SIZE_MAX;
    search_key(search, set, TEXT(""));
    return true;
}

/* Takes the last label, and the dot before it, from a name. */
static struct text take_last_label(struct text *name)
{
    const char *dot = memrchr(name->data, '.', name->length);
    struct text label = text_skip(*name, dot ? (size_t)(dot - name->data) + 1 : 0);
    name->length = dot ? (size_t)(dot - name->data) : 0;
    return label;
}

/* The labels of `name` before a suffix of this length. */
static struct text before_suffix(struct text name, size_t suffix_length)
{
    name.length -= size_min(name.length, suffix_length + (suffix_length > 0));
    return name;
}

/* The host is known to end in the rule's suffix, or to lie in its range. */
static bool bucket_applies(const struct host_search *search, const struct rule *rule)
{
    if (rule->kind == HOST_RANGE)
        return !search->internal_only || range_classify(&rule->range) != ADDRESS_PUBLIC;
    if (search->host->address.version != 0)
        return rule->kind == HOST_ANY;
    struct text labels = before_suffix(host_text(search->host), rule->suffix.length);
    struct text wanted = before_suffix(rule_part(rule, rule->name), rule->suffix.length);
    while (wanted.length > 0) {
        if (labels.length == 0 ||
            !glob_matches_label(take_last_label(&wanted), take_last_label(&labels), search->budget))
            return false;
    }
    return rule->kind != (labels.length > 0 ? HOST_NAME : HOST_BELOW);
}

const struct rule *host_search_next(struct host_search *search)
{
    while (search->set < search->set_count && budget_spend(search->budget, STEPS_PER_ITEM)) {
        const struct rule *bucket = search->next;
        const struct rule_set *set = search->sets[search->set];
        if (bucket) {
            search->next = image_follow(&bucket->next_bucket);
            if (bucket_applies(search, bucket))
                return bucket;
        } else if (set->count == 0 || !(search->host->address.version ? step_address(search, set)
                                                                      : step_name(search, set))) {
            search->set++;
            search->step = 0;
        }
    }
    return NULL;
}

/* Steps through the path's prefixes, the shortest first, and then through its segments. */
static bool step_path(struct path_search *search, const struct rule_table *table, struct text *key)
{
    struct text path = search->folded;
    if (search->prefix_end <= size_min(path.length, table->longest_prefix)) {
        *key = text_head(path, search->prefix_end);
        search->prefix_end += 1 + text_find(text_skip(path, search->prefix_end + 1), '/');
        return true;
    }
    struct text rest = text_skip(path, search->segment_start + 1);
    *key = text_head(rest, text_find(rest, '/'));
    search->segment_start += 1 + key->length;
    return table->has_segments && key->length > 0;
}

const struct rule *path_search_next(struct path_search *search)
{
    const struct rule_table *table = image_follow(&search->bucket->paths);
    for (struct text key; !search->next;) {
        if (!step_path(search, table, &key) ||
            !budget_spend(search->budget, STEPS_PER_ITEM + key.length))
            return NULL;
        search->next = table_get(table, path_key, key);
    }
    const struct rule *rule = search->next;
    search->next = image_follow(&rule->next_path);
    return budget_spend(search->budget, STEPS_PER_ITEM + rule->pattern.length) ? rule : NULL;
}

const struct rule *bucket_walk_next(struct bucket_walk *walk)
{
    const struct rule_table *table = image_follow(&walk->bucket->paths);
    if (!table)
        return walk->slot++ == 0 ? walk->bucket : NULL;
    while (!walk->next && walk->slot < table->slot_count && budget_spend(walk->budget, 1))
        walk->next = image_follow(&table->slots[walk->slot++]);
    const struct rule *rule = walk->next;
    if (!rule || !budget_spend(walk->budget, STEPS_PER_ITEM))
        return NULL;
    walk->next = image_follow(&rule->next_path);
    return rule;
}
