#include "audit/report/html.h"
#include "audit/report/print.h"
#include "base/safe_open.h"
#include "cli/commands.h"
#include "cli/log_flags.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ROWS_SHOWN 20

/* `report --html *.jsonl` would otherwise write over the first log. */
static bool is_log(const char *path)
{
    char start[4];
    CLEANUP(fd_close) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (fd < 0 || pread(fd, start, sizeof start, 0) != sizeof start)
        return false;
    struct text text = {start, sizeof start};
    return text_starts(text, TEXT("{\"")) || text_starts(text, TEXT("\x1f\x8b"));
}

static bool write_page(const struct summary *summary, const char *path, struct error *error)
{
    if (strcmp(path, "-") == 0)
        return html_write(summary, stdout) || error_memory(error);
    /* The page holds the same data as the log, so it gets the log's mode. */
    int fd = safe_open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600, error);
    if (fd < 0)
        return error_prefix(error, "cannot write the page");
    FILE *out = fdopen(fd, "w");
    if (!out) {
        fd_close(&fd);
        return error_system(error, "cannot write %s", path);
    }
    bool written = html_write(summary, out) && !ferror(out);
    return (fclose(out) == 0 && written) || error_system(error, "cannot write %s", path);
}

static bool write_report(const struct summary *summary, const struct arguments *arguments,
                         struct error *error)
{
    const char *html = arguments_value(arguments, "html");
    if (html && !write_page(summary, html, error))
        return false;
    if (arguments_has(arguments, "json"))
        return summary_print_json(summary, stdout) || error_memory(error);
    size_t rows = arguments_has(arguments, "all") ? SIZE_MAX : ROWS_SHOWN;
    if (arguments_has(arguments, "markdown"))
        return summary_print_markdown(summary, rows, stdout) || error_memory(error);
    return html || summary_print(summary, rows, stdout) || error_memory(error);
}

static int report_run(const struct arguments *arguments)
{
    const char *html = arguments_value(arguments, "html");
    int outputs = arguments_has(arguments, "json") + arguments_has(arguments, "markdown") +
                  text_equal(text_of(html), TEXT("-"));
    if (arguments_has(arguments, "markdown") && outputs > 1)
        return arguments_misuse(
            arguments, "--markdown needs standard output to itself; leave out --json or --html -");
    if (html && is_log(html))
        return arguments_misuse(arguments, "%s looks like a log; --html takes the page to write",
                                html);
    struct log_choice choice;
    int status = log_flags_choose(arguments, &choice);
    if (status)
        return status;
    struct error error;
    CLEANUP(summary_free) struct summary summary = {0};
    if (log_input_read(&choice.input, summary_add, &summary, &error) &&
        log_input_check_selected(&choice.input, &error) && summary_finish(&summary, &error) &&
        write_report(&summary, arguments, &error))
        return EXIT_SUCCESS;
    warn_user("%s", error.message);
    return EXIT_FAILURE;
}

static const struct flag flags[] = {
    {"html", "FILE", false, "write one self-contained page; - is standard output"},
    {"json", NULL, false, "print one JSON object"},
    {"markdown", NULL, false, "print Markdown, as for a CI job's summary"},
    {"all", NULL, false, "show every row of each table"},
    {0},
};

static const struct flag_group groups[] = {
    {"Options", flags},
    {"Selecting records", log_flags},
    {0},
};

const struct command command_report = {
    .name = "report",
    .operands = "[LOG...]",
    .summary = "summarise logs as tables, Markdown, JSON or a page",
    .description = "Lists attempts on metadata and internal addresses, denials with the flag that "
                   "would allow each, destinations by bytes, a timeline, and totals for each "
                   "sandbox. A LOG may be gzip, or - for standard input. With none, takes the "
                   "latest run.",
    .examples = "postern report\n"
                "# A week of the daemon's logs, as a page\n"
                "postern report /var/log/postern.jsonl* --since 7d --html report.html\n",
    .groups = groups,
    .operands_most = SIZE_MAX,
    .run = report_run,
};
