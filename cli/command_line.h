/*
 * Reads a command's words. A flag is never abbreviated, so a new one cannot
 * change an old script.
 */
#pragma once

#include "cli/command.h"

/* Parses `words`, which follow the command's name, and runs it. Returns the exit status. */
int command_line_run(const struct command *command, int count, char **words);
