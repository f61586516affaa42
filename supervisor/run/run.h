/* `postern run`: the supervisor with one sandbox, whose sandbox is a command that it starts. */
#pragma once

#include "supervisor/files/layout.h"
#include "supervisor/run/publish.h"

#define RUN_DENIED 123
#define RUN_TIMED_OUT 124

/* Lists of strings end in NULL. */
struct run_settings {
    struct settings shared;
    char *const *argv;
    const char *name; /* NULL for a run that cannot be controlled */
    const char *learn;
    const char *user;
    const char **sockets, **variables;
    struct files_request files;
    bool quiet, fail_on_deny, allow_mounts, clear_env;
    double timeout; /* in seconds; 0 for none */
    struct published published[PUBLISHED_MAX];
    uint16_t host_ports[HOST_PORTS_MAX];
    size_t published_count, host_port_count;
};

/* Returns the exit status, having reported any failure of its own. */
int run_main(const struct run_settings *settings);
