#include "cli/commands.h"
#include "supervisor/files/files.h"

#include <stdio.h>
#include <stdlib.h>

static int recover_run(const struct arguments *arguments)
{
    size_t count = 0;
    if (!files_recover(arguments_value(arguments, "user"), &count))
        return EXIT_FAILURE;
    printf("Finished %zu run%s.\n", count, count == 1 ? "" : "s");
    return EXIT_SUCCESS;
}

static const struct flag flags[] = {
    {"user", "USER[:GROUP]", false, "when root, the --user that the runs had"},
    {0},
};

const struct command command_recover = {
    .name = "recover",
    .operands = "",
    .summary = "bring back the commits of runs that were killed",
    .description = "A run with --write imports its commits, and sets aside new auto-run files, "
                   "when it ends. This does the same for each run that was killed or that failed "
                   "to, and leaves live runs alone. The next run in the same folder does it too. "
                   "Exits 1 if something could not be done.",
    .examples = "postern recover\n",
    .groups = (const struct flag_group[]){{"Recover", flags}, {0}},
    .run = recover_run,
};
