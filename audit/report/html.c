#include "audit/report/html.h"

#include "audit/humanize.h"
#include "audit/rfc3339.h"
#include "base/base64.h"
#include "base/sha256.h"

#include <inttypes.h>

#define CHART_HEIGHT 100.0

static const char style[] = {
#include "report_css.inc"
    0};
static const char script[] = {
#include "report_js.inc"
    0};

/* As a Content-Security-Policy names an inline script or style. */
static void add_source_hash(struct buffer *out, const char *source)
{
    uint8_t sum[SHA256_SIZE];
    sha256_sum(text_of(source), sum);
    base64_encode(out, (struct text){(const char *)sum, sizeof sum});
}

static bool write_head(const struct summary *summary, FILE *out)
{
    CLEANUP(buffer_free) struct buffer style_hash = BUFFER(64), script_hash = BUFFER(64);
    add_source_hash(&style_hash, style);
    add_source_hash(&script_hash, script);
    if (style_hash.failed || script_hash.failed)
        return false;
    (void)fprintf(out,
                  "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
                  "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
                  "style-src 'sha256-%.*s'; script-src 'sha256-%.*s'; base-uri 'none'; "
                  "form-action 'none'\">\n"
                  "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
                  "<title>Postern report</title>\n<style>%s</style>\n"
                  "<header><h1>Postern report</h1><p>%s",
                  TEXT_ARGUMENTS(buffer_text(&style_hash)),
                  TEXT_ARGUMENTS(buffer_text(&script_hash)), style,
                  humanize_count(summary->records, "record").text);
    if (summary->last)
        (void)fprintf(out, ", %.19sZ to %.19sZ", rfc3339_format(summary->first).text,
                      rfc3339_format(summary->last).text);
    if (summary->lost)
        (void)fprintf(out, "; %" PRIu64 " more were lost", summary->lost);
    if (summary->all.open_flows)
        (void)fprintf(out, "; %s " OPEN_FLOWS_NOTE,
                      humanize_count(summary->all.open_flows, "flow").text);
    (void)fputs("</p><input id=\"filter\" type=\"search\" aria-label=\"Filter the tables\" "
                "placeholder=\"Filter by host, reason, sandbox\"></header>\n",
                out);
    return true;
}

static void write_count(const char *title, uint64_t count, bool alarm, FILE *out)
{
    (void)fprintf(out, "<div%s><dt>%s</dt><dd>%" PRIu64 "</dd></div>",
                  alarm ? " class=\"alarm\"" : "", title, count);
}

static void write_figures(const struct summary *summary, FILE *out)
{
    const struct report_totals *all = &summary->all;
    (void)fputs("<dl>", out);
    write_count("Metadata, internal", summary->alarms, summary->alarms > 0, out);
    write_count("Denied", all->decisions[DECISION_DENY], false, out);
    write_count("Audited", all->decisions[DECISION_AUDIT], false, out);
    write_count("Allowed", all->decisions[DECISION_ALLOW], false, out);
    write_count("Runs", all->runs, false, out);
    if (all->runs >= RATE_RUNS_LEAST)
        (void)fprintf(out, "<div><dt>Denied / 1000 runs</dt><dd>%.1f</dd></div>",
                      rate_per_thousand(all->decisions[DECISION_DENY], all->runs));
    (void)fprintf(out, "<div><dt>Bytes out</dt><dd>%s</dd></div></dl>\n",
                  humanize_bytes(all->bytes_out).text);
}

static void write_escaped(struct text text, FILE *out)
{
    for (size_t i = 0; i < text.length; i++) {
        if (text_has(TEXT("<>&\"'"), text.data[i]))
            (void)fprintf(out, "&#%d;", text.data[i]);
        else
            (void)fputc(text.data[i], out);
    }
}

static const char *class_of(const struct table_column *column)
{
    if (column_is_number(column))
        return " class=\"number\"";
    return column->type == COLUMN_CODE ? " class=\"code\"" : "";
}

static bool write_table(const struct report_table *table, struct buffer *cell, FILE *out)
{
    const struct table_column *column = NULL;
    (void)fputs("<table><thead><tr>", out);
    while ((column = table_next_column(table, column)))
        (void)fprintf(out, "<th%s>%s</th>", class_of(column), column->title);
    (void)fputs("</tr></thead><tbody>\n", out);
    for (size_t row = 0; row < HTML_ROWS_MAX && table->rows[row]; row++) {
        (void)fputs("<tr>", out);
        while ((column = table_next_column(table, column))) {
            table_cell(table, row, column, cell);
            if (cell->failed)
                return false;
            (void)fprintf(out, "<td%s>", class_of(column));
            write_escaped(buffer_text(cell), out);
            (void)fputs("</td>", out);
        }
        (void)fputs("</tr>\n", out);
    }
    (void)fputs("</tbody></table><p class=\"unmatched\" hidden>No row matches the filter.</p>",
                out);
    return true;
}

