#include "cli/api_client.h"
#include "cli/commands.h"

static int run(const struct arguments *arguments)
{
    return api_do(arguments,
                  &(struct control_call){"POST", arguments->operands[0], "/resume", NULL});
}

const struct command command_resume = {
    .name = "resume",
    .operands = "NAME",
    .summary = "let a cut sandbox connect again",
    .description = "Undoes 'postern cut', or a cut by the policy's cut_on.",
    .examples = "postern resume job-7",
    .groups = api_groups,
    .operands_least = 1,
    .operands_most = 1,
    .run = run,
};
