#include "cli/commands.h"
#include "supervisor/workers/process.h"

static int run(const struct arguments *arguments UNUSED)
{
    return worker_process_main();
}

const struct command command_worker = {
    .name = WORKER_COMMAND,
    .operands = "",
    .description = "A proxy process. Postern starts these itself.",
    .examples = "",
    .run = run,
};
