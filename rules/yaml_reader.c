#include "rules/yaml_reader.h"

#include "base/hashmap.h"
#include "rules/charset.h"

#include <stdlib.h>

#define KEY_QUOTED_MAX 80

static void set_position(struct yaml_reader *reader, yaml_mark_t mark)
{
    reader->line = mark.line + 1;
    reader->column = mark.column + 1;
}

static struct text line_numbered(struct text content, size_t number)
{
    struct text line = {0};
    while (number-- > 0)
        line = line_take(&content);
    return line;
}

/* libyaml gives a bad byte only as an offset. */
static bool refuse_byte(struct yaml_reader *reader)
{
    struct text before = text_head(reader->content, reader->parser.problem_offset + 1);
    for (reader->line = 0; before.length > 0; reader->line++)
        reader->column = line_take(&before).length;
    return error_set(reader->error, "%s; save the file as plain UTF-8 text",
                     reader->parser.problem);
}

static bool refuse_star(struct yaml_reader *reader)
{
    return error_set(reader->error, "YAML reads an unquoted * as an alias; put quotes around the "
                                    "rule, as in \"*.example.com\"");
}

/* Recognises what text pasted from a web page or from code often holds. NULL if there is none. */
static const char *pasting_fault(struct text line)
{
    if (text_find_text(line, TEXT("\xc2\xa0")) < line.length)
        return "this line holds a no-break space; use plain spaces";
    if (text_starts(text_trim(line), TEXT("//")))
        return "// starts no comment here; use #";
    if (text_starts(line, TEXT("```")))
        return "this is a Markdown fence; remove it and the closing one";
    return NULL;
}

static bool refuse_keyless(struct yaml_reader *reader)
{
    const char *fault = pasting_fault(line_numbered(reader->content, reader->line));
    return error_set(reader->error, "%s",
                     fault ? fault
                           : "a policy starts with a key, such as 'allow:'; for a plain list of "
                             "rules, use --allow-file");
}

/* Recognises the common mistakes from the line at which libyaml stopped. */
static bool refuse_syntax(struct yaml_reader *reader)
{
    const yaml_parser_t *parser = &reader->parser;
    if (parser->error == YAML_MEMORY_ERROR)
        return error_memory(reader->error);
    if (parser->error == YAML_READER_ERROR)
        return refuse_byte(reader);
    if (text_ends(text_of(parser->context), TEXT("alias"))) {
        set_position(reader, parser->context_mark);
        return refuse_star(reader);
    }
    set_position(reader, parser->problem_mark);
    struct text line = line_numbered(reader->content, reader->line);
    if (text_has(line, '\t')) {
        reader->column = text_find(line, '\t') + 1;
        return error_set(reader->error, "YAML does not take a tab here; use spaces");
    }
    if (pasting_fault(line))
        return error_set(reader->error, "%s", pasting_fault(line));
    error_set(reader->error, "not valid YAML: %s", parser->problem);
    if (parser->context && parser->context_mark.line != parser->problem_mark.line)
        error_set(reader->error, "%s, %s that starts on line %zu", reader->error->message,
                  parser->context, parser->context_mark.line + 1);
    return error_remedy(reader->error, "check the indentation, and put quotes around a rule that "
                                       "starts with punctuation");
}

static bool is_decorated(const yaml_event_t *event)
{
    if (event->type == YAML_SCALAR_EVENT)
        return event->data.scalar.anchor || event->data.scalar.tag;
    if (event->type == YAML_SEQUENCE_START_EVENT)
        return event->data.sequence_start.anchor || event->data.sequence_start.tag;
    return event->type == YAML_MAPPING_START_EVENT &&
           (event->data.mapping_start.anchor || event->data.mapping_start.tag);
}

static bool advance(struct yaml_reader *reader)
{
    yaml_event_delete(&reader->event);
    if (!yaml_parser_parse(&reader->parser, &reader->event))
        return refuse_syntax(reader);
    set_position(reader, reader->event.start_mark);
    if (reader->event.type == YAML_ALIAS_EVENT)
        return refuse_star(reader);
    return !is_decorated(&reader->event) ||
           error_set(reader->error, "YAML's anchors (&) and tags (!) are not read; write the "
                                    "value out, and put what is refused under deny");
}

static struct text scalar_text(const struct yaml_reader *reader)
{
    return (struct text){(const char *)reader->event.data.scalar.value,
                         reader->event.data.scalar.length};
}

static bool is_nothing(const struct yaml_reader *reader)
{
    if (reader->event.type != YAML_SCALAR_EVENT ||
        reader->event.data.scalar.style != YAML_PLAIN_SCALAR_STYLE)
        return false;
    struct text text = scalar_text(reader);
    return text.length == 0 || text_equal(text, TEXT("~")) || text_equal_nocase(text, TEXT("null"));
}

bool yaml_read_value(struct yaml_reader *reader, struct text *value)
{
    *value = (struct text){0};
    if (reader->event.type == YAML_SEQUENCE_START_EVENT)
        return error_set(reader->error, "one value belongs here, not a list; put quotes around a "
                                        "rule that starts with [");
    if (reader->event.type != YAML_SCALAR_EVENT)
        return error_set(reader->error, "one value belongs here, not 'key: value'; remove the "
                                        "space after the colon, or put quotes around it all");
    *value = scalar_text(reader);
    return true;
}

static bool read_item(struct yaml_reader *reader, yaml_item_reader *read, void *context)
{
    struct text item;
    return is_nothing(reader) || (yaml_read_value(reader, &item) && read(reader, item, context));
}

