#include "supervisor/run/run.h"

#include "cli/commands.h"
#include "cli/flag_values.h"
#include "cli/policy_flags.h"
#include "cli/supervisor_flags.h"
#include "cli/workload_flags.h"
#include "supervisor/json_util.h"

#include <stdint.h>
#include <stdlib.h>

static const struct flag run_flags[] = {
    {"name", "NAME", false, "name the run, so that grant, reload and cut can reach it"},
    LABEL_FLAG,
    {"log", "FILE", false, "append the log here (default: a new file in $XDG_STATE_HOME/postern)"},
    {"log-programs", NULL, false, "name the program in records of allowed traffic too"},
    {"learn", "FILE", false, "run in audit mode, then add what was used to this policy file"},
    {"quiet", NULL, false, "give no hints and no summary"},
    {"fail-on-deny", NULL, false, "exit 123 if the command succeeds but anything was denied"},
    {"timeout", "DURATION", false, "kill the command after this long, and exit 124"},
    {"user", "USER[:GROUP]", false, "when root, run as this user (default: whoever called sudo)"},
    {"control", "SOCKET", false, "where a named run listens for commands"},
    {0},
};

static bool read_ports(const struct arguments *arguments, struct run_settings *settings,
                       struct error *error)
{
    const char *given;
    for (size_t position = 0; (given = arguments_next(arguments, "publish", &position));)
        if (!run_settings_publish(settings, given, error))
            return false;
    for (size_t position = 0; (given = arguments_next(arguments, "host-port", &position));)
        if (!run_settings_host_port(settings, given, error))
            return false;
    return true;
}

static bool read_flags(const struct arguments *arguments, struct run_settings *settings,
                       struct error *error)
{
    if (!settings_read(arguments, &settings->shared, error))
        return false;
    if (settings->learn && json_object_set_new(settings->shared.sources, "audit", json_true()) != 0)
        return error_memory(error);
    if (settings->shared.control && !settings->name)
        return error_set(error, "--control needs --name, by which commands find the run");
    return (!settings->name || name_check(settings->name, error)) &&
           (settings->sockets = flag_values(arguments, "socket", error)) &&
           (settings->variables = flag_values(arguments, "env", error)) &&
           files_flags_read(arguments, &settings->files, error) &&
           flag_duration(arguments, "timeout", &settings->timeout, error) &&
           read_ports(arguments, settings, error);
}

static int run(const struct arguments *arguments)
{
    struct run_settings settings = {
        .argv = arguments->operands,
        .name = arguments_value(arguments, "name"),
        .learn = arguments_value(arguments, "learn"),
        .user = arguments_value(arguments, "user"),
        .quiet = arguments_has(arguments, "quiet"),
        .fail_on_deny = arguments_has(arguments, "fail-on-deny"),
        .allow_mounts = arguments_has(arguments, "allow-mounts"),
        .clear_env = arguments_has(arguments, "clear-env"),
    };
    struct error error;
    int status = read_flags(arguments, &settings, &error)
                     ? run_main(&settings)
                     : arguments_misuse(arguments, "%s", error.message);
    settings_free(&settings.shared);
    files_flags_free(&settings.files);
    free(settings.sockets);
    free(settings.variables);
    return status;
}

const struct command command_run = {
    .name = "run",
    .operands = "-- COMMAND...",
    .summary = "run a command that can reach only what the policy allows",
    .description =
        "Runs COMMAND in a network of its own, whose only way out is Postern. With no policy, "
        "nothing is allowed. It needs no root and no daemon. Exits as the command did, or 128+N "
        "for a signal; 123 is --fail-on-deny, 124 is --timeout, 125 is Postern's own failure, and "
        "126 and 127 are as in a shell.",
    .examples =
        "postern run --agent claude-code -- claude\n"
        "postern run --allow pypi.org --allow files.pythonhosted.org -- pip download requests\n"
        "# Find out what a build needs, then hold it to that.\n"
        "postern run --learn policy.yaml -- make build\n"
        "postern run --policy policy.yaml -- make build\n"
        "# Read one organisation, with a token that the agent never holds.\n"
        "postern run --allow 'GET https://api.github.com/repos/acme/**' "
        "--secret GITHUB_TOKEN=api.github.com -- agent",
    .groups = (const struct flag_group[]){{"Policy", policy_flags},
                                          {"The run", run_flags},
                                          {"The command", workload_flags},
                                          {"Files", files_flags},
                                          {"Asking", asking_flags},
                                          {"Upstream", upstream_flags},
                                          {0}},
    .operands_least = 1,
    .operands_most = SIZE_MAX,
    .wraps = true,
    .run = run,
};
