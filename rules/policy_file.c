/* The keys of a policy file. packaging/policy.schema.json describes the same to editors. */
#include "rules/builder.h"
#include "rules/charset.h"
#include "rules/yaml_reader.h"

enum policy_key {
    KEY_VERSION,
    KEY_MODE,
    KEY_INSPECT,
    KEY_LOCKED,
    KEY_PRESETS,
    KEY_ALLOW,
    KEY_DENY,
    KEY_ASK,
    KEY_INTERNAL,
    KEY_SECRETS,
    KEY_LIMITS,
    KEY_CUT_ON,
    KEY_FILES,
    KEY_RUN,
    KEY_AGENT,
    KEY_LOGIN,
    KEY_QUIET,
    KEY_SCHEMA,
};

enum secret_key {
    KEY_TO,
    KEY_FROM,
    KEY_HEADER,
    KEY_OPTIONAL,
    KEY_EXCLUSIVE,
    KEY_PLACEHOLDER,
    KEY_QUERY,
    KEY_SCRUB,
};

struct policy_file {
    struct policy_builder *builder;
    enum rule_list list;         /* under allow, deny or ask */
    struct text names;           /* under internal */
    struct secret_draft *secret; /* under secrets */
    enum run_key run_key;        /* under files or run */
};

static struct policy_builder *builder_at(const struct yaml_reader *reader, struct policy_file *file)
{
    file->builder->source.line = (uint32_t)reader->line;
    return file->builder;
}

static bool read_rule(struct yaml_reader *reader, struct text item, void *context)
{
    struct policy_file *file = context;
    if (file->list == LIST_ASK)
        return builder_ask(builder_at(reader, file), item, reader->error);
    return (file->list == LIST_DENY ? builder_deny : builder_allow)(builder_at(reader, file), item,
                                                                    reader->error);
}

static bool read_preset(struct yaml_reader *reader, struct text item, void *context)
{
    return builder_preset(builder_at(reader, context), item, reader->error);
}

static bool read_range(struct yaml_reader *reader, struct text item, void *context)
{
    struct policy_file *file = context;
    return builder_add(builder_at(reader, file), &file->builder->lists[LIST_INTERNAL], file->names,
                       &item, reader->error);
}

static bool read_internal(struct yaml_reader *reader, struct text names, void *context)
{
    struct policy_file *file = context;
    size_t before = file->builder->rule_count;
    file->names = names;
    if (!yaml_read_list(reader, read_range, file))
        return false;
    return file->builder->rule_count > before ||
           error_set(reader->error, "this name has no range; give one, as in [10.1.0.0/16]");
}

static bool read_option(struct yaml_reader *reader, struct policy_options *options,
                        enum policy_option option)
{
    struct text value;
    return yaml_read_value(reader, &value) && options_parse(options, option, value, reader->error);
}

static bool read_limit(struct yaml_reader *reader, size_t key, void *options)
{
    return read_option(reader, options, (enum policy_option)(OPTION_CONNECTIONS + key));
}

static bool read_cut_on(struct yaml_reader *reader, struct text item, void *options)
{
    return options_parse_cut_on(options, item, reader->error);
}

static bool read_secret_to(struct yaml_reader *reader, struct text item, void *context)
{
    struct policy_file *file = context;
    return builder_secret_to(builder_at(reader, file), file->secret, item, reader->error);
}

static bool read_secret_header(struct yaml_reader *reader, struct text item, void *context)
{
    struct policy_file *file = context;
    return builder_secret_header(file->builder, file->secret, item, reader->error);
}

static bool read_secret_field(struct yaml_reader *reader, size_t key, void *context)
{
    struct policy_file *file = context;
    if (key == KEY_TO || key == KEY_HEADER)
        return yaml_read_list(reader, key == KEY_TO ? read_secret_to : read_secret_header, file);
    struct text value;
    if (!yaml_read_value(reader, &value))
        return false;
    if (key == KEY_OPTIONAL) {
        if (!options_parse_bool(value, &file->secret->optional))
            return error_set(reader->error,
                             "optional is neither true nor false; write one of them");
        file->builder->has_optional_secrets |= file->secret->optional;
        return true;
    }
    if (key == KEY_PLACEHOLDER)
        return builder_secret_placeholder(file->builder, file->secret, value, reader->error);
    if (key == KEY_QUERY)
        return builder_secret_query(file->builder, file->secret, value, reader->error);
    if (key == KEY_SCRUB) {
        bool scrub;
        if (!options_parse_bool(value, &scrub))
            return error_set(reader->error, "scrub is neither true nor false; write one of them");
        file->secret->skips_scrub = !scrub;
        return true;
    }
    if (key == KEY_FROM)
        return builder_secret_from(file->builder, file->secret, value, reader->error);
    file->secret->exclusive_is_set = true;
    return options_parse_bool(value, &file->secret->exclusive) ||
           error_set(reader->error, "exclusive is neither true nor false; write one of them");
}

