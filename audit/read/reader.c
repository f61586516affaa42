#include "audit/read/reader.h"

#include "audit/read/line_reader.h"
#include "base/clock.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool has_label(const struct log_record *record, const char *term)
{
    struct text wanted = text_of(term);
    struct text value = log_record_label(record, text_split(&wanted, '='));
    return value.data && text_equal(value, wanted);
}

static bool matches_sandbox(const struct log_filter *filter, const struct log_record *record)
{
    for (size_t i = 0; i < filter->sandbox_count; i++) {
        struct text wanted = text_of(filter->sandboxes[i]);
        if (text_equal(record->sandbox, wanted) || text_equal(record->id, wanted))
            return true;
    }
    return filter->sandbox_count == 0;
}

static bool filter_matches(const struct log_filter *filter, const struct log_record *record)
{
    if (record->time_ms < filter->since || (filter->until && record->time_ms >= filter->until))
        return false;
    if (filter->id && !text_equal(record->id, text_of(filter->id)))
        return false;
    for (size_t i = 0; i < filter->label_count; i++)
        if (!has_label(record, filter->labels[i]))
            return false;
    return matches_sandbox(filter, record);
}

/* A progress bar on stderr, drawn only on a terminal and only once the work has lasted a while. */

struct progress {
    bool enabled, drawn;
    uint64_t total; /* bytes, or 0 if unknown */
    uint64_t due_us;
};

#define INTERVAL_US 100000
#define BAR "##############################"
#define BAR_WIDTH ((int)sizeof BAR - 1)
#define WIPE_LINE "\r\033[K"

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
    if (progress->drawn)
        (void)fputs(WIPE_LINE, stderr);
    progress->drawn = false;
}

#define LINES_PER_PROGRESS 4096

struct log_reader {
    struct log_input *input;
    log_visitor *visit;
    void *context;
    struct progress progress;
    uint64_t bytes_before; /* in the files that are finished */
    bool stopped;
};

struct file_counts {
    uint64_t lines, records, damaged, first_damaged;
};

static void count_damage(struct file_counts *counts)
{
    if (counts->damaged++ == 0)
        counts->first_damaged = counts->lines;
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

static bool read_line(struct log_reader *reader, struct text line, struct file_counts *counts,
                      struct error *error)
{
    if (text_starts(line, TEXT("\xef\xbb\xbf")))
        line = text_skip(line, 3);
    if (text_trim(line).length == 0)
        return true;
    CLEANUP(log_record_free) struct log_record record;
    if (!log_record_parse(line, &record)) {
        if (errno == ENOMEM)
            return error_memory(error);
        count_damage(counts);
        log_record_free(&record);
        if (!log_record_parse(last_record_in(line), &record))
            return true;
    }
    struct log_input *input = reader->input;
    counts->records++;
    input->records++;
    if (!filter_matches(&input->filter, &record))
        return true;
    input->selected++;
    reader->stopped = input->follow && input->filter.id && record.event == EVENT_STOP;
    return reader->visit(reader->context, &record, error);
}

static bool report_damage(struct log_reader *reader, const char *path,
                          const struct file_counts *counts, struct error *error)
{
    const char *name = strcmp(path, "-") == 0 ? "standard input" : path;
    if (counts->damaged == 0)
        return true;
    if (counts->records == 0 && counts->damaged > 1)
        return error_set(error,
                         "%s holds no record that this version of Postern can read; give "
                         "a log in JSON Lines, plain or in gzip",
                         name);
    reader->input->damaged += counts->damaged;
    progress_clear(&reader->progress);
    warn_user("%s: skipped %" PRIu64 " torn or unreadable line%s, starting at line %" PRIu64, name,
              counts->damaged, counts->damaged == 1 ? "" : "s", counts->first_damaged);
    return true;
}

static bool read_file(struct log_reader *reader, const char *path, struct error *error)
{
    CLEANUP(line_reader_close)
    struct line_reader *lines = line_reader_open(path, reader->input->follow, error);
    if (!lines)
        return false;
    struct file_counts counts = {0};
    struct text line;
    enum line_result step;
    while (!reader->stopped && (step = line_reader_next(lines, &line, error)) != LINE_END) {
        if (++counts.lines % LINES_PER_PROGRESS == 0)
            progress_show(&reader->progress, reader->bytes_before + line_reader_position(lines),
                          reader->input->records);
        if (step == LINE_DAMAGED)
            count_damage(&counts);
        else if (step == LINE_FAILED || !read_line(reader, line, &counts, error))
            return false;
    }
    reader->bytes_before += line_reader_position(lines);
    return report_damage(reader, path, &counts, error);
}

/* 0 unless all are files. */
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
    struct log_reader reader = {.input = input,
                                .visit = visit,
                                .context = context,

                                .progress = progress_begin(input->progress, total_size(input))};
    bool done = true;
    for (size_t i = 0; done && i < input->path_count; i++)
        done = read_file(&reader, input->paths[i], error);
    progress_clear(&reader.progress);
    return done;
}

bool log_input_check_selected(const struct log_input *input, struct error *error)
{
    if (input->records == 0 && input->damaged)
        return error_set(error, "no record could be read; give a log in JSON Lines");
    return input->selected || !input->records ||
           error_set(error,
                     "none of the %" PRIu64 " records is selected; check --sandbox, --label, "
                     "--since and --until, whose times are UTC unless they give a zone",
                     input->records);
}
