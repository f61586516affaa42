/*
 * YAML read against a known shape, so that nesting is never deeper than the caller's own calls.
 * The reader is positioned at one value at a time; each function below reads that value whole.
 */
#pragma once

#include "base/error.h"
#include "base/text.h"

#include <yaml.h>

struct yaml_reader {
    yaml_parser_t parser;
    yaml_event_t event;
    struct text content;
    struct error *error;
    size_t line, column; /* from 1: where the value starts, or where the error is */
};

/* Called on a value. `key` is its index among the known keys. */
typedef bool yaml_field_reader(struct yaml_reader *reader, size_t key, void *context);
typedef bool yaml_entry_reader(struct yaml_reader *reader, struct text key, void *context);
typedef bool yaml_item_reader(struct yaml_reader *reader, struct text item, void *context);

struct yaml_fields {
    const char *const *keys; /* at most 32 */
    size_t count;
    yaml_field_reader *read;
};

/* Reads one UTF-8 document that is a mapping, or empty. Errors start "name:line:column". */
MUST_USE bool yaml_read_document(struct text content, const char *name,
                                 const struct yaml_fields *fields, void *context,
                                 struct error *error);
/* A mapping with known keys, in any case. An unknown or repeated key is an error. */
MUST_USE bool yaml_read_fields(struct yaml_reader *reader, const struct yaml_fields *fields,
                               void *context);
/* A mapping with keys of the user's choosing. A repeated key is an error. */
MUST_USE bool yaml_read_entries(struct yaml_reader *reader, yaml_entry_reader *read, void *context);
/* A list of single values, one such value, or nothing. */
MUST_USE bool yaml_read_list(struct yaml_reader *reader, yaml_item_reader *read, void *context);
/* The text lasts until the reader moves on. */
MUST_USE bool yaml_read_value(struct yaml_reader *reader, struct text *value);
