/* The operands and flags that say which records to read, for every command that reads logs. */
#pragma once

#include "audit/read/runs.h"
#include "cli/command.h"

/* For a command's groups: {"Selecting records", log_flags}. */
extern const struct flag log_flags[];

/* Points into itself: do not copy it. */
struct log_choice {
    struct log_input input;
    struct run_choice runs;
};

/* Both return 0, or an exit status after printing the error. */
MUST_USE int log_flags_read(const struct arguments *arguments, struct log_input *input);
/* As log_flags_read, but with no operand it chooses the latest matching run. */
MUST_USE int log_flags_choose(const struct arguments *arguments, struct log_choice *choice);
