/* Adding rules, secrets and options to a layer, and loading whole policies from their sources. */
#include "rules/load.h"

#include "base/file.h"
#include "base/utf8.h"
#include "rules/builder.h"
#include "rules/method.h"
#include "rules/preset.h"
#include "rules/stack_file.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#define WORD_LENGTH_MAX 128
/* What surrounds a rule in the serialised text, and all that is not a rule, at most. */
#define RULE_FRAME_SIZE 24
#define OTHER_TEXT_SIZE (2U * 1024 * 1024)

struct policy_builder *builder_new(void)
{
    struct policy_builder *builder = calloc(1, sizeof *builder);
    if (!builder)
        return NULL;
    builder->image = BUFFER(IMAGE_SIZE_MAX);
    for (size_t i = 0; i < LIST_COUNT; i++)
        builder->lists[i] = BUFFER(IMAGE_SIZE_MAX);
    for (size_t i = 0; i < RUN_KEY_COUNT; i++)
        builder->run_values[i] = BUFFER(IMAGE_SIZE_MAX);
    builder->login = BUFFER(IMAGE_SIZE_MAX);
    image_extend(&builder->image, sizeof(struct layer_image));
    return builder;
}

void builder_free(struct policy_builder **builder)
{
    if (!*builder)
        return;
    buffer_free(&(*builder)->image);
    for (size_t i = 0; i < LIST_COUNT; i++)
        buffer_free(&(*builder)->lists[i]);
    for (size_t i = 0; i < (*builder)->secret_count; i++)
        buffer_free(&(*builder)->secrets[i].to);
    for (size_t i = 0; i < RUN_KEY_COUNT; i++)
        buffer_free(&(*builder)->run_values[i]);
    buffer_free(&(*builder)->login);
    free(*builder);
    *builder = NULL;
}

uint32_t builder_keep(struct policy_builder *builder, struct text text, struct error *error)
{
    uint32_t offset = image_extend(&builder->image, text.length + 1);
    if (builder->image.failed)
        return error_memory(error);
    memcpy(image_at(&builder->image, offset), text.data, text.length);
    return offset;
}

bool builder_set_source(struct policy_builder *builder, struct text name, bool is_preset,
                        struct error *error)
{
    builder->source = (struct source_loc){.is_preset = is_preset};
    if (name.length > 0)
        builder->source.name = builder_keep(builder, name, error);
    return name.length == 0 || builder->source.name;
}

/* Holds the policy to its limits. */
static bool count_rule(struct policy_builder *builder, const struct rule *rule, struct error *error)
{
    builder->text_size += RULE_FRAME_SIZE;
    for (const char *byte = rule->text; *byte; byte++)
        builder->text_size += *byte == '"' || *byte == '\\' ? sizeof "\\u0022" - 1 : 1;
    if (++builder->rule_count > POLICY_RULES_MAX ||
        builder->text_size > POLICY_TEXT_MAX - OTHER_TEXT_SIZE)
        return error_set(error,
                         "the policy has more than %d rules, or 62 MiB of them; join some "
                         "with wildcards",
                         POLICY_RULES_MAX);
    return true;
}

struct rule *builder_add(struct policy_builder *builder, struct buffer *list, struct text typed,
                         const struct text *range, struct error *error)
{
    CLEANUP(pointer_free)
    struct rule *parsed = rule_parse_with(typed, range, host_parse_typed, error);
    if (!parsed || !count_rule(builder, parsed, error))
        return NULL;
    struct rule *rule = rule_set_stage(&builder->image, list, parsed);
    if (!rule) {
        error_memory(error);
        return NULL;
    }
    rule->line = builder->source.line;
    rule->is_preset = builder->source.is_preset;
    if (builder->source.name)
        image_link(&rule->source, image_at(&builder->image, builder->source.name));
    return rule;
}

bool builder_allow(struct policy_builder *builder, struct text rule, struct error *error)
{
    return builder_add(builder, &builder->lists[LIST_ALLOW], rule, NULL, error);
}

bool builder_deny(struct policy_builder *builder, struct text rule, struct error *error)
{
    return builder_add(builder, &builder->lists[LIST_DENY], rule, NULL, error);
}