static bool read_secret(struct yaml_reader *reader, struct text name, void *context)
{
    static const char *const keys[] = {"to",        "from",        "header", "optional",
                                       "exclusive", "placeholder", "query",  "scrub"};
    static const struct yaml_fields fields = {keys, ARRAY_LENGTH(keys), read_secret_field};
    struct policy_file *file = context;
    size_t line = reader->line, column = reader->column;
    file->secret = builder_secret_named(file->builder, name, reader->error);
    if (!file->secret || !yaml_read_fields(reader, &fields, file))
        return false;
    reader->line = line;
    reader->column = column;
    return buffer_length(&file->secret->to) > 0 ||
           error_set(reader->error, "the secret %.*s goes nowhere; add 'to: [HOST]'",
                     TEXT_ARGUMENTS(name));
}

static bool read_login_rule(struct yaml_reader *reader, struct text item, void *context)
{
    struct policy_builder *builder = builder_at(reader, context);
    return builder_add(builder, &builder->login, item, NULL, reader->error);
}

static bool read_quiet_rule(struct yaml_reader *reader, struct text item, void *context)
{
    struct policy_builder *builder = builder_at(reader, context);
    return builder_add(builder, &builder->lists[LIST_QUIET], item, NULL, reader->error);
}

static bool read_run_value(struct yaml_reader *reader, struct text item, void *context)
{
    struct policy_file *file = context;
    return builder_run_value(file->builder, file->run_key, item, reader->error);
}

/* `key` is an enum run_key. */
static bool read_files_field(struct yaml_reader *reader, size_t key, void *context)
{
    struct policy_file *file = context;
    struct text value;
    file->run_key = (enum run_key)key;
    if (run_key_is_list(file->run_key))
        return yaml_read_list(reader, read_run_value, file);
    return yaml_read_value(reader, &value) && read_run_value(reader, value, file);
}

static bool read_run_field(struct yaml_reader *reader, size_t key, void *context)
{
    return read_files_field(reader, RUN_NAME + key, context);
}

static bool read_agent(struct yaml_reader *reader, struct policy_builder *builder)
{
    struct text name;
    return yaml_read_value(reader, &name) && builder_agent(builder, name, reader->error);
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
    static const struct yaml_fields limits = {option_keys + OPTION_CONNECTIONS,
                                              OPTION_COUNT - OPTION_CONNECTIONS, read_limit};
    static const struct yaml_fields files = {run_key_names, RUN_NAME, read_files_field};
    static const struct yaml_fields run = {run_key_names + RUN_NAME, RUN_KEY_COUNT - RUN_NAME,
                                           read_run_field};
    struct policy_file *file = context;
    struct policy_options *options = &file->builder->options;
    struct text ignored;
    switch ((enum policy_key)key) {
    case KEY_VERSION:
        return read_version(reader);
    case KEY_MODE:
        return read_option(reader, options, OPTION_MODE);
    case KEY_INSPECT:
        return read_option(reader, options, OPTION_INSPECT);
    case KEY_LOCKED:
        return read_option(reader, options, OPTION_LOCKED);
    case KEY_PRESETS:
        return yaml_read_list(reader, read_preset, file);
    case KEY_ALLOW:
    case KEY_DENY:
    case KEY_ASK:
        file->list = key == KEY_DENY ? LIST_DENY : key == KEY_ASK ? LIST_ASK : LIST_ALLOW;
        return yaml_read_list(reader, read_rule, file);
    case KEY_INTERNAL:
        return yaml_read_entries(reader, read_internal, file);
    case KEY_SECRETS:
        return yaml_read_entries(reader, read_secret, file);
    case KEY_LIMITS:
        return yaml_read_fields(reader, &limits, options);
    case KEY_CUT_ON:
        return yaml_read_list(reader, read_cut_on, options);
    case KEY_FILES:
        return yaml_read_fields(reader, &files, file);
    case KEY_RUN:
        return yaml_read_fields(reader, &run, file);
    case KEY_AGENT:
        return read_agent(reader, file->builder);
    case KEY_LOGIN:
        return yaml_read_list(reader, read_login_rule, file);
    case KEY_QUIET:
        return yaml_read_list(reader, read_quiet_rule, file);
    case KEY_SCHEMA: /* tells an editor where the schema is */
        break;
    }
    return yaml_read_value(reader, &ignored);
}

bool builder_yaml(struct policy_builder *builder, struct text content, const char *path,
                  struct error *error)
{
    static const char *const keys[] = {
        "version", "mode",   "inspect", "locked", "presets", "allow", "deny",  "ask",   "internal",
        "secrets", "limits", "cut_on",  "files",  "run",     "agent", "login", "quiet", "$schema",
    };
    static const struct yaml_fields fields = {keys, ARRAY_LENGTH(keys), read_field};
    CLEANUP(buffer_free) struct buffer text = BUFFER(POLICY_TEXT_MAX);
    const char *name = path ? path : "policy";
    if (!charset_to_utf8(content, &text, error) ||
        !builder_set_source(builder, text_of(path), false, error))
        return error_prefix(error, "%s", name);
    struct policy_file file = {.builder = builder};
    bool read = yaml_read_document(buffer_text(&text), name, &fields, &file, error);
    builder->source = (struct source_loc){0};
    return read;
}
