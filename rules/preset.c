/* Reading the files in rules/presets/, and turning NAME[:NARROWING][@URL] into their rules. */
#include "rules/preset.h"

#include "rules/agent.h"
#include "rules/builder.h"
#include "rules/suggest.h"
#include "rules/yaml_reader.h"

#include <stdio.h>

#define PACKAGE_NAME_MAX 214

#define PRESET_LIST_SIZE 2048

/* docs/presets.md describes the keys. Lists hold one item a line. */
struct preset_file {
    struct preset_summary summary;
    char names[16];      /* how to read what narrows it */
    char public_url[64]; /* the URL that stands for the service itself, and not a mirror */
    char url_prefix[16], url_endings[64];     /* dropped from a URL */
    char url_separators[4], url_keywords[32]; /* of a list of URLs; its items that are no URL */
    char templates[2][2][PRESET_LIST_SIZE];   /* by whether it has a mirror, and is narrowed */
};

static const struct {
    const char *name, *text;
} built_in[] = {
#include "presets.inc"
};

struct preset_field {
    char *text;
    size_t size;
};

#define FIELD(array) ((struct preset_field){array, sizeof(array)})

static bool read_line(struct yaml_reader *reader, struct text item, void *context)
{
    const struct preset_field *field = context;
    size_t used = strlen(field->text);
    int length = snprintf(field->text + used, field->size - used, "%s%.*s", used ? "\n" : "",
                          TEXT_ARGUMENTS(item));
    return (size_t)length < field->size - used || error_set(reader->error, "this is too long");
}

static bool read_field(struct yaml_reader *reader, size_t key, void *fields)
{
    return yaml_read_list(reader, read_line, (struct preset_field *)fields + key);
}

static bool preset_file_read(size_t index, struct preset_file *file, struct error *error)
{
    static const char *const keys[] = {
        "description", "narrowing",   "names",          "public_url",   "url_command",
        "url_prefix",  "url_endings", "url_separators", "url_keywords", "allow",
        "narrowed",    "mirror",      "narrowed_mirror"};
    static const struct yaml_fields shape = {keys, ARRAY_LENGTH(keys), read_field};
    struct preset_summary *summary = &file->summary;
    struct preset_field fields[ARRAY_LENGTH(keys)] = {
        FIELD(summary->description),  FIELD(summary->narrowing),    FIELD(file->names),
        FIELD(file->public_url),      FIELD(summary->url_command),  FIELD(file->url_prefix),
        FIELD(file->url_endings),     FIELD(file->url_separators),  FIELD(file->url_keywords),
        FIELD(file->templates[0][0]), FIELD(file->templates[0][1]), FIELD(file->templates[1][0]),
        FIELD(file->templates[1][1]),
    };
    *file = (struct preset_file){.summary.name = built_in[index].name};
    if (!yaml_read_document(text_of(built_in[index].text), summary->name, &shape, fields, error))
        return false;
    summary->takes_url = file->templates[1][0][0] != '\0';
    summary->has_inference = strcmp(summary->narrowing, "inference") == 0;
    summary->needs_url = file->templates[0][0][0] == '\0';
    return true;
}

size_t preset_count(void)
{
    return ARRAY_LENGTH(built_in);
}

bool preset_describe(size_t index, struct preset_summary *summary, struct error *error)
{
    struct preset_file file;
    INVARIANT(index < preset_count());
    if (!preset_file_read(index, &file, error))
        return false;
    *summary = file.summary;
    return true;
}

/* The name may be in any case. The error suggests the nearest name. */
static bool preset_file_named(struct text name, struct preset_file *file, struct error *error)
{
    const char *names[ARRAY_LENGTH(built_in)];
    const struct agent_profile *profile = agent_profile_named(name);
    if (profile)
        return error_set(error, "%s is an agent's profile; write --agent %s, or 'agent: %s'",
                         profile->name, profile->name, profile->name);
    for (size_t i = 0; i < ARRAY_LENGTH(built_in); i++) {
        names[i] = built_in[i].name;
        if (text_equal_nocase(name, text_of(names[i])))
            return preset_file_read(i, file, error);
    }
    error_set(error, "there is no preset '%.*s'", TEXT_ARGUMENTS(text_head(name, 80)));
    const char *nearest = text_nearest(name, names, ARRAY_LENGTH(names));
    if (nearest)
        return error_remedy(error, "did you mean '%s'?", nearest);
    return error_remedy(error, "postern presets lists them");
}

/* What a template's {url}, {name} and {escaped} stand for. */
struct preset_values {
    struct text url, name;
};

