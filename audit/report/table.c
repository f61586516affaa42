#include "audit/report/table.h"

#include "audit/humanize.h"
#include "audit/rfc3339.h"

/* A longer cell pushes the rest of its own row aside, rather than widening every row. */
#define COLUMN_WIDTH_MAX 60

size_t table_length(const struct report_table *table)
{
    size_t length = 0;
    while (table->rows[length])
        length++;
    return length;
}

bool column_is_number(const struct table_column *column)
{
    return column->type >= COLUMN_COUNT;
}

void rate_format(uint64_t count, uint64_t runs, const char *none, struct buffer *out)
{
    if (runs)
        buffer_format(out, "%.1f", (double)count * 1000 / (double)runs);
    else
        buffer_add(out, text_of(none));
}

static const void *cell_at(const struct report_table *table, size_t row,
                           const struct table_column *column)
{
    return (const char *)table->rows[row] + column->offset;
}

void table_cell(const struct report_table *table, size_t row, const struct table_column *column,
                struct buffer *out)
{
    const void *cell = cell_at(table, row, column);
    if (column->type <= COLUMN_CODE) {
        buffer_add_printable(out, *(const struct text *)cell);
        return;
    }
    uint64_t number = *(const uint64_t *)cell;
    if (column->type == COLUMN_TIME)
        buffer_format(out, "%.19sZ", rfc3339_format(number).text);
    else if (column->type == COLUMN_BYTES)
        buffer_format(out, "%s", amount_bytes(number).text);
    else if (column->type == COLUMN_RATE)
        rate_format(number, table->runs, "-", out);
    else
        buffer_add_decimal(out, number);
}

static void measure(const struct report_table *table, size_t rows, size_t *widths,
                    struct buffer *cell)
{
    for (size_t c = 0; table->columns[c].key; c++) {
        INVARIANT(c < TABLE_COLUMNS_MAX);
        widths[c] = text_of(table->columns[c].title).length;
        for (size_t row = 0; row < rows; row++) {
            buffer_truncate(cell, 0);
            table_cell(table, row, &table->columns[c], cell);
            if (buffer_length(cell) > widths[c])
                widths[c] = size_min(buffer_length(cell), COLUMN_WIDTH_MAX);
        }
    }
}

static void print_cell(const struct table_column *column, size_t width, struct text cell, FILE *out)
{
    int padding = column_is_number(column) ? (int)width : column[1].key ? -(int)width : 0;
    if (cell.length || column[1].key)
        (void)fprintf(out, "  %*.*s", padding, TEXT_ARGUMENTS(cell));
    if (!column[1].key)
        (void)fputc('\n', out);
}

bool table_print(const struct report_table *table, size_t most, FILE *out)
{
    size_t length = table_length(table);
    size_t shown = size_min(length, most);
    if (length == 0)
        return true;
    CLEANUP(buffer_free) struct buffer cell = BUFFER(TABLE_ROW_MAX);
    size_t widths[TABLE_COLUMNS_MAX] = {0};
    measure(table, shown, widths, &cell);
    (void)fprintf(out, "\n%s\n", table->title);
    for (size_t c = 0; table->columns[c].key; c++)
        print_cell(&table->columns[c], widths[c], text_of(table->columns[c].title), out);
    for (size_t row = 0; row < shown; row++) {
        for (size_t c = 0; table->columns[c].key; c++) {
            buffer_truncate(&cell, 0);
            table_cell(table, row, &table->columns[c], &cell);
            if (cell.failed)
                return false;
            print_cell(&table->columns[c], widths[c], buffer_text(&cell), out);
        }
    }
    if (shown < length)
        (void)fprintf(out, "  and %zu more; --all shows them\n", length - shown);
    return true;
}

static void add_json_cell(const struct report_table *table, size_t row,
                          const struct table_column *column, struct buffer *out)
{
    const void *cell = cell_at(table, row, column);
    buffer_add(out, column == table->columns ? TEXT("{") : TEXT(","));
    buffer_add_json(out, text_of(column->key));
    buffer_add_byte(out, ':');
    if (column->type <= COLUMN_CODE)
        buffer_add_json(out, *(const struct text *)cell);
    else if (column->type == COLUMN_TIME)
        buffer_add_json(out, text_of(rfc3339_format(*(const uint64_t *)cell).text));
    else if (column->type == COLUMN_RATE)
        rate_format(*(const uint64_t *)cell, table->runs, "null", out);
    else
        buffer_add_decimal(out, *(const uint64_t *)cell);
}

bool table_print_json(const struct report_table *table, FILE *out)
{
    CLEANUP(buffer_free) struct buffer line = BUFFER(TABLE_ROW_MAX);
    (void)fprintf(out, "\"%s\":[", table->key);
    for (size_t row = 0; table->rows[row]; row++) {
        buffer_truncate(&line, 0);
        for (const struct table_column *column = table->columns; column->key; column++)
            add_json_cell(table, row, column, &line);
        if (!buffer_string(&line))
            return false;
        (void)fprintf(out, "%s\n%s}", row ? "," : "", buffer_string(&line));
    }
    (void)fputc(']', out);
    return true;
}
