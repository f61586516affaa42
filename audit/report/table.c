#include "audit/report/table.h"

#include "audit/humanize.h"
#include "audit/rfc3339.h"

/* A longer cell pushes the rest of its own row aside, rather than widening every row. */
#define COLUMN_WIDTH_MAX 60
/* CI services limit a job summary's size. */
#define MARKDOWN_CELL_MAX 500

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

const struct table_column *table_next_column(const struct report_table *table,
                                             const struct table_column *column)
{
    column = column ? column + 1 : table->columns;
    column += column->type == COLUMN_RATE && table->runs < RATE_RUNS_LEAST;
    column += column->is_optional && !table->shows_optional;
    return column->key ? column : NULL;
}

double rate_per_thousand(uint64_t count, uint64_t runs)
{
    return (double)count * 1000 / (double)runs;
}

void rate_format(uint64_t count, uint64_t runs, struct buffer *out)
{
    if (runs)
        buffer_format(out, "%.1f", rate_per_thousand(count, runs));
    else
        buffer_add(out, TEXT("null"));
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
    buffer_truncate(out, 0);
    if (column->format) {
        column->format(table->rows[row], false, out);
        return;
    }
    if (column->type <= COLUMN_CODE) {
        buffer_add_printable(out, *(const struct text *)cell);
        return;
    }
    uint64_t number = *(const uint64_t *)cell;
    if (column->type == COLUMN_TIME)
        buffer_format(out, "%.19sZ", rfc3339_format(number).text);
    else if (column->type == COLUMN_BYTES)
        buffer_format(out, "%s", humanize_bytes(number).text);
    else if (column->type == COLUMN_RATE)
        rate_format(number, table->runs, out);
    else
        buffer_add_decimal(out, number);
}

static size_t column_width(const struct report_table *table, size_t rows,
                           const struct table_column *column, struct buffer *cell)
{
    size_t width = text_of(column->title).length;
    for (size_t row = 0; row < rows; row++) {
        table_cell(table, row, column, cell);
        if (buffer_length(cell) > width)
            width = size_min(buffer_length(cell), COLUMN_WIDTH_MAX);
    }
    return width;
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
    const struct table_column *column = NULL;
    (void)fprintf(out, "\n%s\n", table->title);
    while ((column = table_next_column(table, column))) {
        INVARIANT(column - table->columns < TABLE_COLUMNS_MAX);
        size_t width = widths[column - table->columns] = column_width(table, shown, column, &cell);
        print_cell(column, width, text_of(column->title), out);
    }
    for (size_t row = 0; row < shown; row++) {
        while ((column = table_next_column(table, column))) {
            table_cell(table, row, column, &cell);
            if (cell.failed)
                return false;
            print_cell(column, widths[column - table->columns], buffer_text(&cell), out);
        }
    }
    if (shown < length)
        (void)fprintf(out, "  and %zu more; --all shows them\n", length - shown);
    return true;
}

/*
 * Inside a code span, Markdown makes no link, image, mention or tag. Only a backtick can end the
 * span and only a bar can end the cell, so both are written as \xNN, like unprintable bytes.
 */
static void print_code_span(struct text text, FILE *out)
{
    if (!text.length)
        return;
    (void)fputc('`', out);
    for (size_t i = 0; i < size_min(text.length, MARKDOWN_CELL_MAX); i++) {
        if (text_has(TEXT("`|"), text.data[i]))
            (void)fprintf(out, "\\x%02x", (unsigned)text.data[i]);
        else
            (void)fputc(text.data[i], out);
    }
    (void)fputs(text.length > MARKDOWN_CELL_MAX ? "` (cut short)" : "`", out);
}

bool table_print_markdown(const struct report_table *table, size_t most, FILE *out)
{
    size_t length = table_length(table);
    if (length == 0)
        return true;
    CLEANUP(buffer_free) struct buffer cell = BUFFER(TABLE_ROW_MAX);
    const struct table_column *column = NULL;
    (void)fprintf(out, "\n### %s\n\n|", table->title);
    while ((column = table_next_column(table, column)))
        (void)fprintf(out, " %s |", column->title);
    (void)fputs("\n|", out);
    while ((column = table_next_column(table, column)))
        (void)fputs(column_is_number(column) ? " --: |" : " --- |", out);
    for (size_t row = 0; row < size_min(length, most); row++) {
        (void)fputs("\n|", out);
        while ((column = table_next_column(table, column))) {
            table_cell(table, row, column, &cell);
            if (cell.failed)
                return false;
            (void)fputc(' ', out);
            if (column->type <= COLUMN_CODE)
                print_code_span(buffer_text(&cell), out);
            else
                (void)fprintf(out, "%.*s", TEXT_ARGUMENTS(buffer_text(&cell)));
            (void)fputs(" |", out);
        }
    }
    (void)fputc('\n', out);
    if (most < length)
        (void)fprintf(out, "\nAnd %zu more; `--all` shows them.\n", length - most);
    return true;
}

static void add_json_cell(const struct report_table *table, size_t row,
                          const struct table_column *column, struct buffer *out)
{
    const void *cell = cell_at(table, row, column);
    buffer_add(out, column == table->columns ? TEXT("{") : TEXT(","));
    buffer_add_json(out, text_of(column->key));
    buffer_add_byte(out, ':');
    if (column->format)
        column->format(table->rows[row], true, out);
    else if (column->type <= COLUMN_CODE)
        buffer_add_json(out, *(const struct text *)cell);
    else if (column->type == COLUMN_TIME)
        buffer_add_json(out, text_of(rfc3339_format(*(const uint64_t *)cell).text));
    else if (column->type == COLUMN_RATE)
        rate_format(*(const uint64_t *)cell, table->runs, out);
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