static bool is_part(struct text part)
{
    for (size_t i = 0; i < part.length; i++) {
        char byte = part.data[i];
        if (!ascii_is_letter(byte) && !ascii_is_digit(byte) && !text_has(TEXT("-_.*"), byte))
            return false;
    }
    return part.length > 0 && text_find_text(part, TEXT("**")) == part.length &&
           !text_ends(part, TEXT("."));
}

static bool is_two_parts(struct text name)
{
    struct text first = text_split(&name, '/');
    return is_part(first) && is_part(name);
}

/* An index knows a package by its name in lower case, with runs of - _ . as one - (PEP 503). */
static void add_python_name(struct text name, struct buffer *out)
{
    for (size_t i = 0; i < name.length; i++) {
        if (!text_has(TEXT("-_."), name.data[i]))
            buffer_add_byte(out, (uint8_t)ascii_lower(name.data[i]));
        else if (!text_ends(buffer_text(out), TEXT("-")))
            buffer_add_byte(out, '-');
    }
}

static bool name_spell(const struct preset_file *file, struct text name, struct buffer *out)
{
    if (strcmp(file->names, "python") == 0) {
        add_python_name(name, out);
        return is_part(name);
    }
    if (strcmp(file->names, "keyword") == 0) {
        buffer_add(out, name);
        return text_equal_nocase(name, text_of(file->summary.narrowing));
    }
    if (strcmp(file->names, "repository") == 0) {
        name.length -= text_ends(name, TEXT(".git")) ? strlen(".git") : 0;
        buffer_add(out, name);
        return is_two_parts(name);
    }
    buffer_add(out, name);
    return text_starts(name, TEXT("@")) ? is_two_parts(text_skip(name, 1)) : is_part(name);
}

static bool url_spell(const struct preset_file *file, struct text typed, struct buffer *out,
                      struct error *error)
{
    struct url url;
    if (text_starts(typed, text_of(file->url_prefix)))
        typed = text_skip(typed, strlen(file->url_prefix));
    if (!url_parse(typed, &url, error))
        return error_prefix(error, "the URL of the preset %s", file->summary.name);
    if (!url.has_scheme || url.websocket || url.to.protocol == PROTOCOL_TCP)
        return error_set(error, "a mirror's URL must follow the @; start it with https:// or "
                                "http://, and name no package version");
    if (url.has_credentials)
        return error_set(error, "a mirror's URL cannot hold a user name or password; remove them");
    while (text_ends(url.path, TEXT("/")))
        url.path.length--;
    for (struct text endings = text_of(file->url_endings); endings.length > 0;) {
        struct text ending = text_split(&endings, '\n');
        url.path.length -= text_ends(url.path, ending) ? ending.length : 0;
    }
    buffer_format(out, "%s://", protocol_scheme(url.to.protocol));
    host_add(out, &url.to.host);
    buffer_format(out, ":%u", url.to.port);
    suggest_path_segment(url.path, out);
    return !out->failed || error_set(error, "the mirror's URL is too long; shorten it");
}

static void fill(struct text template, struct preset_values values, struct buffer *out)
{
    while (template.length > 0) {
        buffer_add(out, text_split(&template, '{'));
        struct text hole = text_split(&template, '}');
        struct text rest = values.name;
        if (text_equal(hole, TEXT("url"))) {
            buffer_add(out, values.url);
        } else if (text_equal(hole, TEXT("escaped")) && text_has(rest, '/')) {
            buffer_add(out, text_split(&rest, '/'));
            buffer_add(out, TEXT("%2F"));
            buffer_add(out, rest);
        } else if (hole.length > 0) {
            buffer_add(out, values.name);
        }
    }
}

static bool add_filled(struct policy_builder *builder, const struct preset_file *file,
                       struct preset_values values, struct error *error)
{
    struct text templates = text_of(file->templates[values.url.length > 0][values.name.length > 0]);
    while (templates.length > 0) {
        CLEANUP(buffer_free) struct buffer rule = BUFFER(2 * RULE_LENGTH_MAX);
        fill(text_split(&templates, '\n'), values, &rule);
        if (rule.failed)
            return error_memory(error);
        struct text text = buffer_text(&rule);
        if (text_starts(text, TEXT("deny "))
                ? !builder_deny(builder, text_skip(text, strlen("deny ")), error)
                : !builder_allow(builder, text, error))
            return false;
    }
    return true;
}

