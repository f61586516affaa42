#pragma once

#include "cli/command.h"

/* Every command, in the order of --help. Ends in NULL. */
extern const struct command *const commands[];
