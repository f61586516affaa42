#include "audit/humanize.h"
#include "audit/read/line_reader.h"
#include "audit/read/pretty.h"
#include "cli/commands.h"
#include "cli/log_flags.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct log_printer {
    bool colour, denied_only;
    uint64_t printed;
    struct buffer line;
};

static bool print_record(void *context, const struct log_record *record, struct error *error)
{
    struct log_printer *printer = context;
    if (printer->denied_only && record->event == EVENT_LOST)
        warn_user("%s of denials did not reach the log",
                  humanize_count(record->count, "record").text);
    if (printer->denied_only && (!record->judged || record->decision == DECISION_ALLOW))
        return true;
    printer->printed++;
    buffer_truncate(&printer->line, 0);
    pretty_record(record, printer->colour, &printer->line);
    const char *line = buffer_string(&printer->line);
    if (!line)
        return error_memory(error);
    return fputs(line, stdout) >= 0 || error_system(error, "cannot write the output");
}

static bool wants_colour(void)
{
    return isatty(STDOUT_FILENO) && !text_of(getenv("NO_COLOR")).length &&
           !text_equal(text_of(getenv("TERM")), TEXT("dumb"));
}

static void explain_empty_output(const struct log_input *input)
{
    struct error error;
    if (!log_input_check_selected(input, &error))
        warn_user("%s", error.message);
    else if (input->selected)
        warn_user("no denial in %s", humanize_count(input->selected, "record").text);
    else
        warn_user("the log is empty");
}

static int log_run(const struct arguments *arguments)
{
    bool follow = arguments_has(arguments, "follow");
    bool new_runs = arguments_has(arguments, "new-runs");
    if (follow && arguments->operand_count > 1)
        return arguments_misuse(arguments, "--follow takes one log");
    if (new_runs && (!follow || arguments->operand_count))
        return arguments_misuse(arguments, "--new-runs needs --follow, and takes no log");
    struct log_choice choice;
    int status =
        follow ? log_flags_read(arguments, &choice.input) : log_flags_choose(arguments, &choice);
    if (status)
        return status;
    choice.input.progress = false;
    if (follow)
        (void)setvbuf(stdout, NULL, _IOLBF, 0);
    /* An unprintable byte is shown as a four-byte escape. */
    struct log_printer printer = {wants_colour(), arguments_has(arguments, "denied"),
                                  .line = BUFFER(8 * LOG_LINE_MAX)};
    struct error error;
    /* A script that reads the output relies on --follow ending with the latest run. */
    bool done = follow ? runs_follow(&choice.runs, &choice.input, new_runs || isatty(STDOUT_FILENO),
                                     print_record, &printer, &error)
                       : log_input_read(&choice.input, print_record, &printer, &error);
    buffer_free(&printer.line);
    if (!done)
        warn_user("%s", error.message);
    else if (!printer.printed)
        explain_empty_output(&choice.input);
    return done ? EXIT_SUCCESS : EXIT_FAILURE;
}

static const struct flag flags[] = {
    {"follow", NULL, false, "wait for new records, across log rotation"},
    {"new-runs", NULL, false,
     "with --follow and no LOG, follow later runs too (default on a terminal)"},
    {"denied", NULL, false, "only what was denied, or would have been but for audit mode"},
    {0},
};

static const struct flag_group groups[] = {
    {"Options", flags},
    {"Selecting records", log_flags},
    {0},
};

const struct command command_log = {
    .name = "log",
    .operands = "[LOG...]",
    .summary = "print a log for people",
    .description = "Prints one line for each record, in colour on a terminal unless NO_COLOR is "
                   "set. A LOG may be gzip, or - for standard input. With none, prints the latest "
                   "run, or the latest that --sandbox and --label select.",
    .examples = "# What was the latest run refused?\n"
                "postern log --denied\n"
                "# Watch the denials of every run from now on\n"
                "postern log --follow --new-runs --denied\n"
                "# Watch one of the daemon's sandboxes\n"
                "postern log /var/log/postern.jsonl --follow --sandbox job-7 --since 5m\n",
    .groups = groups,
    .operands_most = SIZE_MAX,
    .run = log_run,
};
