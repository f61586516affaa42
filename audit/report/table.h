/* A titled table, which can be written as text, JSON or HTML. Its cells are members of its rows. */
#pragma once

#include "base/buffer.h"

#include <stdio.h>

#define TABLE_COLUMNS_MAX 8
#define TABLE_ROW_MAX (8 * 1024 * 1024)

enum column_type {
    COLUMN_TEXT, /* struct text */
    COLUMN_CODE, /* struct text: a destination, a rule or a flag */
    COLUMN_TIME, /* uint64_t, as are the rest */
    COLUMN_COUNT,
    COLUMN_BYTES,
    COLUMN_RATE, /* a count, shown per thousand runs */
};

struct table_column {
    const char *key; /* in JSON; NULL ends a list */
    const char *title;
    enum column_type type;
    size_t offset;
};

struct report_table {
    const char *key, *title;
    const struct table_column *columns;
    void **rows; /* owned; ends in NULL */
    uint64_t runs;
};

size_t table_length(const struct report_table *table);
bool column_is_number(const struct table_column *column);
/* Appends the cell for people, as printable ASCII. */
void table_cell(const struct report_table *table, size_t row, const struct table_column *column,
                struct buffer *out);
/* "12.5", or `none` if there were no runs. */
void rate_format(uint64_t count, uint64_t runs, const char *none, struct buffer *out);

/* Both fail for want of memory. The first shows `most` rows, and nothing of an empty section. */
MUST_USE bool table_print(const struct report_table *table, size_t most, FILE *out);
/* As a member of an object: "key": [{...}, ...] */
MUST_USE bool table_print_json(const struct report_table *table, FILE *out);