static bool add_ask(struct policy_builder *builder, struct text rule, const char *conditions,
                    struct error *error)
{
    CLEANUP(buffer_free) struct buffer whole = BUFFER(POLICY_TEXT_MAX);
    buffer_add(&whole, rule);
    buffer_add(&whole, text_of(conditions));
    if (whole.failed)
        return error_memory(error);
    return builder_add(builder, &builder->lists[LIST_ASK], buffer_text(&whole), NULL, error);
}

/* Elsewhere such a rule names an HTTP method, and here that would let every push go unasked. */
bool builder_ask(struct policy_builder *builder, struct text typed, struct error *error)
{
    struct text rule = text_trim(typed), words = rule;
    enum request_api api = conditions_api(text_split(&words, ' '));
    if (conditions_find(rule) < rule.length || !words.length || (api != API_GIT && api != API_MCP))
        return add_ask(builder, rule, "", error);
    if (api == API_MCP)
        return add_ask(builder, rule, " tool=* method=*", error);
    /* The first alone would hold a deletion, but not let a yes allow one. */
    return add_ask(builder, rule, " ref=refs/**", error) &&
           add_ask(builder, rule, " ref=refs/** delete=true", error);
}

bool builder_internal(struct policy_builder *builder, struct text assignment, struct error *error)
{
    if (!text_has(assignment, '='))
        return error_set(error, "the range is missing; write NAME=CIDR, as in "
                                "db.corp.example=10.1.0.0/16");
    struct text names = text_split(&assignment, '=');
    do {
        struct text range = text_split(&assignment, ',');
        if (!builder_add(builder, &builder->lists[LIST_INTERNAL], names, &range, error))
            return false;
    } while (assignment.length > 0);
    return true;
}

void builder_set_mode(struct policy_builder *builder, enum policy_mode mode)
{
    options_set(&builder->options, OPTION_MODE, mode);
}

void builder_set_inspect(struct policy_builder *builder, bool inspect)
{
    options_set(&builder->options, OPTION_INSPECT, inspect);
}

bool builder_run_value(struct policy_builder *builder, enum run_key key, struct text value,
                       struct error *error)
{
    if (!run_key_check(key, &value, error))
        return false;
    if (++builder->run_counts[key] > RUN_VALUES_MAX)
        return error_set(error, "%s has more than %d values; give fewer", run_key_names[key],
                         RUN_VALUES_MAX);
    buffer_add(&builder->run_values[key], value);
    buffer_add_byte(&builder->run_values[key], 0);
    return !builder->run_values[key].failed || error_memory(error);
}

static bool is_word(struct text text, const char *punctuation)
{
    for (size_t i = 0; i < text.length; i++) {
        char byte = text.data[i];
        if (!ascii_is_letter(byte) && !ascii_is_digit(byte) &&
            !text_has(text_of(punctuation), byte))
            return false;
    }
    return text.length > 0 && text.length <= WORD_LENGTH_MAX;
}

/* No message about a secret quotes its input, which may be the value, typed by mistake. */
static bool variable_check(struct text name, struct error *error)
{
    return (is_word(name, "_") && !ascii_is_digit(name.data[0])) ||
           error_set(error,
                     "this is not a variable's name; write up to %d letters, digits and _, "
                     "with no $, as in GITHUB_TOKEN",
                     WORD_LENGTH_MAX);
}

struct secret_draft *builder_secret_named(struct policy_builder *builder, struct text name,
                                          struct error *error)
{
    if (!variable_check(name, error))
        return NULL;
    for (size_t i = 0; i < builder->secret_count; i++) {
        if (text_equal(name, text_of(image_at(&builder->image, builder->secrets[i].name))))
            return &builder->secrets[i];
    }
    if (builder->secret_count == SECRETS_MAX) {
        error_set(error, "the policy has more than %d secrets; remove some", SECRETS_MAX);
        return NULL;
    }
    uint32_t kept = builder_keep(builder, name, error);
    if (!kept)
        return NULL;
    struct secret_draft *secret = &builder->secrets[builder->secret_count++];
    *secret = (struct secret_draft){.name = kept, .location = kept, .to = BUFFER(IMAGE_SIZE_MAX)};
    return secret;
}

