#include "cli/api_client.h"
#include "cli/commands.h"
#include "cli/flag_values.h"
#include "supervisor/json_util.h"

static const struct flag flags[] = {
    {"for", "DURATION", false, "end the grant, and the flows that need it, after this long"},
    CONTROL_FLAG,
    {0},
};

static int run(const struct arguments *arguments)
{
    struct error error;
    double seconds = -1;
    if (!flag_duration(arguments, "for", &seconds, &error))
        return arguments_misuse(arguments, "%s", error.message);
    if (seconds == 0)
        return arguments_misuse(arguments, "--for needs a time above 0");
    CLEANUP(json_release) json_t *body = json_pack("{ss}", "rule", arguments->operands[1]);
    if (seconds > 0)
        json_put(&body, "seconds", json_real(seconds));
    if (!body)
        return arguments_misuse(arguments, "the rule must be UTF-8");
    return api_do(arguments,
                  &(struct control_call){"POST", arguments->operands[0], "/grant", body});
}

const struct command command_grant = {
    .name = "grant",
    .operands = "NAME RULE",
    .summary = "add an allow rule to a running sandbox",
    .description =
        "Adds an allow rule to a sandbox or a named run, until it ends or the time is up. "
        "Granting a rule again replaces its time limit. Deny rules still win.",
    .examples = "postern grant agent docs.python.org --for 10m",
    .groups = (const struct flag_group[]){{"Flags", flags}, {0}},
    .operands_least = 2,
    .operands_most = 2,
    .run = run,
};
