/* A policy as canonical text. */
#include "rules/layer.h"

#include "base/utf8.h"

#include <string.h>

/* A walk in rule_order over the rules of several sets, each distinct rule once. */
struct rule_merge {
    const struct rule_set *const *sets;
    size_t count;
    uint32_t taken[POLICY_LAYERS_MAX];
};

static const struct rule *merge_head(const struct rule_merge *merge, size_t i)
{
    return merge->taken[i] < merge->sets[i]->count ? rule_set_at(merge->sets[i], merge->taken[i])
                                                   : NULL;
}

static const struct rule *merge_next(struct rule_merge *merge)
{
    const struct rule *least = NULL;
    for (size_t i = 0; i < merge->count; i++) {
        const struct rule *head = merge_head(merge, i);
        if (head && (!least || rule_order(head, least) < 0))
            least = head;
    }
    for (size_t i = 0; least && i < merge->count; i++) {
        const struct rule *head = merge_head(merge, i);
        merge->taken[i] += head && strcmp(head->text, least->text) == 0;
    }
    return least;
}

/* For inside YAML's double quotes, which do not take JSON's surrogate pairs. */
static void add_escaped(struct buffer *out, struct text text)
{
    while (text.length > 0) {
        size_t plain = 0;
        while (plain < text.length && text.data[plain] >= ' ' && text.data[plain] <= '~' &&
               text.data[plain] != '"' && text.data[plain] != '\\')
            plain++;
        buffer_add(out, text_head(text, plain));
        text = text_skip(text, plain);
        uint32_t character;
        if (utf8_take(&text, &character))
            buffer_format(out, character > 0xffff ? "\\U%08x" : "\\u%04x", character);
        else
            INVARIANT(text.length == 0);
    }
}

static void add_item(struct buffer *out, const char *indent, struct text text)
{
    buffer_add(out, text_of(indent));
    buffer_add(out, TEXT("  - \""));
    add_escaped(out, text);
    buffer_add(out, TEXT("\"\n"));
}

static void add_rules(struct buffer *out, const char *indent, const char *key,
                      struct rule_merge merge)
{
    const struct rule *rule = merge_next(&merge);
    if (rule)
        buffer_format(out, "%s%s:\n", indent, key);
    for (; rule; rule = merge_next(&merge))
        add_item(out, indent, text_of(rule->text));
}

static void add_internal(struct buffer *out, struct rule_merge merge)
{
    struct text previous = {0};
    for (const struct rule *rule; (rule = merge_next(&merge));) {
        struct text range = text_of(rule->text);
        struct text names = text_split(&range, '=');
        if (previous.length == 0)
            buffer_add(out, TEXT("internal:\n"));
        if (!text_equal(names, previous))
            buffer_format(out, "  \"%.*s\":\n", TEXT_ARGUMENTS(names));
        add_item(out, "  ", range);
        previous = names;
    }
}

static void add_secret(struct buffer *out, const struct policy *policy,
                       const struct layer_secret *secret)
{
    buffer_format(out, "  \"%s\":\n    from: \"%s:", (const char *)image_follow(&secret->name),
                  secret->source == SECRET_FROM_FILE ? "file" : "env");
    add_escaped(out, text_of(image_follow(&secret->location)));
    buffer_add(out, TEXT("\"\n"));
    const struct rule_set *to = image_follow(&secret->to);
    INVARIANT(to);
    add_rules(out, "    ", "to", (struct rule_merge){.sets = &to, .count = 1});
    if (secret->prefix)
        buffer_format(out, "    placeholder: \"%s\"\n",
                      (const char *)image_follow(&secret->prefix));
    if (secret->query)
        buffer_format(out, "    query: \"%s\"\n", (const char *)image_follow(&secret->query));
    if (secret->skips_scrub)
        buffer_add(out, TEXT("    scrub: false\n"));
    if (secret->headers[0])
        buffer_add(out, TEXT("    header:\n"));
    for (const image_ref *header = secret->headers; *header; header++)
        add_item(out, "    ", text_of(image_follow(header)));
    if (secret->exclusive)
        buffer_add(out, TEXT("    exclusive: true\n"));
    /* Elsewhere false is the default, and writing it would change the policy's hash. */
    else if (secret->exclusive_is_set && policy->apis & 1U << API_INFERENCE)
        buffer_add(out, TEXT("    exclusive: false\n"));
}

/* The keys from `first` up to `end`, under `heading`. */
static void add_run_keys(struct buffer *out, const struct policy *policy, const char *heading,
                         enum run_key first, enum run_key end)
{
    for (enum run_key key = first; key < end; key++) {
        const char *value = policy_run_last(policy, key);
        if (!value)
            continue;
        buffer_format(out, "%s  %s:", heading, run_key_names[key]);
        heading = "";
        if (run_key_is_list(key)) {
            buffer_add_byte(out, '\n');
            for (size_t i = 0; (value = policy_run_value(policy, key, i)); i++)
                add_item(out, "  ", text_of(value));
        } else if (run_key_is_switch(key)) {
            buffer_format(out, " %s\n", value);
        } else {
            buffer_add(out, TEXT(" \""));
            add_escaped(out, text_of(value));
            buffer_add(out, TEXT("\"\n"));
        }
    }
}

static struct rule_merge merge_of(const struct policy *policy, enum rule_list list)
{
    return (struct rule_merge){.sets = policy->lists[list], .count = policy->layer_count};
}

void policy_serialize(const struct policy *policy, struct buffer *out)
{
    buffer_add(out, TEXT("version: 1\n"));
    options_serialize(&policy->options, out);
    add_rules(out, "", "allow", merge_of(policy, LIST_ALLOW));
    add_rules(out, "", "deny", merge_of(policy, LIST_DENY));
    add_rules(out, "", "quiet", merge_of(policy, LIST_QUIET));
    add_rules(out, "", "ask", merge_of(policy, LIST_ASK));
    add_internal(out, merge_of(policy, LIST_INTERNAL));
    add_run_keys(out, policy, "files:\n", RUN_WRITE, RUN_NAME);
    add_run_keys(out, policy, "run:\n", RUN_NAME, RUN_KEY_COUNT);
    size_t count = policy_secret_count(policy);
    if (count > 0)
        buffer_add(out, TEXT("secrets:\n"));
    for (size_t i = 0; i < count; i++) {
        unsigned layer;
        add_secret(out, policy, policy_layer_secret(policy, i, &layer));
    }
}

bool policy_digest(const struct policy *policy, struct digest *digest)
{
    CLEANUP(buffer_free) struct buffer text = BUFFER(POLICY_LAYERS_MAX * POLICY_TEXT_MAX);
    policy_serialize(policy, &text);
    if (text.failed)
        return false;
    *digest = digest_of(buffer_text(&text));
    return true;
}
