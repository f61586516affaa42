#include "rules/conditions.h"

#include "rules/glob.h"

#include <stdlib.h>
#include <string.h>

#define BRANCH_PREFIX "refs/heads/"
#define CONDITIONS_LENGTH_MAX 4096

enum condition_key {
    CONDITION_REF,
    CONDITION_DELETE,
    CONDITION_TOOL,
    CONDITION_METHOD,
    CONDITION_COUNT,
};

static const char *const keys[CONDITION_COUNT] = {"ref", "delete", "tool", "method"};

static const struct {
    const char *method, *usage;
    bool takes[CONDITION_COUNT];
} forms[API_COUNT] = {
    [API_GIT] = {"PUSH", "ref= and delete=", {[CONDITION_REF] = true, [CONDITION_DELETE] = true}},
    [API_MCP] = {"MCP", "tool= and method=", {[CONDITION_TOOL] = true, [CONDITION_METHOD] = true}},
    [API_INFERENCE] = {"POST", "tool=", {[CONDITION_TOOL] = true}},
};

const char *conditions_method(enum request_api api)
{
    return forms[api].method;
}

enum request_api conditions_api(struct text method)
{
    for (enum request_api api = API_GIT; api < API_COUNT; api++) {
        if (text_equal_nocase(method, text_of(forms[api].method)))
            return api;
    }
    return API_NONE;
}

size_t conditions_find(struct text rule)
{
    for (size_t at = 0; at < rule.length; at++) {
        if (rule.data[at] != ' ')
            continue;
        size_t end = at + 1;
        while (end < rule.length && ascii_is_letter(rule.data[end]))
            end++;
        if (end > at + 1 && end < rule.length && rule.data[end] == '=')
            return at;
    }
    return rule.length;
}

/* Writes one byte of a name as a pattern spells it, and returns the length. */
static size_t escape_byte(uint8_t byte, char spelled[static 3])
{
    spelled[0] = (char)byte;
    if (byte > ' ' && byte < 0x7f && !text_has(TEXT("%,*'\""), (char)byte))
        return 1;
    spelled[0] = '%';
    spelled[1] = "0123456789ABCDEF"[byte >> 4];
    spelled[2] = "0123456789ABCDEF"[byte & 15];
    return 3;
}

static void add_escaped(struct buffer *out, uint8_t byte)
{
    char spelled[3];
    buffer_add(out, (struct text){spelled, escape_byte(byte, spelled)});
}

/* A % that starts no escape stands for itself. */
static uint8_t take_unescaped(struct text *rest)
{
    struct text at = *rest;
    bool escaped = at.length >= 3 && at.data[0] == '%' && ascii_hex_value(at.data[1]) >= 0 &&
                   ascii_hex_value(at.data[2]) >= 0;
    *rest = text_skip(at, escaped ? 3 : 1);
    return (uint8_t)(escaped ? ascii_hex_value(at.data[1]) * 16 + ascii_hex_value(at.data[2])
                             : at.data[0]);
}

static bool is_branch_pattern(struct text pattern)
{
    return !text_starts(pattern, TEXT("refs/"));
}

/* refs/heads/main is written as main. */
static struct text shorten_ref(struct text ref)
{
    struct text branch = text_skip(ref, strlen(BRANCH_PREFIX));
    return text_starts(ref, TEXT(BRANCH_PREFIX)) && is_branch_pattern(branch) ? branch : ref;
}

/* Appends the name that the pattern spells if each star is a letter. */
static void add_sample(enum request_api api, struct text pattern, struct buffer *name)
{
    if (api == API_GIT && is_branch_pattern(pattern))
        buffer_add(name, TEXT(BRANCH_PREFIX));
    while (pattern.length > 0) {
        bool is_star = pattern.data[0] == '*';
        uint8_t byte = take_unescaped(&pattern);
        buffer_add_byte(name, is_star ? 'z' : byte);
    }
}

bool conditions_literal(enum request_api api, struct text pattern, struct buffer *name)
{
    add_sample(api, pattern, name);
    return !text_has(pattern, '*') && !name->failed;
}