static bool anchor_path(const char *policy_path, struct text path, struct buffer *out,
                        struct error *error)
{
    const char *slash = policy_path ? strrchr(policy_path, '/') : NULL;
    if (text_starts(path, TEXT("~/"))) {
        const char *home = getenv("HOME");
        if (!home || home[0] != '/')
            return error_set(error, "HOME does not say where ~ is; write the whole path");
        buffer_add(out, text_of(home));
        path = text_skip(path, 1);
    } else if (slash && !text_starts(path, TEXT("/"))) {
        buffer_add(out, (struct text){policy_path, (size_t)(slash - policy_path) + 1});
    }
    buffer_add(out, path);
    if (path.length == 0 || out->failed || text_has(path, '\0') || !utf8_valid(buffer_text(out)))
        return error_set(error, "the path is empty, too long or not UTF-8; write file:PATH");
    return true;
}

bool builder_secret_from(struct policy_builder *builder, struct secret_draft *secret,
                         struct text from, struct error *error)
{
    CLEANUP(buffer_free) struct buffer path = BUFFER(PATH_MAX);
    struct text kind = text_trim(text_split(&from, ':'));
    struct text location = text_trim(from);
    if (text_equal_nocase(kind, TEXT("file"))) {
        uint32_t source = builder->source.name;
        if (!anchor_path(source ? image_at(&builder->image, source) : NULL, location, &path, error))
            return false;
        secret->source = SECRET_FROM_FILE;
        location = buffer_text(&path);
    } else if (!text_equal_nocase(kind, TEXT("env"))) {
        return error_set(error, "a policy never holds a secret's value; write env:NAME or "
                                "file:PATH to say where it is");
    } else if (!variable_check(location, error)) {
        return false;
    }
    secret->location = builder_keep(builder, location, error);
    return secret->location != 0;
}

bool builder_secret_placeholder(struct policy_builder *builder, struct secret_draft *secret,
                                struct text prefix, struct error *error)
{
    if (!is_word(prefix, "-_.") || prefix.length > SECRET_PREFIX_MAX)
        return error_set(error,
                         "this is not a placeholder's prefix; write up to %d letters, digits, -, _ "
                         "and ., as in ghp_",
                         SECRET_PREFIX_MAX);
    return (secret->prefix = builder_keep(builder, prefix, error)) != 0;
}

bool builder_secret_query(struct policy_builder *builder, struct secret_draft *secret,
                          struct text name, struct error *error)
{
    if (!is_word(name, "-_."))
        return error_set(error, "this is not a parameter's name; write the name alone, as in key");
    return (secret->query = builder_keep(builder, name, error)) != 0;
}

bool builder_secret_to(struct policy_builder *builder, struct secret_draft *secret,
                       struct text rule, struct error *error)
{
    const struct rule *parsed = builder_add(builder, &secret->to, rule, NULL, error);
    if (!parsed)
        return false;
    if (parsed->api != API_NONE)
        return error_set(error,
                         "rule '%s': a secret's rule takes no conditions; put this rule under "
                         "allow, and give the secret the host or its paths",
                         parsed->text);
    return !rule_names_ports(parsed) || parsed->protocol == PROTOCOL_TLS ||
           error_set(error,
                     "rule '%s': a secret is sent only over TLS; write https:// before "
                     "the host",
                     parsed->text);
}

bool builder_secret_header(struct policy_builder *builder, struct secret_draft *secret,
                           struct text header, struct error *error)
{
    header = text_trim(header);
    if (!is_word(header, "-_."))
        return error_set(error, "this is not a header's name; write the name alone, as in "
                                "Authorization");
    if (methods_have(TEXT("host,content-length,transfer-encoding,connection,upgrade,te"), header))
        return error_set(error, "this header frames or routes the request; name another");
    uint32_t kept = builder_keep(builder, header, error);
    if (!kept)
        return false;
    char *lower = image_at(&builder->image, kept);
    for (char *byte = lower; *byte; byte++)
        *byte = ascii_lower(*byte);
    uint32_t *slot = secret->headers;
    while (*slot && strcmp(image_at(&builder->image, *slot), lower) < 0)
        slot++;
    if (*slot && strcmp(image_at(&builder->image, *slot), lower) == 0)
        return true;
    if (secret->headers[SECRET_HEADERS_MAX - 1])
        return error_set(error, "a secret has more than %d headers; remove some",
                         SECRET_HEADERS_MAX);
    memmove(slot + 1, slot, (size_t)(&secret->headers[SECRET_HEADERS_MAX] - slot) * sizeof *slot);
    *slot = kept;
    return true;
}