static bool write_section(const struct report_table *table, bool alarm, struct buffer *cell,
                          FILE *out)
{
    size_t length = table_length(table);
    (void)fprintf(out, "<section id=\"%s\"%s><h2>%s</h2>", table->key,
                  alarm && length ? " class=\"alarm\"" : "", table->title);
    if (length == 0)
        (void)fputs("<p>None.</p>", out);
    else if (!write_table(table, cell, out))
        return false;
    if (length > HTML_ROWS_MAX)
        (void)fprintf(out, "<p>And %zu more; <code>postern report --json</code> lists them.</p>",
                      length - HTML_ROWS_MAX);
    (void)fputs("</section>\n", out);
    return true;
}

static double step_total(const struct timeline_step *step)
{
    return (double)step->decisions[DECISION_DENY] + (double)step->decisions[DECISION_AUDIT] +
           (double)step->decisions[DECISION_ALLOW];
}

static void write_bar(const struct timeline_step *step, size_t x, double tallest, FILE *out)
{
    static const enum decision upwards[] = {DECISION_DENY, DECISION_AUDIT, DECISION_ALLOW};
    (void)fprintf(
        out, "<g><title>%s: %" PRIu64 " allowed, %" PRIu64 " audited, %" PRIu64 " denied</title>",
        rfc3339_format(step->start).text, step->decisions[DECISION_ALLOW],
        step->decisions[DECISION_AUDIT], step->decisions[DECISION_DENY]);
    double top = CHART_HEIGHT;
    for (size_t i = 0; i < ARRAY_LENGTH(upwards); i++) {
        if (step->decisions[upwards[i]] == 0)
            continue;
        /* One denial among thousands must still show. */
        double height = 2 + (double)step->decisions[upwards[i]] / tallest * (CHART_HEIGHT - 6);
        top -= height;
        (void)fprintf(out,
                      "<rect class=\"%s\" x=\"%zu.1\" y=\"%.1f\" width=\".8\" height=\"%.1f\"/>",
                      decision_name(upwards[i]), x, top, height);
    }
    (void)fputs("</g>\n", out);
}

static void write_timeline(const struct timeline *timeline, FILE *out)
{
    if (timeline->length == 0)
        return;
    double tallest = 1;
    for (size_t i = 0; i < timeline->length; i++)
        if (step_total(&timeline->steps[i]) > tallest)
            tallest = step_total(&timeline->steps[i]);
    (void)fprintf(out,
                  "<section id=\"timeline\"><h2>Timeline</h2><svg role=\"img\" "
                  "aria-label=\"Decisions over time\" viewBox=\"0 0 %zu %.0f\" "
                  "preserveAspectRatio=\"none\">\n",
                  timeline->length, CHART_HEIGHT);
    for (size_t i = 0; i < timeline->length; i++)
        write_bar(&timeline->steps[i], i, tallest, out);
    uint64_t start = timeline->steps[0].start;
    (void)fprintf(
        out,
        "</svg><p class=\"axis\"><span>%.19sZ</span><span><b class=\"allow\">allowed</b>, "
        "<b class=\"audit\">audited</b> and <b class=\"deny\">denied</b>: up to %.0f in "
        "each %s</span><span>%.19sZ</span></p></section>\n",
        rfc3339_format(start).text, tallest, humanize_duration(timeline->width).text,
        rfc3339_format(start + timeline->length * timeline->width).text);
}

bool html_write(const struct summary *summary, FILE *out)
{
    CLEANUP(buffer_free) struct buffer scratch = BUFFER(TABLE_ROW_MAX);
    if (!write_head(summary, out))
        return false;
    write_figures(summary, out);
    for (size_t i = 0; i < SUMMARY_TABLES; i++) {
        const struct report_table *table = &summary->tables[i];
        if (i == SUMMARY_SANDBOXES)
            write_timeline(&summary->timeline, out);
        if ((i != SUMMARY_AUDITED || table->rows[0]) &&
            !write_section(table, i == SUMMARY_ALARMS, &scratch, out))
            return false;
    }
    (void)fprintf(out, "<script>%s</script>\n</html>\n", script);
    return true;
}