static void path_add(struct url_path *path, struct text text, bool folds)
{
    INVARIANT(text.length <= sizeof path->bytes - path->length);
    for (size_t i = 0; i < text.length; i++)
        path->bytes[path->length++] = folds ? ascii_lower(text.data[i]) : text.data[i];
}

/* As in git's own patterns, a last segment of two stars needs at least one segment to match. */
static bool compile_ref(struct text pattern, bool folds, struct url_path *compiled)
{
    compiled->length = 0;
    path_add(compiled, is_branch_pattern(pattern) ? TEXT("/" BRANCH_PREFIX) : TEXT("/"), false);
    path_add(compiled, pattern, folds);
    if (text_ends(path_text(compiled), TEXT("/**")))
        path_add(compiled, TEXT("/*"), false);
    return glob_compile(compiled);
}

static bool check_pattern(enum condition_key key, struct text pattern, struct error *error)
{
    CLEANUP(buffer_free) struct buffer name = BUFFER(2 * CONDITIONS_LENGTH_MAX);
    struct url_path compiled;
    bool is_ref = key == CONDITION_REF;
    add_sample(is_ref ? API_GIT : API_MCP, pattern, &name);
    if (name.failed)
        return error_memory(error);
    if (!action_is_valid((struct action){is_ref ? ACTION_UPDATE_REF : ACTION_TOOL, //
                                         buffer_text(&name)}))
        return error_set(error, "%s= has a pattern that is empty or can match no name; write %s",
                         keys[key],
                         is_ref ? "branches or refs, as in ref=agent/**,refs/tags/v*"
                                : "up to 128 ASCII characters with no spaces, and * for any");
    if (is_ref && !compile_ref(pattern, false, &compiled))
        return error_set(error, "** must be a whole segment; write name/**, or name*");
    if (key == CONDITION_METHOD && text_equal_nocase(pattern, TEXT("tools/call")))
        return error_set(error, "method= does not cover tool calls; write tool=* for all tools");
    return true;
}

/* The patterns of one key, as they are collected. */
struct pattern_list {
    struct buffer text; /* each ends in a NUL */
    size_t count;
};

static void pattern_list_free(struct pattern_list *list)
{
    buffer_free(&list->text);
}

static bool pattern_list_add(struct pattern_list *list, enum condition_key key, struct text typed,
                             struct error *error)
{
    CLEANUP(buffer_free) struct buffer pattern = BUFFER(CONDITIONS_LENGTH_MAX);
    if (typed.length > 0 && text_has(TEXT("'\""), typed.data[0]))
        return error_set(error, "%s= takes no quotes; put them around the whole rule", keys[key]);
    while (typed.length > 0) {
        if (typed.data[0] != '*') {
            add_escaped(&pattern, take_unescaped(&typed));
            continue;
        }
        buffer_add_byte(&pattern, '*');
        typed = text_skip(typed, 1);
    }
    struct text spelled = buffer_text(&pattern);
    buffer_add(&list->text, key == CONDITION_REF ? shorten_ref(spelled) : spelled);
    buffer_add_byte(&list->text, '\0');
    if (pattern.failed || list->text.failed || ++list->count > CONDITION_PATTERNS_MAX)
        return error_set(error, "%s= has more than %d patterns, or is too long; split the rule",
                         keys[key], CONDITION_PATTERNS_MAX);
    return check_pattern(key, spelled, error);
}

