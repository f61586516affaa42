/* --help, from the commands' own descriptions. */
#pragma once

#include "cli/command.h"

#include <stdio.h>

#define HELP_PURPOSE \
    "Postern confines a sandbox's network to an allowlist, and logs every destination."
#define HELP_EXAMPLE \
    "postern run --allow pypi.org --allow files.pythonhosted.org -- pip download requests"

void help_overview(FILE *out);
void help_command(const struct command *command);
