#include "cli/api_client.h"
#include "cli/commands.h"
#include "cli/flag_values.h"
#include "cli/policy_flags.h"
#include "supervisor/json_util.h"

#include <stdlib.h>

static const struct flag flags[] = {
    SECRET_COMMAND_FLAG,
    LABEL_FLAG,
    {"json", NULL, false, "print the sandbox, with its new id and variables"},
    CONTROL_FLAG,
    {0},
};

static int run(const struct arguments *arguments)
{
    struct error error;
    CLEANUP(renewer_task_free) struct renewer_task task = {0};
    CLEANUP(json_release) json_t *body = api_sandbox_body(arguments, &task, &error);
    struct control_call call = {"POST", arguments->operands[0], "/assign", body};
    CLEANUP(json_release) json_t *sandbox = body ? api_ask(arguments, &call, &error) : NULL;
    if (!sandbox)
        return api_failed(&error);
    renewer_task_start(&task, arguments, sandbox);
    return arguments_has(arguments, "json") ? api_print(sandbox) : EXIT_SUCCESS;
}

const struct command command_assign = {
    .name = "assign",
    .operands = "NAME",
    .summary = "hand a waiting sandbox to its next job",
    .description =
        "Gives an attached sandbox a new policy, labels and id in one step. Its flows are "
        "closed, its grants dropped and its quotas reset. A cut sandbox stays cut.",
    .examples = "postern assign warm-3 --policy job.yaml --label job=1234",
    .groups = (const struct flag_group[]){{"Policy", policy_flags}, {"The sandbox", flags}, {0}},
    .operands_least = 1,
    .operands_most = 1,
    .run = run,
};