bool builder_secret(struct policy_builder *builder, struct text assignment, struct error *error)
{
    if (!text_has(assignment, '='))
        return error_set(error, "the rule is missing; write VAR=RULE, as in "
                                "GITHUB_TOKEN=api.github.com");
    struct secret_draft *secret =
        builder_secret_named(builder, text_trim(text_split(&assignment, '=')), error);
    if (secret)
        secret->required = true;
    return secret && builder_secret_to(builder, secret, assignment, error);
}

typedef bool text_adder(struct policy_builder *builder, struct text text, struct error *error);
typedef bool file_adder(struct policy_builder *builder, struct text content, const char *path,
                        struct error *error);

static bool add_file(struct policy_builder *builder, const char *path, file_adder *add,
                     struct error *error)
{
    CLEANUP(buffer_free) struct buffer content = BUFFER(POLICY_TEXT_MAX);
    return file_read(path, &content, error) && add(builder, buffer_text(&content), path, error);
}

/* A stack file's layers are joined into one, which gives the same rules and options. */
static bool add_policy(struct policy_builder *builder, struct text content, const char *path,
                       struct error *error)
{
    struct stack_file stack;
    if (!stack_file_parse(content, &stack))
        return builder_yaml(builder, content, path, error);
    const char *slash = strrchr(path, '/');
    struct text dir = slash ? (struct text){path, (size_t)(slash - path)} : TEXT(".");
    for (size_t i = 0; i < stack.count; i++) {
        CLEANUP(buffer_free) struct buffer layer = BUFFER(POLICY_TEXT_MAX);
        char name[PATH_MAX];
        if (!stack_file_read_layer(dir, stack.layers[i].hex, &layer, error))
            return error_remedy(error, "%s needs that layer, unchanged, in its own folder", path);
        (void)snprintf(name, sizeof name, "%.*s/%s.yaml", TEXT_ARGUMENTS(dir), stack.layers[i].hex);
        builder->rule_count = builder->text_size = 0; /* the limits are for each layer */
        if (!builder_yaml(builder, buffer_text(&layer), name, error))
            return false;
    }
    return true;
}

/* Keeps an optional secret whose variable is not set. The caller reports a name that is unknown. */
static bool require_secret(struct policy_builder *builder, struct text name,
                           struct error *error UNUSED)
{
    for (size_t i = 0; i < builder->secret_count; i++)
        builder->secrets[i].required |=
            text_equal(name, text_of(image_at(&builder->image, builder->secrets[i].name)));
    return true;
}

/* The profile comes first and the file next, so that what follows adds to them and overrides. */
static const struct source_kind {
    const char *key;
    file_adder *add_file;
    text_adder *add_text;
} source_kinds[] = {
    {"agent", NULL, builder_agent},   {"agent-file", add_policy, NULL},
    {"policy", add_policy, NULL},     {"allow-file", builder_list, NULL},
    {"allow", NULL, builder_allow},   {"deny", NULL, builder_deny},
    {"preset", NULL, builder_preset}, {"internal", NULL, builder_internal},
    {"secret", NULL, builder_secret}, {"required-secret", NULL, require_secret},
};

/* A lone value counts as a list of one. */
static const json_t *value_at(const json_t *values, size_t index)
{
    if (json_is_array(values))
        return json_array_get(values, index);
    return index == 0 ? values : NULL;
}

