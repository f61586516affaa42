#include "audit/read/reader.h"

#include "audit/read/line_reader.h"
#include "base/clock.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LINES_PER_PROGRESS 4096
#define INTERVAL_US 100000
#define BAR "##############################"
#define BAR_WIDTH ((int)sizeof BAR - 1)
#define WIPE_LINE "\r\033[K"

static bool has_label(const struct log_record *record, const char *term)
{
    struct text wanted = text_of(term);
    struct text value = log_record_label(record, text_split(&wanted, '='));
    return value.data && text_equal(value, wanted);
}

static bool matches_sandbox(const struct log_filter *filter, const struct log_record *record)
{
    for (size_t i = 0; i < filter->sandbox_count; i++)
        if (log_record_is_of(record, filter->sandboxes[i]))
            return true;
    return filter->sandbox_count == 0;
}

static bool filter_matches(const struct log_filter *filter, const struct log_record *record)
{
    if (record->time_ms < filter->since || (filter->until && record->time_ms >= filter->until))
        return false;
    for (size_t i = 0; i < filter->label_count; i++)
        if (!has_label(record, filter->labels[i]))
            return false;
    return matches_sandbox(filter, record);
}

/* A progress bar on stderr, drawn only on a terminal and only once the work has lasted a while. */
struct progress {
    bool enabled, drawn;
    uint64_t total;    /* bytes, or 0 if unknown */
    uint64_t finished; /* bytes of the files that have been read */
    uint64_t due_us;
};

static struct progress progress_begin(bool wanted, uint64_t total)
{
    return (struct progress){.enabled = wanted && isatty(STDERR_FILENO),
                             .total = total,
                             .due_us = clock_monotonic_us() + INTERVAL_US};
}

static void progress_show(struct progress *progress, uint64_t done, uint64_t records)
{
    uint64_t now = clock_monotonic_us();
    if (!progress->enabled || now < progress->due_us)
        return;
    progress->due_us = now + INTERVAL_US;
    progress->drawn = true;
    if (progress->total == 0) {
        (void)fprintf(stderr, WIPE_LINE "%" PRIu64 " records", records);
        return;
    }
    int percent = done < progress->total ? (int)(done * 100 / progress->total) : 100;
    (void)fprintf(stderr, WIPE_LINE "[%-*.*s] %3d%%  %" PRIu64 " records", BAR_WIDTH,
                  percent * BAR_WIDTH / 100, BAR, percent, records);
}

/* Wipes the bar. A later progress_show draws it again. */
static void progress_clear(struct progress *progress)
{
    if (!progress || !progress->drawn)
        return;
    (void)fputs(WIPE_LINE, stderr);
    progress->drawn = false;
}

static void count_damage(struct log_cursor *cursor)
{
    if (cursor->damaged++ == 0)
        cursor->first_damaged = cursor->line_number;
}

/* After a crash in mid-write, the next run's first record shares a line with the torn one. */
static struct text last_record_in(struct text line)
{
    const struct text opening = TEXT("{\"v\":1,");
    for (size_t at = line.length; at > 0; at--)
        if (text_starts(text_skip(line, at), opening))
            return text_skip(line, at);
    return TEXT("");
}

/* Leaves `record->json` NULL if the line holds no record. Fails if out of memory. */
static bool parse_line(struct log_cursor *cursor, struct text line, struct log_record *record)
{
    if (text_starts(line, TEXT("\xef\xbb\xbf")))
        line = text_skip(line, 3);
    if (text_trim(line).length == 0 || log_record_parse(line, record))
        return true;
    if (errno == ENOMEM)
        return false;
    count_damage(cursor);
    return log_record_parse(last_record_in(line), record) || errno != ENOMEM;
}

