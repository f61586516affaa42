/*
 * The description of a command. Parsing, --help, man pages and completions are all generated from
 * it.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#define EXIT_USAGE 2

struct flag {
    const char *name;  /* without the dashes; NULL ends a list */
    const char *value; /* "FILE", "RULE" and so on; NULL if it takes none */
    bool repeats;
    const char *help;
};

struct flag_group {
    const char *title; /* NULL ends a list */
    const struct flag *flags;
};

/* A parsed command line. All strings point into argv. */
struct arguments {
    const struct command *command;
    struct argument {
        const struct flag *flag;
        const char *value;
    } * given;
    size_t given_count;
    char **operands; /* ends in NULL */
    size_t operand_count;
};

struct command {
    const char *name;
    const char *operands; /* for the usage line: "[LOG...]" */
    const char *summary;  /* one line; NULL keeps the command out of --help */
    const char *description;
    const char *examples; /* command lines and "# comments", one per line */
    const struct flag_group *groups;
    size_t operands_least, operands_most;
    bool wraps; /* runs a program: the first operand ends the flags, and misuse exits 125 */
    int (*run)(const struct arguments *arguments);
};

bool arguments_has(const struct arguments *arguments, const char *name);
/* NULL if the flag was not given. */
const char *arguments_value(const struct arguments *arguments, const char *name);
/* The next value of a repeated flag, or NULL. Start *position at 0. */
const char *arguments_next(const struct arguments *arguments, const char *name, size_t *position);
/* Reports wrong usage, points to --help, and returns the exit status for it. */
int arguments_misuse(const struct arguments *arguments, const char *format, ...) PRINTF_LIKE(2, 3);

/*
 * Parses `words`, which follow the command's name, and runs the command. Returns the exit status.
 * Flags cannot be abbreviated, so that adding one never changes an old script.
 */
int command_line_run(const struct command *command, int count, char **words);

/*
 * Writes `answer` to standard output. If the buffer or the write has failed, prints why and fails.
 */
MUST_USE bool output_write(const struct buffer *answer);
