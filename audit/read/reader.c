#include "audit/read/reader.h"

#include "audit/read/line_reader.h"
#include "audit/read/progress.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#define LINES_PER_PROGRESS 4096

struct reader {
    struct log_input *input;
    entry_visitor *visit;
    void *context;
    struct buffer scratch;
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

static bool read_line(struct reader *reader, struct text line, struct file_counts *counts,
                      struct error *error)
{
    if (text_starts(line, TEXT("\xef\xbb\xbf")))
        line = text_skip(line, 3);
    if (text_trim(line).length == 0)
        return true;
    struct entry entry;
    if (!entry_parse(line, &reader->scratch, &entry)) {
        if (reader->scratch.failed)
            return error_memory(error);
        count_damage(counts);
        if (!entry_parse(last_record_in(line), &reader->scratch, &entry))
            return true;
    }
    struct log_input *input = reader->input;
    counts->records++;
    input->records++;
    if (!selection_takes(&input->selection, &entry))
        return true;
    input->selected++;
    reader->stopped = input->follow && input->selection.id && entry.event == EVENT_STOP;
    return reader->visit(reader->context, &entry, error);
}

static bool tell_damage(struct reader *reader, const char *path, const struct file_counts *counts,
                        struct error *error)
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

static bool read_file(struct reader *reader, const char *path, struct error *error)
{
    CLEANUP(source_close) struct source *source = source_open(path, reader->input->follow, error);
    if (!source)
        return false;
    struct file_counts counts = {0};
    struct text line;
    enum source_step step;
    while (!reader->stopped && (step = source_next(source, &line, error)) != SOURCE_END) {
        if (++counts.lines % LINES_PER_PROGRESS == 0)
            progress_show(&reader->progress, reader->bytes_before + source_position(source),
                          reader->input->records);
        if (step == SOURCE_DAMAGE)
            count_damage(&counts);
        else if (step == SOURCE_FAILED || !read_line(reader, line, &counts, error))
            return false;
    }
    reader->bytes_before += source_position(source);
    return tell_damage(reader, path, &counts, error);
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

bool log_input_read(struct log_input *input, entry_visitor *visit, void *context,
                    struct error *error)
{
    struct reader reader = {.input = input,
                            .visit = visit,
                            .context = context,
                            .scratch = BUFFER(SOURCE_LINE_MAX),
                            .progress = progress_begin(input->progress, total_size(input))};
    bool done = true;
    for (size_t i = 0; done && i < input->path_count; i++)
        done = read_file(&reader, input->paths[i], error);
    progress_clear(&reader.progress);
    buffer_free(&reader.scratch);
    return done;
}

bool log_input_found_some(const struct log_input *input, struct error *error)
{
    if (input->records == 0 && input->damaged)
        return error_set(error, "no record could be read; give a log in JSON Lines");
    return input->selected || !input->records ||
           error_set(error,
                     "none of the %" PRIu64 " records is selected; check --sandbox, --label, "
                     "--since and --until, whose times are UTC unless they give a zone",
                     input->records);
}