static bool select_record(struct log_cursor *cursor, struct log_input *input,
                          const struct log_record *record)
{
    cursor->records++;
    input->records++;
    if (cursor->id && !text_equal(record->id, text_of(cursor->id)))
        return false;
    cursor->ended = cursor->follow && cursor->id && record->event == EVENT_STOP;
    bool selected = filter_matches(&input->filter, record);
    input->selected += selected;
    return selected;
}

static bool report_damage(struct log_cursor *cursor, struct log_input *input, struct error *error)
{
    const char *name = cursor->path;
    if (strcmp(name, "-") == 0)
        name = input->stdin_name ? input->stdin_name : "standard input";
    if (cursor->damaged == 0)
        return true;
    if (cursor->records == 0 && cursor->damaged > 1)
        return error_set(error,
                         "%s holds no record that this version of Postern can read; give "
                         "a log in JSON Lines, plain or in gzip",
                         name);
    progress_clear(cursor->progress);
    warn_user("%s: skipped %" PRIu64 " torn or unreadable line%s, starting at line %" PRIu64, name,
              cursor->damaged, cursor->damaged == 1 ? "" : "s", cursor->first_damaged);
    input->damaged += cursor->damaged;
    cursor->damaged = 0;
    return true;
}

bool log_cursor_read(struct log_cursor *cursor, struct log_input *input, log_visitor *visit,
                     void *context, struct error *error)
{
    if (!cursor->lines && !(cursor->lines = line_reader_open(cursor->path, cursor->follow, error)))
        return cursor->follow && error->number == ENOENT;
    while (!cursor->ended) {
        struct text line;
        enum line_result result = line_reader_next(cursor->lines, &line, error);
        cursor->ended = result == LINE_END;
        if (result == LINE_FAILED)
            return false;
        if (result == LINE_END || result == LINE_WAIT)
            break;
        if (++cursor->line_number % LINES_PER_PROGRESS == 0 && cursor->progress)
            progress_show(cursor->progress,
                          cursor->progress->finished + line_reader_position(cursor->lines),
                          input->records);
        CLEANUP(log_record_free) struct log_record record = {0};
        if (result == LINE_DAMAGED)
            count_damage(cursor);
        else if (!parse_line(cursor, line, &record))
            return error_memory(error);
        if (record.json && select_record(cursor, input, &record) && !visit(context, &record, error))
            return false;
    }
    return report_damage(cursor, input, error);
}

void log_cursor_close(struct log_cursor *cursor)
{
    line_reader_close(&cursor->lines);
}

/* 0 unless every log is a regular file. */
static uint64_t total_size(const struct log_input *input)
{
    uint64_t total = 0;
    for (size_t i = 0; i < input->path_count; i++) {
        struct stat status;
        if (stat(input->paths[i], &status) != 0 || !S_ISREG(status.st_mode))
            return 0;
        total += (uint64_t)status.st_size;
    }
    return total;
}

bool log_input_read(struct log_input *input, log_visitor *visit, void *context, struct error *error)
{
    CLEANUP(progress_clear)
    struct progress progress = progress_begin(input->progress, total_size(input));
    for (size_t i = 0; i < input->path_count; i++) {
        CLEANUP(log_cursor_close)
        struct log_cursor cursor = {.path = input->paths[i],
                                    .id = input->ids ? input->ids[i] : NULL,
                                    .progress = &progress};
        if (!log_cursor_read(&cursor, input, visit, context, error))
            return false;
        progress.finished += line_reader_position(cursor.lines);
    }
    return true;
}

bool log_input_check_selected(const struct log_input *input, struct error *error)
{
    if (input->records == 0 && input->damaged)
        return error_set(error, "no record could be read; give a log in JSON Lines");
    if (input->selected || !input->records)
        return true;
    error_set(error,
              "none of the %" PRIu64 " records is selected; check --sandbox, --label, "
              "--since and --until, whose times are UTC unless they give a zone",
              input->records);
    return input->ids
               ? error_remedy(error, "with no LOG, only the latest matching 'postern run' is read")
               : false;
}
