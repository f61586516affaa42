#include "cli/api_client.h"
#include "cli/commands.h"
#include "cli/flag_values.h"
#include "cli/policy_flags.h"
#include "supervisor/json_util.h"

#include <stdlib.h>

static const struct flag flags[] = {
    {"netns", "PATH", false, "attach this network namespace instead of a new one"},
    {"pid", "PID", false, "attach the network namespace of this process"},
    {"tap", "IFNAME", false, "add a tap device for a virtual machine"},
    {"tap-user", "UID", false, "who may open that device (default: the daemon's user)"},
    {"clone-of", "TEMPLATE", false,
     "give it the stand-in addresses and placeholders of this sandbox"},
    SECRET_COMMAND_FLAG,
    LABEL_FLAG,
    {"json", NULL, false, "print the files and variables for the runtime too"},
    CONTROL_FLAG,
    {0},
};

/* Returns the request members that say what to attach, or NULL on a usage error. */
static json_t *read_target(const struct arguments *arguments, struct error *error)
{
    const char *netns = arguments_value(arguments, "netns");
    const char *pid = arguments_value(arguments, "pid");
    const char *tap_user = arguments_value(arguments, "tap-user");
    struct path path;
    uint64_t number = 0, uid = 0;
    if (!name_check(arguments->operands[0], error) ||
        (netns && !path_absolute(&path, netns, error)))
        return NULL;
    if (pid && (netns || !text_to_number(text_of(pid), INT32_MAX, &number) || number == 0)) {
        error_set(error, netns ? "give --netns or --pid, not both" : "--pid needs a process id");
        return NULL;
    }
    if (tap_user && (!text_to_number(text_of(tap_user), INT32_MAX, &uid) || uid == 0)) {
        error_set(error, "--tap-user needs a uid above 0, such as $(id -u NAME)");
        return NULL;
    }
    json_t *target = json_pack("{ss}", "name", arguments->operands[0]);
    if (netns)
        json_put(&target, "netns", json_string(path.text));
    if (pid)
        json_put(&target, "pid", json_integer((json_int_t)number));
    if (arguments_has(arguments, "tap"))
        json_put(&target, "tap", json_string(arguments_value(arguments, "tap")));
    if (arguments_has(arguments, "clone-of"))
        json_put(&target, "clone_of", json_string(arguments_value(arguments, "clone-of")));
    if (tap_user)
        json_put(&target, "tap_user", json_integer((json_int_t)uid));
    if (!target)
        error_set(error, "--netns, --tap and --clone-of must be UTF-8");
    return target;
}

static int run(const struct arguments *arguments)
{
    struct error error;
    CLEANUP(json_release) json_t *target = read_target(arguments, &error);
    if (!target)
        return arguments_misuse(arguments, "%s", error.message);
    CLEANUP(renewer_task_free) struct renewer_task task = {0};
    CLEANUP(json_release) json_t *body = api_sandbox_body(arguments, &task, &error);
    if (!body || (json_object_update(body, target) != 0 && !error_memory(&error)))
        return api_failed(&error);
    CLEANUP(json_release)
    json_t *sandbox =
        api_ask(arguments, &(struct control_call){"POST", NULL, "/sandboxes", body}, &error);
    if (!sandbox)
        return api_failed(&error);
    renewer_task_start(&task, arguments, sandbox);
    if (arguments_has(arguments, "json"))
        return api_print(sandbox);
    printf("%.*s\n", TEXT_ARGUMENTS(text_of(json_member_string(sandbox, "netns"))));
    return EXIT_SUCCESS;
}

const struct command command_attach = {
    .name = "attach",
    .operands = "NAME",
    .summary = "put a sandbox behind the daemon",
    .description =
        "Makes a network namespace, or attaches one that has no other way out, and prints "
        "its path once the policy is enforced. The policy adds to the daemon's. Its secrets "
        "are read by this command.",
    .examples = "podman run --network ns:$(postern attach job-7 --policy job.yaml) IMAGE\n"
                "# A container that was started with --network none.\n"
                "postern attach job-8 --pid 4242 --allow pypi.org --json",
    .groups = (const struct flag_group[]){{"Policy", policy_flags}, {"The sandbox", flags}, {0}},
    .operands_least = 1,
    .operands_most = 1,
    .run = run,
};
