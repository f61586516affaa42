#include "cli/api_client.h"
#include "cli/commands.h"
#include "supervisor/json_util.h"
#include "supervisor/sandbox/layers.h"

static const struct flag flags[] = {
    {"previous", NULL, false, "go back to the policy from before the last change"},
    CONTROL_FLAG,
    {0},
};

/* An attached sandbox's files are read here, as they were when it was attached. */
static bool add_reread_policy(const struct arguments *arguments, json_t *body, struct error *error)
{
    struct control_call call = {"GET", arguments->operands[0], "", NULL};
    CLEANUP(json_release) json_t *sandbox = api_ask(arguments, &call, error);
    json_t *sources = json_object_get(sandbox, "sources");
    return sandbox &&
           (!sources ||
            (sources_check_lasting(sources, error) && api_add_policy(body, sources, true, error)) ||
            error_prefix(error, "the old policy stays"));
}

static int run(const struct arguments *arguments)
{
    struct error error;
    const char *name = arguments->operands[0];
    bool previous = arguments_has(arguments, "previous");
    CLEANUP(json_release) json_t *body = json_pack("{sb}", "previous", previous);
    if (!body)
        error_memory(&error);
    if (!body || (name && !previous && !add_reread_policy(arguments, body, &error)))
        return api_failed(&error);
    return api_do(arguments, &(struct control_call){"POST", name, "/reload", body});
}

const struct command command_reload = {
    .name = "reload",
    .operands = "[NAME]",
    .summary = "read a policy's files again",
    .description =
        "Swaps the policy of one sandbox or named run, or with no NAME the daemon's. Flows "
        "that it no longer allows end, and the others go on. A bad file keeps the old policy.",
    .examples = "postern reload\npostern reload job-7\npostern reload --previous",
    .groups = (const struct flag_group[]){{"Flags", flags}, {0}},
    .operands_most = 1,
    .run = run,
};
