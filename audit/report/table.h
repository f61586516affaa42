/* A titled table, written as text, Markdown, JSON or HTML. A cell is a member of its row's struct.
 */
#pragma once

#include "base/buffer.h"

#include <stdio.h>

#define TABLE_COLUMNS_MAX 8
#define TABLE_ROW_MAX (128 * 1024 * 1024)
/* A rate per thousand runs would mislead a person below this many runs. */
#define RATE_RUNS_LEAST 100

enum column_type {
    COLUMN_TEXT, /* struct text */
    COLUMN_CODE, /* struct text: a destination, a rule or a flag */
    COLUMN_TIME, /* uint64_t, as are the rest */
    COLUMN_COUNT,
    COLUMN_BYTES,
    COLUMN_RATE, /* a count, shown per thousand runs */
};

/* Appends a cell as printable ASCII: a JSON value if `json`, else text for people. */
typedef void table_format_fn(const void *row, bool json, struct buffer *out);

struct table_column {
    const char *key; /* in JSON; NULL ends a list */
    const char *title;
    enum column_type type;
    bool is_optional; /* people see it only if the table says so */
    size_t offset;
    table_format_fn *format; /* if set, used in place of `offset` */
};

struct report_table {
    const char *key, *title;
    const struct table_column *columns;
    void **rows; /* owned; ends in NULL */
    uint64_t runs;
    bool shows_optional;
};

size_t table_length(const struct report_table *table);
/* The next column for people after `column`, which is NULL at first. NULL after the last. */
const struct table_column *table_next_column(const struct report_table *table,
                                             const struct table_column *column);
bool column_is_number(const struct table_column *column);
/* Replaces the content of `out` with the cell for people, in printable ASCII. */
void table_cell(const struct report_table *table, size_t row, const struct table_column *column,
                struct buffer *out);
double rate_per_thousand(uint64_t count, uint64_t runs);
/* Appends "12.5", or "null" if there were no runs. */
void rate_format(uint64_t count, uint64_t runs, struct buffer *out);

/* All fail if out of memory. The first two show `most` rows, and nothing of an empty table. */
MUST_USE bool table_print(const struct report_table *table, size_t most, FILE *out);
MUST_USE bool table_print_markdown(const struct report_table *table, size_t most, FILE *out);
/* As a member of an object: "key": [{...}, ...] */
MUST_USE bool table_print_json(const struct report_table *table, FILE *out);
