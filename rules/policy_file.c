/* The keys of a policy file. packaging/policy.schema.json describes the same to editors. */
#include "rules/builder.h"
#include "rules/charset.h"
#include "rules/yaml_reader.h"

enum key {
    KEY_VERSION,
    KEY_MODE,
    KEY_INSPECT,
    KEY_LOCKED,
    KEY_PRESETS,
    KEY_ALLOW,
    KEY_DENY,
    KEY_INTERNAL,
    KEY_SECRETS,
    KEY_LIMITS,
    KEY_CUT_ON,
    KEY_SCHEMA,
};

enum secret_key {
    KEY_TO,
    KEY_FROM,
    KEY_HEADER,
    KEY_EXCLUSIVE,
};

struct load {
    struct policy_builder *builder;
    enum rule_list list;         /* under allow or deny */
    struct text names;           /* under internal */
    struct secret_draft *secret; /* under secrets */
};

static struct policy_builder *builder_at(const struct yaml_reader *reader, struct load *load)
{
    load->builder->origin.line = (uint32_t)reader->line;
    return load->builder;
}

static bool read_rule(struct yaml_reader *reader, struct text item, void *context)
{
    struct load *load = context;
    return (load->list == LIST_DENY ? builder_deny : builder_allow)(builder_at(reader, load), item,
                                                                    reader->error);
}

static bool read_preset(struct yaml_reader *reader, struct text item, void *context)
{
    return builder_preset(builder_at(reader, context), item, reader->error);
}

static bool read_range(struct yaml_reader *reader, struct text item, void *context)
{
    struct load *load = context;
    return builder_add(builder_at(reader, load), &load->builder->lists[LIST_INTERNAL], load->names,
                       &item, reader->error);
}

static bool read_internal(struct yaml_reader *reader, struct text names, void *context)
{
    struct load *load = context;
    size_t before = load->builder->rule_count;
    load->names = names;
    if (!yaml_read_list(reader, read_range, load))
        return false;
    return load->builder->rule_count > before ||
           error_set(reader->error, "this name has no range; give one, as in [10.1.0.0/16]");
}

static bool read_setting(struct yaml_reader *reader, struct settings *settings,
                         enum setting setting)
{
    struct text value;
    return yaml_read_value(reader, &value) &&
           settings_parse(settings, setting, value, reader->error);
}

static bool read_limit(struct yaml_reader *reader, size_t key, void *settings)
{
    return read_setting(reader, settings, (enum setting)(SETTING_CONNECTIONS + key));
}

static bool read_cut_on(struct yaml_reader *reader, struct text item, void *settings)
{
    return settings_parse_cut_on(settings, item, reader->error);
}

static bool read_secret_to(struct yaml_reader *reader, struct text item, void *context)
{
    struct load *load = context;
    return builder_secret_to(builder_at(reader, load), load->secret, item, reader->error);
}

static bool read_secret_header(struct yaml_reader *reader, struct text item, void *context)
{
    struct load *load = context;
    return builder_secret_header(load->builder, load->secret, item, reader->error);
}

static bool read_secret_field(struct yaml_reader *reader, size_t key, void *context)
{
    struct load *load = context;
    if (key == KEY_TO || key == KEY_HEADER)
        return yaml_read_list(reader, key == KEY_TO ? read_secret_to : read_secret_header, load);
    struct text value;
    if (!yaml_read_value(reader, &value))
        return false;
    if (key == KEY_FROM)
        return builder_secret_from(load->builder, load->secret, value, reader->error);
    return truth_parse(value, &load->secret->exclusive) ||
           error_set(reader->error, "exclusive is neither true nor false; write one of them");
}

static bool read_secret(struct yaml_reader *reader, struct text name, void *context)
{
    static const char *const keys[] = {"to", "from", "header", "exclusive"};
    static const struct yaml_fields fields = {keys, ARRAY_LENGTH(keys), read_secret_field};
    struct load *load = context;
    size_t line = reader->line, column = reader->column;
    load->secret = builder_secret_named(load->builder, name, reader->error);
    if (!load->secret || !yaml_read_fields(reader, &fields, load))
        return false;
    reader->line = line;
    reader->column = column;
    return buffer_length(&load->secret->to) > 0 ||
           error_set(reader->error, "the secret %.*s goes nowhere; add 'to: [HOST]'",
                     TEXT_ARGUMENTS(name));
}

static bool read_version(struct yaml_reader *reader)
{
    struct text value;
    if (!yaml_read_value(reader, &value))
        return false;
    return text_equal(text_trim(value), TEXT("1")) ||
           error_set(reader->error, "only version 1 is known; write that, or upgrade Postern");
}

static bool read_field(struct yaml_reader *reader, size_t key, void *context)
{
    static const struct yaml_fields limits = {setting_keys + SETTING_CONNECTIONS,
                                              SETTING_COUNT - SETTING_CONNECTIONS, read_limit};
    struct load *load = context;
    struct settings *settings = &load->builder->settings;
    struct text ignored;
    switch ((enum key)key) {
    case KEY_VERSION:
        return read_version(reader);
    case KEY_MODE:
        return read_setting(reader, settings, SETTING_MODE);
    case KEY_INSPECT:
        return read_setting(reader, settings, SETTING_INSPECT);
    case KEY_LOCKED:
        return read_setting(reader, settings, SETTING_LOCKED);
    case KEY_PRESETS:
        return yaml_read_list(reader, read_preset, load);
    case KEY_ALLOW:
    case KEY_DENY:
        load->list = key == KEY_DENY ? LIST_DENY : LIST_ALLOW;
        return yaml_read_list(reader, read_rule, load);
    case KEY_INTERNAL:
        return yaml_read_entries(reader, read_internal, load);
    case KEY_SECRETS:
        return yaml_read_entries(reader, read_secret, load);
    case KEY_LIMITS:
        return yaml_read_fields(reader, &limits, settings);
    case KEY_CUT_ON:
        return yaml_read_list(reader, read_cut_on, settings);
    case KEY_SCHEMA: /* tells an editor where the schema is */
        break;
    }
    return yaml_read_value(reader, &ignored);
}

bool builder_yaml(struct policy_builder *builder, struct text content, const char *path,
                  struct error *error)
{
    static const char *const keys[] = {
        "version", "mode",     "inspect", "locked", "presets", "allow",
        "deny",    "internal", "secrets", "limits", "cut_on",  "$schema",
    };
    static const struct yaml_fields fields = {keys, ARRAY_LENGTH(keys), read_field};
    CLEANUP(buffer_free) struct buffer text = BUFFER(POLICY_TEXT_MAX);
    const char *name = path ? path : "policy";
    if (!charset_to_utf8(content, &text, error) ||
        !builder_set_origin(builder, text_of(path), false, error))
        return error_prefix(error, "%s", name);
    struct load load = {.builder = builder};
    bool read = yaml_read_document(buffer_text(&text), name, &fields, &load, error);
    builder->origin = (struct origin){0};
    return read;
}
