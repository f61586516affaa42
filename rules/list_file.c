/* The lists that --allow-file reads: one rule a line, several hosts a line, or hosts(5) format. */
#include "rules/builder.h"
#include "rules/charset.h"
#include "rules/method.h"

#define QUOTED_LENGTH_MAX 80

static size_t blank_size(struct text text)
{
    if (text_starts(text, TEXT("\xc2\xa0"))) /* a no-break space */
        return 2;
    return text_starts(text, TEXT(" ")) || text_starts(text, TEXT("\t"));
}

static size_t separator_size(struct text text)
{
    return text_starts(text, TEXT(",")) || text_starts(text, TEXT(";")) ? 1 : blank_size(text);
}

/* A comment starts at a # that begins the line or follows a blank. */
static struct text without_comment(struct text line)
{
    for (size_t at = 0; at < line.length; at++) {
        if (line.data[at] == '#' && (at == 0 || blank_size(text_skip(line, at - 1))))
            return text_head(line, at);
    }
    return line;
}

/* Returns empty text at the end of the line. */
static struct text take_word(struct text *rest)
{
    for (size_t size; (size = separator_size(*rest)) > 0;)
        *rest = text_skip(*rest, size);
    size_t length = 0;
    while (length < rest->length && separator_size(text_skip(*rest, length)) == 0)
        length++;
    struct text word = text_head(*rest, length);
    *rest = text_skip(*rest, length);
    return word;
}

/* If the line is an address and then names, takes the address from it. */
static bool take_hosts_address(struct text *line, struct address *address)
{
    struct text rest = *line;
    struct text first = take_word(&rest);
    if (!address_parse(text_split(&first, '%'), address) || blank_size(rest) == 0)
        return false;
    struct text names = rest;
    struct error ignored;
    CLEANUP(pointer_free) struct rule *next = rule_parse(take_word(&rest), &ignored);
    /* Block lists often start with "0.0.0.0 0.0.0.0". */
    if (next && next->kind == HOST_RANGE && !address_equal(&next->range.first, address))
        return false;
    *line = names;
    return true;
}

/* The address says where the names lead on some other machine, so it is not allowed itself. */
static bool add_hosts_names(struct policy_builder *builder, const struct address *address,
                            struct text names, struct error *error)
{
    struct address other;
    for (struct text name; (name = take_word(&names)).length > 0;) {
        if (address_parse(name, &other)) {
            if (address_equal(&other, address))
                continue;
            return error_set(error, "this line is neither a hosts entry nor a list of addresses; "
                                    "put each address on a line of its own");
        }
        struct rule *rule = builder_add(builder, &builder->lists[LIST_ALLOW], name, NULL, error);
        if (!rule)
            return false;
        rule->is_from_block_list = address_equal(address, &(struct address){.version = 4}) ||
                                   address_equal(address, &(struct address){.version = 6});
    }
    return true;
}

/* Splitting a title, a list of methods or a path with a space in it would invent hosts. */
static bool add_words(struct policy_builder *builder, struct text line, struct error *error)
{
    struct text rest = line;
    for (struct text word; (word = take_word(&rest)).length > 0;) {
        if (!text_has(word, '.') && !text_has(word, ':'))
            return error_set(error,
                             "rule '%.*s': '%.*s' is not a full host name; put a short name on a "
                             "line of its own, and # before a title",
                             TEXT_ARGUMENTS(text_head(line, QUOTED_LENGTH_MAX)),
                             TEXT_ARGUMENTS(text_head(word, QUOTED_LENGTH_MAX)));
        const struct rule *rule =
            builder_add(builder, &builder->lists[LIST_ALLOW], word, NULL, error);
        if (!rule)
            return false;
        if (rule_is_l7(rule))
            return error_set(error,
                             "rule '%s' has a path, so it needs a line of its own; write %%20 for "
                             "a space in a path",
                             rule->text);
    }
    return true;
}

static bool add_line(struct policy_builder *builder, struct text line, struct error *error)
{
    struct address address;
    if (builder_allow(builder, line, error))
        return true;
    if (take_hosts_address(&line, &address))
        return add_hosts_names(builder, &address, line, error);
    struct text rest = line;
    struct text first = take_word(&rest);
    if (text_equal(first, TEXT("---")) || text_find(first, ':') + 1 == first.length)
        return error_set(error, "this is YAML, not a list of rules; give a policy with --policy");
    /* Keep the error of a line that can only be one rule. It also quotes no password or query. */
    if (first.length == text_trim(line).length || text_has(line, '@') || text_has(line, '?') ||
        method_is_known(first) || conditions_find(line) < line.length)
        return false;
    return add_words(builder, line, error);
}

bool builder_list(struct policy_builder *builder, struct text content, const char *path,
                  struct error *error)
{
    CLEANUP(buffer_free) struct buffer text = BUFFER(POLICY_TEXT_MAX);
    if (!charset_to_utf8(content, &text, error) ||
        !builder_set_source(builder, text_of(path), false, error))
        return error_prefix(error, "%s", path);
    for (struct text rest = buffer_text(&text); rest.length > 0;) {
        struct text line = line_take(&rest);
        size_t indent = 0;
        for (size_t size; (size = blank_size(text_skip(line, indent))) > 0;)
            indent += size;
        line = without_comment(text_skip(line, indent));
        builder->source.line++;
        if (line.length > 0 && !add_line(builder, line, error))
            return error_prefix(error, "%s:%u:%zu", path, builder->source.line, indent + 1);
    }
    builder->source = (struct source_loc){0};
    return true;
}
