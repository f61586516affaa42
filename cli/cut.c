#include "cli/api_client.h"
#include "cli/commands.h"
#include "supervisor/hold.h"
#include "supervisor/json_util.h"

#include <stdlib.h>

static const struct flag flags[] = {
    {"all", NULL, false, "cut every sandbox of the daemon, and every named run"},
    {"hold", NULL, false, "with --all: cut new ones too, until 'postern resume --all'"},
    {"label", "KEY=VALUE", true, "cut those that have every such label"},
    CONTROL_FLAG,
    {0},
};

static int cut_many(const struct arguments *arguments, const struct control_call *call)
{
    struct error error;
    bool hold = arguments_has(arguments, "hold");
    bool for_user = hold && !arguments_has(arguments, "control");
    /*
     * The hold is saved first, so that a run which starts meanwhile either sees the hold or gets
     * the cut request.
     */
    bool unsaved = for_user && !hold_save_in_runtime_dir(&error);
    CLEANUP(api_list_free) struct api_list list = {call, "cut", .visitor.may_find_none = for_user};
    api_gather(arguments, &list);
    int status = api_print_names(&list);
    if (unsaved) {
        error_prefix(&error, "the hold will not cover runs that start later");
        return api_failed(&error);
    }
    if (for_user && !hold_save_in_state_dir(&error)) {
        error_prefix(&error, "the hold is in force, but would not outlast a reboot");
        return api_failed(&error);
    }
    if (status != EXIT_SUCCESS)
        return status;
    if (arguments_has(arguments, "label") && json_array_size(list.items) == 0) {
        warn_user("no sandbox has those labels; 'postern ls --json' shows them");
        return EXIT_FAILURE;
    }
    size_t count = json_array_size(list.items);
    api_confirm("cut %zu sandbox%s", count, count == 1 ? "" : "es");
    if (hold || list.held)
        warn_user("new sandboxes start cut, until 'postern resume --all'");
    else if (!arguments_has(arguments, "label"))
        warn_user("a sandbox that starts later has its network; add --hold to cut those too");
    return EXIT_SUCCESS;
}

static int run(const struct arguments *arguments)
{
    struct error error;
    CLEANUP(json_release) json_t *body = api_selection(arguments, &error);
    if (!body)
        return arguments_misuse(arguments, "%s", error.message);
    if (arguments_has(arguments, "hold")) {
        if (arguments->operand_count || arguments_has(arguments, "label"))
            return arguments_misuse(arguments,
                                    "--hold covers every sandbox, so it needs --all alone");
        if (json_object_set_new(body, "hold", json_true()) != 0 && !error_memory(&error))
            return api_failed(&error);
    }
    struct control_call call = {"POST", arguments->operands[0], "/cut", body};
    int status = call.name ? api_do(arguments, &call) : cut_many(arguments, &call);
    if (call.name && status == EXIT_SUCCESS)
        api_confirm("cut %s; it has no network until 'postern resume %s'", call.name, call.name);
    return status;
}

const struct command command_cut = {
    .name = "cut",
    .operands = "[NAME]",
    .summary = "close a sandbox's flows, and let no new one open",
    .description = "The kill switch. When it returns, every flow is closed, and none opens until "
                   "'postern resume'. With --all or --label it prints the names that it cut.",
    .examples = "postern cut job-7\npostern cut --label team=search\npostern cut --all --hold",
    .groups = (const struct flag_group[]){{"Flags", flags}, {0}},
    .operands_most = 1,
    .run = run,
};