static int pattern_order(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* Appends " KEY=A,B", sorted and with no repeats. Returns the length of the list at its end. */
static size_t pattern_list_format(const struct pattern_list *list, enum condition_key key,
                                  struct buffer *out)
{
    const char *patterns[CONDITION_PATTERNS_MAX];
    struct text rest = buffer_text(&list->text);
    if (list->count == 0)
        return 0;
    for (size_t i = 0; i < list->count; i++)
        patterns[i] = text_split(&rest, '\0').data;
    qsort((void *)patterns, list->count, sizeof patterns[0], pattern_order);
    buffer_format(out, " %s=", keys[key]);
    size_t start = buffer_length(out);
    for (size_t i = 0; i < list->count; i++) {
        if (i == 0 || strcmp(patterns[i], patterns[i - 1]) != 0)
            buffer_format(out, "%s%s", i > 0 ? "," : "", patterns[i]);
    }
    return buffer_length(out) - start;
}

static bool take_key(enum request_api api, struct text *word, enum condition_key *key,
                     struct error *error)
{
    struct text name = text_split(word, '=');
    for (*key = 0; *key < CONDITION_COUNT; ++*key) {
        if (forms[api].takes[*key] && text_equal_nocase(name, text_of(keys[*key])))
            return true;
    }
    return error_set(error, "%s takes no %.*s=; it takes %s", forms[api].method,
                     TEXT_ARGUMENTS(text_head(name, 32)), forms[api].usage);
}

static bool add_values(struct pattern_list *list, enum condition_key key, struct text values,
                       struct error *error)
{
    for (bool more = true; more;) {
        more = text_has(values, ',');
        struct text pattern = text_trim(text_split(&values, ','));
        if (text_has(pattern, ' '))
            return error_set(error,
                             "a word after %s= is no condition; put the URL before the "
                             "conditions, and commas between patterns",
                             keys[key]);
        if (!pattern_list_add(list, key, pattern, error))
            return false;
    }
    return true;
}

bool conditions_parse(enum request_api api, struct text typed, struct buffer *out,
                      struct conditions *parsed, struct error *error)
{
    CLEANUP(pattern_list_free) struct pattern_list names = {BUFFER(CONDITIONS_LENGTH_MAX), 0};
    CLEANUP(pattern_list_free) struct pattern_list methods = {BUFFER(CONDITIONS_LENGTH_MAX), 0};
    bool has_delete = false;
    *parsed = (struct conditions){.api = api};
    for (typed = text_trim(typed); typed.length > 0;) {
        struct text word = text_trim(text_head(typed, conditions_find(typed)));
        enum condition_key key;
        typed = text_trim(text_skip(typed, word.length));
        if (!take_key(api, &word, &key, error))
            return false;
        if (key != CONDITION_DELETE) {
            if (!add_values(key == CONDITION_METHOD ? &methods : &names, key, word, error))
                return false;
            continue;
        }
        parsed->deletes = text_equal_nocase(word, TEXT("true"));
        if (has_delete || (!parsed->deletes && !text_equal_nocase(word, TEXT("false"))))
            return error_set(error, "write delete=true or delete=false, once");
        has_delete = true;
    }
    if (api == API_GIT && names.count == 0)
        return error_set(error, "ref= is missing; write ref=** for all branches");
    size_t names_length =
        pattern_list_format(&names, api == API_GIT ? CONDITION_REF : CONDITION_TOOL, out);
    size_t names_at = buffer_length(out) - names_length;
    buffer_add(out, parsed->deletes ? TEXT(" delete=true") : TEXT(""));
    size_t methods_length = pattern_list_format(&methods, CONDITION_METHOD, out);
    parsed->names = text_head(text_skip(buffer_text(out), names_at), names_length);
    parsed->rpc_methods = text_skip(buffer_text(out), buffer_length(out) - methods_length);
    return !out->failed || error_memory(error);
}

/* Changes the digits of each escape, so that a pattern's own digits cannot match them after a `*`.
 */
static struct text with_distinct_escapes(struct url_path *path)
{
    for (size_t i = 0; i + 2 < path->length; i++) {
        if (path->bytes[i] != '%')
            continue;
        path->bytes[i + 1] = (char)(path->bytes[i + 1] | 0x80);
        path->bytes[i + 2] = (char)(path->bytes[i + 2] | 0x80);
    }
    return path_text(path);
}

static bool list_matches(struct text patterns, struct action action, bool folds,
                         struct budget *budget)
{
    struct url_path name, pattern;
    name.length = 0;
    path_add(&name, action_is_ref(action) ? TEXT("/") : TEXT(""), false);
    for (size_t i = 0; i < action.name.length; i++) {
        char spelled[3];
        path_add(&name, (struct text){spelled, escape_byte((uint8_t)action.name.data[i], spelled)},
                 folds);
    }
    struct text subject = with_distinct_escapes(&name);
    budget_spend(budget, name.length + 2 * patterns.length);
    while (patterns.length > 0) {
        struct text spelled = text_split(&patterns, ',');
        if (action_is_ref(action)) {
            if (compile_ref(spelled, folds, &pattern) &&
                glob_matches(with_distinct_escapes(&pattern), subject, false, budget))
                return true;
            continue;
        }
        pattern.length = 0;
        path_add(&pattern, spelled, folds);
        if (glob_matches_label(with_distinct_escapes(&pattern), subject, budget))
            return true;
    }
    return false;
}

static bool covers(const struct conditions *conditions, struct action action, bool folds,
                   struct budget *budget)
{
    if (action.kind == ACTION_METHOD)
        return list_matches(conditions->rpc_methods, action, folds, budget);
    struct action undated = {action.kind, hosted_tool_family(action.name)};
    return list_matches(conditions->names, action, folds, budget) ||
           (conditions->api == API_INFERENCE &&
            list_matches(conditions->names, undated, folds, budget));
}

bool conditions_allow(const struct conditions *conditions, struct action action,
                      struct budget *budget)
{
    if (action.kind == ACTION_DELETE_REF && !conditions->deletes)
        return false;
    return action_is_housekeeping(action) || covers(conditions, action, false, budget);
}

bool conditions_deny(const struct conditions *conditions, struct action action,
                     struct budget *budget)
{
    if (conditions->deletes && action.kind != ACTION_DELETE_REF)
        return false;
    struct action call = {ACTION_METHOD, TEXT("tools/call")};
    return covers(conditions, action, true, budget) ||
           (action.kind == ACTION_TOOL && covers(conditions, call, true, budget));
}

/* Are they the same, or is `wide` the start of `narrow` and then a wildcard for all the rest? */
static bool pattern_includes(bool is_ref, struct text wide, struct text narrow)
{
    struct text rest = is_ref ? TEXT("**") : TEXT("*");
    if (is_ref && is_branch_pattern(wide) != is_branch_pattern(narrow))
        return text_equal(wide, TEXT("refs/**"));
    return text_equal(wide, narrow) ||
           (text_ends(wide, rest) &&
            text_starts(narrow, text_head(wide, wide.length - rest.length)));
}

static bool list_includes(enum action_kind kind, struct text wide, struct text narrow,
                          struct budget *budget)
{
    while (narrow.length > 0) {
        CLEANUP(buffer_free) struct buffer name = BUFFER(2 * CONDITIONS_LENGTH_MAX);
        struct text pattern = text_split(&narrow, ',');
        bool is_ref = kind == ACTION_UPDATE_REF;
        bool found = conditions_literal(is_ref ? API_GIT : API_MCP, pattern, &name) &&
                     list_matches(wide, (struct action){kind, buffer_text(&name)}, false, budget);
        for (struct text rest = wide; !found && rest.length > 0;)
            found = pattern_includes(is_ref, text_split(&rest, ','), pattern);
        if (!found || !budget_spend(budget, wide.length))
            return false;
    }
    return true;
}

bool conditions_include(const struct conditions *wide, const struct conditions *narrow,
                        struct budget *budget)
{
    return wide->api == narrow->api && (wide->deletes || !narrow->deletes) &&
           list_includes(wide->api == API_GIT ? ACTION_UPDATE_REF : ACTION_TOOL, wide->names,
                         narrow->names, budget) &&
           list_includes(ACTION_METHOD, wide->rpc_methods, narrow->rpc_methods, budget);
}

void conditions_format_action(struct action action, struct buffer *out)
{
    if (action.kind == ACTION_NONE)
        return;
    enum condition_key key = action_is_ref(action)        ? CONDITION_REF
                             : action.kind == ACTION_TOOL ? CONDITION_TOOL
                                                          : CONDITION_METHOD;
    struct text name = key == CONDITION_REF ? shorten_ref(action.name) : action.name;
    buffer_format(out, " %s=", keys[key]);
    for (size_t i = 0; i < name.length; i++)
        add_escaped(out, (uint8_t)name.data[i]);
    if (action.kind == ACTION_DELETE_REF)
        buffer_add(out, TEXT(" delete=true"));
}
