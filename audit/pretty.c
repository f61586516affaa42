#include "audit/pretty.h"

#include "audit/humanize.h"

#include <inttypes.h>

#define PLAIN "\033[0m"
#define FAINT "\033[2m"
#define RED "\033[1;31m"
#define GREEN "\033[32m"
#define YELLOW "\033[33m"

static void add_column(struct buffer *out, struct text value, size_t width, const char *colour)
{
    buffer_add(out, text_of(colour));
    size_t start = buffer_length(out);
    buffer_add_printable(out, value);
    size_t used = buffer_length(out) - start;
    buffer_add(out, text_of(colour ? PLAIN : NULL));
    do
        buffer_add_byte(out, ' ');
    while (used++ < width);
}

static void add_note(struct buffer *out, const char *label, struct text value)
{
    if (!value.length)
        return;
    buffer_add(out, TEXT("  "));
    buffer_add(out, text_of(label));
    buffer_add_printable(out, value);
}

static void add_attempt(const struct entry *entry, struct buffer *out)
{
    entry_describe(entry, out);
    if (entry->event == EVENT_CONNECT)
        add_note(out, "", entry->proto);
    if (entry->host.length && !text_equal(entry->host, entry->addr))
        add_note(out, "at ", entry->addr);
    if (entry->reason != REASON_RULE)
        add_note(out, "", entry->reason_name);
    add_note(out, "rule: ", entry->rule);
    add_note(out, "sni: ", entry->sni);
    add_note(out, "via: ", entry->via);
    add_note(out, "secret: ", entry->secret);
    if (entry->inspected)
        buffer_add(out, TEXT("  inspected"));
    if (entry->count > 1)
        buffer_format(out, "  x%" PRIu64, entry->count);
}

static void add_summary(const struct entry *entry, struct buffer *out)
{
    switch (entry->event) {
    case EVENT_START:
        buffer_add_printable(out, entry->mode);
        buffer_add(out, entry->inspect ? TEXT(" mode, inspecting") : TEXT(" mode"));
        add_note(out, "id: ", entry->id);
        add_note(out, "labels: ", entry->labels);
        break;
    case EVENT_STOP:
        buffer_format(out, "status %" PRIu64 " after %" PRIu64 " ms", entry->exit_status,
                      entry->run_ms);
        break;
    case EVENT_CLOSE:
        entry_describe_place(entry, out);
        buffer_format(out, "  %s out, %s in, %" PRIu64 " ms", amount_bytes(entry->bytes_out).text,
                      amount_bytes(entry->bytes_in).text, entry->duration_ms);
        add_note(out, "", entry->why);
        break;
    case EVENT_LOST:
        buffer_format(out, "%s", amount_of(entry->count, "record").text);
        break;
    case EVENT_POLICY:
    case EVENT_OTHER:
        buffer_add_printable(out, entry->action);
        add_note(out, "rule: ", entry->rule);
        break;
    default:
        add_attempt(entry, out);
    }
}

void pretty_entry(const struct entry *entry, bool colour, struct buffer *out)
{
    static const char *const colours[] = {
        [DECISION_DENY] = RED, [DECISION_ALLOW] = GREEN, [DECISION_AUDIT] = YELLOW};
    add_column(out, entry->time, sizeof "2026-01-05T10:00:00.123Z" - 1, colour ? FAINT : NULL);
    add_column(out, entry->sandbox, 10, NULL);
    add_column(out, entry->decision_name, 5,
               colour && entry->judged ? colours[entry->decision] : NULL);
    add_column(out, entry->event_name, 7, NULL);
    add_summary(entry, out);
    add_note(out, "error: ", entry->error);
    add_note(out, "", entry->detail);
    buffer_add(out, entry->truncated ? TEXT("  (truncated)\n") : TEXT("\n"));
}
