#include "audit/report/table.h"

#include "audit/humanize.h"
#include "audit/read/rfc3339.h"

/* A longer cell pushes the rest of its own row aside, rather than widening every row. */
#define COLUMN_WIDTH_MAX 60

size_t section_length(const struct section *section)
{
    size_t length = 0;
    while (section->rows[length])
        length++;
    return length;
}

bool column_is_number(const struct column *column)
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

static const void *cell_at(const struct section *section, size_t row, const struct column *column)
{
    return (const char *)section->rows[row] + column->offset;
}

void section_cell(const struct section *section, size_t row, const struct column *column,
                  struct buffer *out)
{
    const void *cell = cell_at(section, row, column);
    if (column->type <= COLUMN_CODE) {
        buffer_add_printable(out, *(const struct text *)cell);
        return;
    }
    uint64_t number = *(const uint64_t *)cell;
    if (column->type == COLUMN_TIME)
        buffer_format(out, "%.19sZ", moment_format(number).text);
    else if (column->type == COLUMN_BYTES)
        buffer_format(out, "%s", amount_bytes(number).text);
    else if (column->type == COLUMN_RATE)
        rate_format(number, section->runs, "-", out);
    else
        buffer_add_decimal(out, number);
}

static void measure(const struct section *section, size_t rows, size_t *widths, struct buffer *cell)
{
    for (size_t c = 0; section->columns[c].key; c++) {
        INVARIANT(c < SECTION_COLUMNS_MAX);
        widths[c] = text_of(section->columns[c].title).length;
        for (size_t row = 0; row < rows; row++) {
            buffer_truncate(cell, 0);
            section_cell(section, row, &section->columns[c], cell);
            if (buffer_length(cell) > widths[c])
                widths[c] = size_min(buffer_length(cell), COLUMN_WIDTH_MAX);
        }
    }
}

static void print_cell(const struct column *column, size_t width, struct text cell, FILE *out)
{
    int padding = column_is_number(column) ? (int)width : column[1].key ? -(int)width : 0;
    if (cell.length || column[1].key)
        (void)fprintf(out, "  %*.*s", padding, TEXT_ARGUMENTS(cell));
    if (!column[1].key)
        (void)fputc('\n', out);
}

bool section_print(const struct section *section, size_t most, FILE *out)
{
    size_t length = section_length(section);
    size_t shown = size_min(length, most);
    if (length == 0)
        return true;
    CLEANUP(buffer_free) struct buffer cell = BUFFER(SECTION_ROW_MAX);
    size_t widths[SECTION_COLUMNS_MAX] = {0};
    measure(section, shown, widths, &cell);
    (void)fprintf(out, "\n%s\n", section->title);
    for (size_t c = 0; section->columns[c].key; c++)
        print_cell(&section->columns[c], widths[c], text_of(section->columns[c].title), out);
    for (size_t row = 0; row < shown; row++) {
        for (size_t c = 0; section->columns[c].key; c++) {
            buffer_truncate(&cell, 0);
            section_cell(section, row, &section->columns[c], &cell);
            if (cell.failed)
                return false;
            print_cell(&section->columns[c], widths[c], buffer_text(&cell), out);
        }
    }
    if (shown < length)
        (void)fprintf(out, "  and %zu more; --all shows them\n", length - shown);
    return true;
}

static void add_json_cell(const struct section *section, size_t row, const struct column *column,
                          struct buffer *out)
{
    const void *cell = cell_at(section, row, column);
    buffer_add(out, column == section->columns ? TEXT("{") : TEXT(","));
    buffer_add_json(out, text_of(column->key));
    buffer_add_byte(out, ':');
    if (column->type <= COLUMN_CODE)
        buffer_add_json(out, *(const struct text *)cell);
    else if (column->type == COLUMN_TIME)
        buffer_add_json(out, text_of(moment_format(*(const uint64_t *)cell).text));
    else if (column->type == COLUMN_RATE)
        rate_format(*(const uint64_t *)cell, section->runs, "null", out);
    else
        buffer_add_decimal(out, *(const uint64_t *)cell);
}

bool section_print_json(const struct section *section, FILE *out)
{
    CLEANUP(buffer_free) struct buffer line = BUFFER(SECTION_ROW_MAX);
    (void)fprintf(out, "\"%s\":[", section->key);
    for (size_t row = 0; section->rows[row]; row++) {
        buffer_truncate(&line, 0);
        for (const struct column *column = section->columns; column->key; column++)
            add_json_cell(section, row, column, &line);
        if (!buffer_string(&line))
            return false;
        (void)fprintf(out, "%s\n%s}", row ? "," : "", buffer_string(&line));
    }
    (void)fputc(']', out);
    return true;
}
