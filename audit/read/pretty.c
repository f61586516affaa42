#include "audit/read/pretty.h"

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

static void add_attempt(const struct log_record *record, struct buffer *out)
{
    if (record->request_number)
        buffer_format(out, "#%" PRIu64 "  ", record->request_number);
    log_record_describe(record, out);
    if (record->event == EVENT_CONNECT)
        add_note(out, "", record->proto);
    if (record->host.length && !text_equal(record->host, record->addr))
        add_note(out, "at ", record->addr);
    if (record->reason != REASON_RULE)
        add_note(out, "", record->reason_name);
    add_note(out, "rule: ", record->rule);
    add_note(out, "sni: ", record->sni);
    add_note(out, "via: ", record->via);
    add_note(out, "secret: ", record->secret);
    if (record->inspected)
        buffer_add(out, TEXT("  inspected"));
    if (record->count > 1)
        buffer_format(out, "  x%" PRIu64, record->count);
}

static void add_transfer(const struct log_record *record, struct buffer *out)
{
    buffer_format(out, "  %s out, %s in, %" PRIu64 " ms", humanize_bytes(record->bytes_out).text,
                  humanize_bytes(record->bytes_in).text, record->duration_ms);
}

static void add_summary(const struct log_record *record, struct buffer *out)
{
    switch (record->event) {
    case EVENT_START:
        buffer_add_printable(out, record->mode);
        buffer_add(out, record->inspect ? TEXT(" mode, inspecting") : TEXT(" mode"));
        add_note(out, "id: ", record->id);
        buffer_add(out, json_object_size(record->labels) ? TEXT("  labels: ") : TEXT(""));
        log_record_describe_labels(record, out);
        break;
    case EVENT_STOP:
        /* Only `run` has a command, and so an exit status. */
        if (json_object_get(record->json, "exit_status"))
            buffer_format(out, "status %" PRIu64 " ", record->exit_status);
        buffer_format(out, "after %" PRIu64 " ms", record->run_ms);
        add_note(out, "", record->why);
        break;
    case EVENT_RESPONSE:
        buffer_format(out, "#%" PRIu64, record->request_number);
        if (record->status)
            buffer_format(out, "  status %" PRIu64, record->status);
        add_transfer(record, out);
        add_note(out, "scrubbed: ", record->scrubbed);
        break;
    case EVENT_CLOSE:
        log_record_describe_destination(record, out);
        add_transfer(record, out);
        add_note(out, "", record->why);
        break;
    case EVENT_LOST:
        buffer_format(out, "%s", humanize_count(record->count, "record").text);
        break;
    case EVENT_QUESTION:
    case EVENT_ANSWER:
        buffer_add_printable(out,
                             text_of(json_string_value(json_object_get(record->json, "question"))));
        add_note(out, "", text_of(json_string_value(json_object_get(record->json, "answer"))));
        add_note(out, "by: ", text_of(json_string_value(json_object_get(record->json, "by"))));
        add_note(out, "rule: ", record->rule);
        break;
    case EVENT_POLICY:
    case EVENT_OTHER:
        buffer_add_printable(out, record->action);
        add_note(out, "", record->reason_name);
        add_note(out, "rule: ", record->rule);
        add_note(out, "preset: ", record->preset);
        add_note(out, "publish: ", record->publish);
        break;
    default:
        add_attempt(record, out);
    }
}

void pretty_record(const struct log_record *record, bool colour, struct buffer *out)
{
    static const char *const colours[] = {
        [DECISION_DENY] = RED, [DECISION_ALLOW] = GREEN, [DECISION_AUDIT] = YELLOW};
    add_column(out, record->time, sizeof "2026-01-05T10:00:00.123Z" - 1, colour ? FAINT : NULL);
    add_column(out, record->sandbox, 10, NULL);
    add_column(out, record->decision_name, 5,
               colour && record->judged ? colours[record->decision] : NULL);
    add_column(out, record->event_name, 8, NULL);
    add_summary(record, out);
    struct process_info process;
    if (log_record_process(record, &process)) {
        buffer_format(out, "  pid %" PRIu32 ": ", process.pid);
        process_describe(text_of(process.names), out);
    }
    add_note(out, "error: ", record->error);
    add_note(out, "", record->detail);
    buffer_add(out, record->truncated ? TEXT("  (truncated)\n") : TEXT("\n"));
}
