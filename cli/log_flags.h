/* The operands and flags that say which records to read, for every command that reads logs. */
#pragma once

#include "audit/read/reader.h"
#include "audit/state_dir.h"
#include "cli/command.h"

/* For a command's groups: {"Selecting records", log_flags}. */
extern const struct flag log_flags[];

/* Points into itself: do not copy it. */
struct log_choice {
    struct log_input input;
    struct latest_run latest;
    const char *latest_path;
};

/* With no operand, chooses the latest run. Returns 0, or the exit status after saying why not. */
MUST_USE int log_flags_choose(const struct arguments *arguments, struct log_choice *choice);