static bool add_narrowed(struct policy_builder *builder, const struct preset_file *file,
                         struct text url, struct text names, struct error *error)
{
    const struct preset_summary *summary = &file->summary;
    if (!summary->narrowing[0])
        return error_set(error,
                         "the preset %s cannot be narrowed; remove the colon and what "
                         "follows it",
                         summary->name);
    do {
        CLEANUP(buffer_free) struct buffer name = BUFFER(PACKAGE_NAME_MAX);
        struct text typed = text_trim(text_split(&names, ','));
        if (!name_spell(file, typed, &name) || name.failed)
            return error_set(error, "'%.*s' cannot narrow the preset; write %s:%s%s",
                             TEXT_ARGUMENTS(text_head(typed, 80)), summary->name,
                             summary->narrowing, summary->has_inference ? "" : ", with no version");
        if (!add_filled(builder, file, (struct preset_values){url, buffer_text(&name)}, error))
            return false;
    } while (names.length > 0);
    return true;
}

static bool has_line(const char *lines, struct text wanted)
{
    for (struct text rest = text_of(lines); rest.length > 0;) {
        if (text_equal(text_split(&rest, '\n'), wanted))
            return true;
    }
    return false;
}

/* `names` has no data unless the preset is narrowed. An empty `url` is the public service. */
static bool add_form(struct policy_builder *builder, const struct preset_file *file,
                     struct text url, struct text names, struct error *error)
{
    return names.data ? add_narrowed(builder, file, url, names, error)
                      : add_filled(builder, file, (struct preset_values){.url = url}, error);
}

/* A client that has no mirror prints the public URL, which needs the service's other hosts too. */
static bool add_url(struct policy_builder *builder, const struct preset_file *file,
                    struct text typed, struct text names, struct error *error)
{
    CLEANUP(buffer_free) struct buffer url = BUFFER(RULE_LENGTH_MAX);
    CLEANUP(buffer_free) struct buffer public_url = BUFFER(RULE_LENGTH_MAX);
    if (!url_spell(file, typed, &url, error) ||
        (file->public_url[0] && !url_spell(file, text_of(file->public_url), &public_url, error)))
        return false;
    bool is_public = text_equal(buffer_text(&url), buffer_text(&public_url));
    return add_form(builder, file, is_public ? TEXT("") : buffer_text(&url), names, error);
}

static bool add_urls(struct policy_builder *builder, const struct preset_file *file,
                     struct text urls, struct text names, struct error *error)
{
    bool any = false;
    do {
        size_t end = urls.length;
        for (const char *separator = file->url_separators; *separator; separator++)
            end = size_min(end, text_find(urls, *separator));
        struct text item = text_trim(text_head(urls, end));
        urls = text_skip(urls, end + 1);
        if (item.length == 0 || has_line(file->url_keywords, item))
            continue;
        if (!add_url(builder, file, item, names, error))
            return false;
        any = true;
    } while (urls.length > 0);
    return any || error_set(error, "the preset %s has no URL after its @; give a mirror's URL",
                            file->summary.name);
}

/* The @ of an npm scope follows a colon, a comma or a space; that of the URL does not. */
static size_t find_url_mark(struct text preset)
{
    for (size_t at = 1; at < preset.length; at++) {
        if (preset.data[at] == '@' && !text_has(TEXT(":, "), preset.data[at - 1]))
            return at;
    }
    return preset.length;
}

bool builder_preset(struct policy_builder *builder, struct text preset, struct error *error)
{
    preset = text_trim(preset);
    size_t mark = find_url_mark(preset);
    struct text names = text_head(preset, mark);
    bool has_url = mark < preset.length, is_narrowed = text_has(names, ':');
    struct preset_file file = {0};
    const struct preset_summary *summary = &file.summary;
    if (!preset_file_named(text_split(&names, ':'), &file, error))
        return false;
    if (has_url && summary->has_inference && !is_narrowed)
        return error_set(error, "the preset %s takes no URL by itself; write %s:inference@URL",
                         summary->name, summary->name);
    if (has_url && !summary->takes_url && !summary->has_inference)
        return error_set(error, "the preset %s takes no URL; allow the host with a rule instead",
                         summary->name);
    if (!has_url && summary->needs_url)
        return error_set(error,
                         "the preset %s needs its registry's URL; write %.*s@URL, with the "
                         "URL that this prints: %s",
                         summary->name, TEXT_ARGUMENTS(text_head(preset, 80)),
                         summary->url_command);
    if (!is_narrowed)
        names = (struct text){0};
    struct source_loc outer = builder->source;
    bool added = builder_set_source(builder, preset, true, error) &&
                 (has_url ? add_urls(builder, &file, text_skip(preset, mark + 1), names, error)
                          : add_form(builder, &file, TEXT(""), names, error));
    builder->source = outer;
    return added;
}
