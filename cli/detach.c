#include "cli/api_client.h"
#include "cli/commands.h"

static int run(const struct arguments *arguments)
{
    return api_do(arguments, &(struct control_call){"DELETE", arguments->operands[0], "", NULL});
}

const struct command command_detach = {
    .name = "detach",
    .operands = "NAME",
    .summary = "take a sandbox's network away for good",
    .description =
        "Closes its flows, writes its stop record, and removes its gateway and its folder.",
    .examples = "postern detach job-7",
    .groups = api_groups,
    .operands_least = 1,
    .operands_most = 1,
    .run = run,
};