bool yaml_read_list(struct yaml_reader *reader, yaml_item_reader *read, void *context)
{
    if (reader->event.type != YAML_SEQUENCE_START_EVENT)
        return read_item(reader, read, context);
    while (advance(reader)) {
        if (reader->event.type == YAML_SEQUENCE_END_EVENT)
            return true;
        if (!read_item(reader, read, context))
            return false;
    }
    return false;
}

static bool refuse_repeat(struct yaml_reader *reader, struct text key)
{
    return error_set(reader->error, "the key '%.*s' is repeated; join the two into one",
                     TEXT_ARGUMENTS(text_head(key, KEY_QUOTED_MAX)));
}

/* Moves to the next key. At the end of the mapping it fails with *ended set. */
static bool next_key(struct yaml_reader *reader, struct text *key, bool *ended)
{
    if (!advance(reader))
        return false;
    *ended = reader->event.type == YAML_MAPPING_END_EVENT;
    return !*ended && yaml_read_value(reader, key);
}

static bool expect_mapping(struct yaml_reader *reader, const char *example)
{
    return reader->event.type == YAML_MAPPING_START_EVENT ||
           error_set(reader->error,
                     "keys belong here; write '%s: ...', with a space after the "
                     "colon",
                     example);
}

/* Keeps a copy of the key in `seen`, and points *key at that. */
static bool remember_key(struct yaml_reader *reader, struct hashmap *seen, struct text *key)
{
    if (hashmap_get(seen, *key))
        return refuse_repeat(reader, *key);
    if (text_has(*key, '\0'))
        return error_set(reader->error, "the key holds a NUL; remove it");
    char *copy = text_copy(*key);
    if (!copy || !hashmap_put(seen, text_of(copy), copy)) {
        free(copy);
        return error_memory(reader->error);
    }
    *key = text_of(copy);
    return true;
}

bool yaml_read_entries(struct yaml_reader *reader, yaml_entry_reader *read, void *context)
{
    if (is_nothing(reader))
        return true;
    if (!expect_mapping(reader, "NAME"))
        return false;
    struct hashmap seen = {0};
    bool ended = false;
    for (struct text key; next_key(reader, &key, &ended);) {
        if (!remember_key(reader, &seen, &key) || !advance(reader) || !read(reader, key, context))
            break;
    }
    hashmap_free(&seen, free);
    return ended;
}

static bool refuse_key(struct yaml_reader *reader, const struct yaml_fields *fields,
                       struct text key)
{
    if (text_equal_nocase(key, TEXT("apiVersion")) || text_equal_nocase(key, TEXT("kind")))
        return error_set(
            reader->error,
            "this is a Kubernetes manifest, which Postern does not read; for a ConfigMap, use the "
            "file under its 'data'; for a network policy, list its destinations under 'allow'");
    error_set(reader->error, "the key '%.*s' is unknown",
              TEXT_ARGUMENTS(text_head(key, KEY_QUOTED_MAX)));
    const char *nearest = text_nearest(key, fields->keys, fields->count);
    if (nearest)
        return error_remedy(reader->error, "did you mean '%s'?", nearest);
    error_remedy(reader->error, "the keys here are %s", fields->keys[0]);
    for (size_t i = 1; i < fields->count; i++)
        error_set(reader->error, "%s, %s", reader->error->message, fields->keys[i]);
    return false;
}

bool yaml_read_fields(struct yaml_reader *reader, const struct yaml_fields *fields, void *context)
{
    if (is_nothing(reader))
        return true;
    if (!expect_mapping(reader, fields->keys[0]))
        return false;
    uint32_t seen = 0;
    bool ended = false;
    for (struct text key; next_key(reader, &key, &ended);) {
        size_t index = 0;
        while (index < fields->count && !text_equal_nocase(key, text_of(fields->keys[index])))
            index++;
        if (index == fields->count)
            return refuse_key(reader, fields, key);
        if (seen >> index & 1)
            return refuse_repeat(reader, key);
        seen |= 1U << index;
        if (!advance(reader) || !fields->read(reader, index, context))
            return false;
    }
    return ended;
}

static bool read_stream(struct yaml_reader *reader, const struct yaml_fields *fields, void *context)
{
    bool has_read = false;
    while (advance(reader)) {
        yaml_event_type_t type = reader->event.type;
        if (type == YAML_STREAM_END_EVENT)
            return true;
        if (type == YAML_STREAM_START_EVENT || type == YAML_DOCUMENT_START_EVENT ||
            type == YAML_DOCUMENT_END_EVENT || is_nothing(reader))
            continue;
        if (has_read)
            return error_set(reader->error, "a second document starts here; remove the ---");
        if (type != YAML_MAPPING_START_EVENT)
            return refuse_keyless(reader);
        if (!yaml_read_fields(reader, fields, context))
            return false;
        has_read = true;
    }
    return false;
}

bool yaml_read_document(struct text content, const char *name, const struct yaml_fields *fields,
                        void *context, struct error *error)
{
    struct yaml_reader reader = {.content = content, .error = error, .line = 1, .column = 1};
    if (content.length == 0)
        return true;
    if (!yaml_parser_initialize(&reader.parser))
        return error_memory(error);
    yaml_parser_set_encoding(&reader.parser, YAML_UTF8_ENCODING);
    yaml_parser_set_input_string(&reader.parser, (const uint8_t *)content.data, content.length);
    bool read = read_stream(&reader, fields, context);
    yaml_event_delete(&reader.event);
    yaml_parser_delete(&reader.parser);
    return read || error_prefix(error, "%s:%zu:%zu", name, reader.line, reader.column);
}
