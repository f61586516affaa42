#include "cli/api_client.h"
#include "cli/commands.h"
#include "supervisor/hold.h"
#include "supervisor/json_util.h"

#include <stdlib.h>

static const struct flag flags[] = {
    {"all", NULL, false, "resume every sandbox and named run that is cut, and end a hold"},
    {"label", "KEY=VALUE", true, "resume those that have every such label"},
    CONTROL_FLAG,
    {0},
};

static int resume_many(const struct arguments *arguments, const struct control_call *call)
{
    struct error error;
    bool by_label = arguments_has(arguments, "label");
    bool ends_hold = !by_label && !arguments_has(arguments, "control") && hold_is_saved_for_user();
    if (ends_hold && !hold_remove_for_user(&error))
        return api_failed(&error);
    CLEANUP(api_list_free)
    struct api_list list = {call, "resumed", .visitor.may_find_none = ends_hold};
    api_gather(arguments, &list);
    if (!by_label || list.visitor.failed || json_array_size(list.items))
        return api_print_names(&list);
    warn_user("no sandbox that is cut has those labels; 'postern ls --json' shows them");
    return EXIT_FAILURE;
}

static int run(const struct arguments *arguments)
{
    struct error error;
    CLEANUP(json_release) json_t *body = api_selection(arguments, &error);
    if (!body)
        return arguments_misuse(arguments, "%s", error.message);
    struct control_call call = {"POST", arguments->operands[0], "/resume", body};
    int status = call.name ? api_do(arguments, &call) : resume_many(arguments, &call);
    if (call.name && status == EXIT_SUCCESS)
        api_confirm("resumed %s", call.name);
    return status;
}

const struct command command_resume = {
    .name = "resume",
    .operands = "[NAME]",
    .summary = "let a cut sandbox connect again",
    .description =
        "Undoes 'postern cut', or a cut by the policy's cut_on. With --all or --label it "
        "prints the names that it resumed.",
    .examples = "postern resume job-7\npostern resume --all",
    .groups = (const struct flag_group[]){{"Flags", flags}, {0}},
    .operands_most = 1,
    .run = run,
};
