/*
 * The settings that `run` and `serve` share. Strings are borrowed for as long as the supervisor
 * lasts.
 */
#pragma once

#include "base/subnet.h"
#include "supervisor/host/parent.h"

struct settings {
    json_t *sources;         /* of the policy, as rules/load.h describes them */
    json_t *secret_commands; /* {NAME: COMMAND} */
    bool watches_files;      /* --cluster reloads the policy when a secret's file changes */
    json_t *labels;
    json_t *resolvers;         /* "ADDR:PORT"; empty to follow resolv.conf */
    const char **upstream_cas; /* ends in NULL */
    const char *ca_folder;
    const char *log;
    const char *control;
    char *ask_command;  /* an absolute path, or NULL */
    double ask_timeout; /* in seconds */
    struct parent_settings parent;
    struct subnet plan;
    bool log_programs;
};