static bool add_source(struct policy_builder *builder, const struct source_kind *kind,
                       const json_t *value, struct error *error)
{
    const char *string = json_string_value(value);
    if (!string)
        return error_set(error, "a policy's source '%s' must be text", kind->key);
    if (kind->add_file)
        return add_file(builder, string, kind->add_file, error);
    return kind->add_text(builder, (struct text){string, json_string_length(value)}, error) ||
           error_prefix(error, "--%s", kind->key);
}

/* Counts the keys that it knows in *known. */
static bool add_run_sources(struct policy_builder *builder, const json_t *sources, size_t *known,
                            struct error *error)
{
    for (enum run_key key = 0; key < RUN_KEY_COUNT; key++) {
        const json_t *values = json_object_get(sources, run_key_names[key]);
        *known += values != NULL;
        for (size_t i = 0; value_at(values, i); i++)
            if (!builder_run_value(builder, key, text_of(json_string_value(value_at(values, i))),
                                   error))
                return false;
    }
    return true;
}

static bool add_sources(struct policy_builder *builder, const json_t *sources, struct error *error)
{
    const json_t *audit = json_object_get(sources, "audit");
    const json_t *inspect = json_object_get(sources, "inspect");
    const json_t *ask = json_object_get(sources, "ask");
    size_t known = (size_t)json_is_boolean(audit) + json_is_boolean(ask) + json_is_boolean(inspect);
    for (size_t i = 0; i < ARRAY_LENGTH(source_kinds); i++) {
        const json_t *values = json_object_get(sources, source_kinds[i].key);
        known += values != NULL;
        for (size_t j = 0; value_at(values, j); j++) {
            if (!add_source(builder, &source_kinds[i], value_at(values, j), error))
                return false;
        }
    }
    if (!add_run_sources(builder, sources, &known, error))
        return false;
    if (json_is_true(audit))
        builder_set_mode(builder, MODE_AUDIT);
    if (json_is_true(ask) && json_is_true(audit))
        return error_set(error,
                         "--audit and --learn let through what --ask would hold; choose one");
    if (json_is_true(ask))
        builder_set_mode(builder, MODE_ASK);
    if (json_is_true(inspect))
        builder_set_inspect(builder, true);
    return (json_is_object(sources) && known == json_object_size(sources)) ||
           error_set(error, "a policy's sources must be an object with the flags' names as keys");
}

const char *sources_next_file(const json_t *sources, size_t *position)
{
    size_t skip = (*position)++;
    for (size_t i = 0; i < ARRAY_LENGTH(source_kinds); i++) {
        const json_t *values = json_object_get(sources, source_kinds[i].key);
        for (size_t j = 0; source_kinds[i].add_file && value_at(values, j); j++) {
            if (skip-- == 0)
                return json_string_value(value_at(values, j));
        }
    }
    return NULL;
}

static struct policy_builder *start(struct error *error)
{
    struct policy_builder *builder = builder_new();
    if (!builder)
        error_memory(error);
    return builder;
}

struct policy *policy_from_sources(const json_t *sources, struct error *error)
{
    CLEANUP(builder_free) struct policy_builder *builder = start(error);
    return builder && add_sources(builder, sources, error) ? builder_finish(&builder, error) : NULL;
}

struct policy *policy_parse(struct text text, struct error *error)
{
    CLEANUP(builder_free) struct policy_builder *builder = start(error);
    if (!builder || !builder_yaml(builder, text, NULL, error))
        return NULL;
    if (!builder->has_optional_secrets)
        return builder_finish(&builder, error);
    error_set(error, OPTIONAL_SECRETS_REFUSAL);
    return NULL;
}

struct policy *policy_from_preset(struct text preset, struct error *error)
{
    CLEANUP(builder_free) struct policy_builder *builder = start(error);
    return builder && builder_preset(builder, preset, error) ? builder_finish(&builder, error)
                                                             : NULL;
}

struct policy *policy_from_rules(const char *const *rules, size_t count, struct error *error)
{
    CLEANUP(builder_free) struct policy_builder *builder = start(error);
    for (size_t i = 0; builder && i < count; i++) {
        if (!builder_allow(builder, text_of(rules[i]), error))
            return NULL;
    }
    return builder ? builder_finish(&builder, error) : NULL;
}
