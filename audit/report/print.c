#include "audit/report/print.h"

#include "audit/humanize.h"
#include "audit/rfc3339.h"

#include <inttypes.h>

#define STEP(member) offsetof(struct timeline_step, member)

static void print_sparkline(const struct timeline *timeline, enum decision decision,
                            const char *label, FILE *out)
{
    static const char levels[] = ".:-=+*#";
    uint64_t most = 0;
    for (size_t i = 0; i < timeline->length; i++)
        if (timeline->steps[i].decisions[decision] > most)
            most = timeline->steps[i].decisions[decision];
    if (most == 0)
        return;
    (void)fprintf(out, "  %-8s|", label);
    for (size_t i = 0; i < timeline->length; i++) {
        uint64_t count = timeline->steps[i].decisions[decision];
        size_t level = (size_t)((double)count / (double)most * (sizeof levels - 2));
        (void)fputc(count ? levels[level] : ' ', out);
    }
    (void)fprintf(out, "| at most %" PRIu64 "\n", most);
}

static void print_timeline(const struct timeline *timeline, FILE *out)
{
    if (timeline->length < 2)
        return;
    (void)fprintf(out, "\nTimeline, in steps of %s\n", humanize_duration(timeline->width).text);
    print_sparkline(timeline, DECISION_ALLOW, "allowed", out);
    print_sparkline(timeline, DECISION_AUDIT, "audited", out);
    print_sparkline(timeline, DECISION_DENY, "denied", out);
}

/* `bullet` starts each line. Nothing here is text from the log. */
static void print_totals(const struct summary *summary, const char *bullet, FILE *out)
{
    const struct report_totals *all = &summary->all;
    (void)fprintf(out, "%s%s of %s", bullet, humanize_count(summary->records, "record").text,
                  humanize_count(all->runs, "run").text);
    if (summary->last)
        (void)fprintf(out, ", from %.19sZ to %.19sZ", rfc3339_format(summary->first).text,
                      rfc3339_format(summary->last).text);
    (void)fprintf(out, "\n%s%" PRIu64 " allowed, %" PRIu64 " audited, %" PRIu64 " denied", bullet,
                  all->decisions[DECISION_ALLOW], all->decisions[DECISION_AUDIT],
                  all->decisions[DECISION_DENY]);
    if (all->runs >= RATE_RUNS_LEAST)
        (void)fprintf(out, " (%.1f per 1000 runs)",
                      rate_per_thousand(all->decisions[DECISION_DENY], all->runs));
    (void)fprintf(out, "; %s in, %s out\n", humanize_bytes(all->bytes_in).text,
                  humanize_bytes(all->bytes_out).text);
    if (all->open_flows)
        (void)fprintf(out, "%s%s " OPEN_FLOWS_NOTE "\n", bullet,
                      humanize_count(all->open_flows, "flow").text);
    if (summary->lost)
        (void)fprintf(out, "%s%s lost before reaching the log\n", bullet,
                      humanize_count(summary->lost, "record").text);
}

bool summary_print(const struct summary *summary, size_t rows_most, FILE *out)
{
    print_totals(summary, "", out);
    for (size_t i = 0; i < SUMMARY_TABLES; i++) {
        if (i == SUMMARY_SANDBOXES)
            print_timeline(&summary->timeline, out);
        if (!table_print(&summary->tables[i], rows_most, out))
            return false;
    }
    return true;
}

bool summary_print_markdown(const struct summary *summary, size_t rows_most, FILE *out)
{
    (void)fputs("## Postern report\n\n", out);
    print_totals(summary, "- ", out);
    for (size_t i = 0; i < SUMMARY_TABLES; i++)
        if (!table_print_markdown(&summary->tables[i], rows_most, out))
            return false;
    return true;
}

static bool print_timeline_json(const struct timeline *timeline, FILE *out)
{
    static const struct table_column columns[] = {
        {"start", "", COLUMN_TIME, .offset = STEP(start)},
        {"allowed", "", COLUMN_COUNT, .offset = STEP(decisions[DECISION_ALLOW])},
        {"audited", "", COLUMN_COUNT, .offset = STEP(decisions[DECISION_AUDIT])},
        {"denied", "", COLUMN_COUNT, .offset = STEP(decisions[DECISION_DENY])},
        {0},
    };
    void *rows[TIMELINE_STEPS + 1] = {0};
    for (size_t i = 0; i < timeline->length; i++)
        rows[i] = (void *)&timeline->steps[i];
    (void)fprintf(out, "\"timeline_step_ms\":%" PRIu64 ",\n", timeline->width);
    return table_print_json(
        &(struct report_table){.key = "timeline", .columns = columns, .rows = rows}, out);
}

static void add_totals_json(const struct summary *summary, struct buffer *out)
{
    const struct report_totals *all = &summary->all;
    const struct {
        const char *key;
        uint64_t value;
    } numbers[] = {
        {"records", summary->records},
        {"lost", summary->lost},
        {"runs", all->runs},
        {"allowed", all->decisions[DECISION_ALLOW]},
        {"audited", all->decisions[DECISION_AUDIT]},
        {"denied", all->decisions[DECISION_DENY]},
        {"bytes_in", all->bytes_in},
        {"bytes_out", all->bytes_out},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(numbers); i++)
        buffer_format(out, "\"%s\":%" PRIu64 ",", numbers[i].key, numbers[i].value);
    if (summary->last)
        buffer_format(out, "\"first\":\"%s\",\"last\":\"%s\",", rfc3339_format(summary->first).text,
                      rfc3339_format(summary->last).text);
    buffer_add(out, TEXT("\"denials_per_thousand_runs\":"));
    rate_format(all->decisions[DECISION_DENY], all->runs, out);
}

bool summary_print_json(const struct summary *summary, FILE *out)
{
    CLEANUP(buffer_free) struct buffer totals = BUFFER(TABLE_ROW_MAX);
    add_totals_json(summary, &totals);
    if (!buffer_string(&totals))
        return false;
    (void)fprintf(out, "{\"totals\":{%s},\n\"open_flows\":%" PRIu64 ",\n", buffer_string(&totals),
                  summary->all.open_flows);
    for (size_t i = 0; i < SUMMARY_TABLES; i++) {
        if (!table_print_json(&summary->tables[i], out))
            return false;
        (void)fputs(",\n", out);
    }
    bool done = print_timeline_json(&summary->timeline, out);
    (void)fputs("}\n", out);
    return done;
}
