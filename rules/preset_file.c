#include "rules/preset_file.h"

#include "rules/yaml_reader.h"

#include <stdio.h>
#include <string.h>

static const struct {
    const char *name, *text;
} built_in[] = {
#include "presets.inc"
};

struct field {
    char *text;
    size_t size;
};

#define FIELD(array) ((struct field){array, sizeof(array)})

static bool read_line(struct yaml_reader *reader, struct text item, void *context)
{
    const struct field *field = context;
    size_t used = strlen(field->text);
    int length = snprintf(field->text + used, field->size - used, "%s%.*s", used ? "\n" : "",
                          TEXT_ARGUMENTS(item));
    return (size_t)length < field->size - used || error_set(reader->error, "this is too long");
}

static bool read_field(struct yaml_reader *reader, size_t key, void *fields)
{
    return yaml_read_list(reader, read_line, (struct field *)fields + key);
}

static bool preset_file_read(size_t index, struct preset_file *file, struct error *error)
{
    static const char *const keys[] = {
        "description", "narrowing",   "names",          "public_url",   "url_command",
        "url_prefix",  "url_endings", "url_separators", "url_keywords", "allow",
        "narrowed",    "mirror",      "narrowed_mirror"};
    static const struct yaml_fields shape = {keys, ARRAY_LENGTH(keys), read_field};
    struct preset_summary *summary = &file->summary;
    struct field fields[ARRAY_LENGTH(keys)] = {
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

bool preset_file_named(struct text name, struct preset_file *file, struct error *error)
{
    const char *names[ARRAY_LENGTH(built_in)];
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
