#include "cli/workload_flags.h"

#include "cli/flag_values.h"
#include "supervisor/json_util.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const struct flag files_flags[] = {
    {"write", "PATH", true, "let the command change this; all else is read-only, and ~ is empty"},
    {"read", "PATH", true, "let the command read this; otherwise as --write"},
    {"hide", "PATH", true, "keep the command from reading this"},
    {"home", "DIR", false, "keep the command's home folder here, from one run to the next"},
    {0},
};

const struct flag workload_flags[] = {
    {"publish", "[HOST_PORT:]PORT", true, "let the host's loopback reach this port inside"},
    {"host-port", "PORT", true, "let the command reach this port of the host's loopback"},
    {"socket", "PATH", true, "let the command connect to this Unix socket of the host"},
    {"allow-mounts", NULL, false, "let the command mount, as bubblewrap must"},
    {"clear-env", NULL, false, "pass on only PATH, HOME, TERM and a few similar variables"},
    {"env", "NAME[=VALUE]", true, "pass on this variable, or set it"},
    {0},
};

bool workload_flags_add_sources(const struct arguments *arguments, json_t *sources,
                                struct error *error)
{
    for (enum run_key key = 0; key < RUN_KEY_COUNT; key++) {
        char flag[32];
        (void)snprintf(flag, sizeof flag, "%s", run_key_names[key]);
        for (char *mark; (mark = strchr(flag, '_'));)
            *mark = '-';
        json_t *values = json_array();
        const char *value;
        for (size_t position = 0; (value = arguments_next(arguments, flag, &position));)
            json_collect(&values, json_string(run_key_is_switch(key) ? "true" : value));
        if (json_object_set_new(sources, run_key_names[key], values) != 0)
            return error_set(error, "the value of --%s is not UTF-8, or memory ran out", flag);
    }
    return true;
}

bool files_flags_read(const struct arguments *arguments, struct files_request *request,
                      struct error *error)
{
    request->home = arguments_value(arguments, "home");
    for (size_t i = 0; i < FILE_ACCESS_COUNT; i++)
        if (!(request->paths[i] = flag_values(arguments, run_key_names[i], error)))
            return false;
    return true;
}

void files_flags_free(struct files_request *request)
{
    for (size_t i = 0; i < FILE_ACCESS_COUNT; i++)
        free(request->paths[i]);
}
