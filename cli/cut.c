#include "cli/api_client.h"
#include "cli/commands.h"
#include "supervisor/json_util.h"

#include <stdlib.h>

static const struct flag flags[] = {
    {"all", NULL, false, "cut every sandbox of the daemon, and every named run"},
    CONTROL_FLAG,
    {0},
};

static int run(const struct arguments *arguments)
{
    if (arguments_has(arguments, "all") == (arguments->operand_count == 1))
        return arguments_misuse(arguments, "cut needs either a NAME or --all");
    struct control_call call = {"POST", arguments->operands[0], "/cut", NULL};
    if (call.name)
        return api_do(arguments, &call);
    bool failed;
    CLEANUP(json_release) json_t *names = api_ask_all(arguments, &call, "cut", &failed);
    for (size_t i = 0; i < json_array_size(names); i++)
        printf("%.*s\n", TEXT_ARGUMENTS(text_of(json_string_value(json_array_get(names, i)))));
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command command_cut = {
    .name = "cut",
    .operands = "[NAME]",
    .summary = "close a sandbox's flows, and let no new one open",
    .description = "The kill switch. When it returns, every flow is closed, and none opens until "
                   "'postern resume'. With --all it prints the names that it cut.",
    .examples = "postern cut job-7\npostern cut --all",
    .groups = (const struct flag_group[]){{"Flags", flags}, {0}},
    .operands_most = 1,
    .run = run,
};
