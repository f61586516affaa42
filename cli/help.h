/* --help, from the commands' own descriptions. */
#pragma once

#include "cli/command.h"

#include <stdio.h>

void help_overview(FILE *out);
void help_command(const struct command *command);
