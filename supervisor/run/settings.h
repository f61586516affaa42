/* What `postern run` was asked to do: its flags, completed by the policy's `run` key. */
#pragma once

#include "supervisor/files/layout.h"
#include "supervisor/run/publish.h"

/* Lists of strings end in NULL. */
struct run_settings {
    struct settings shared;
    char *const *argv;
    const char *name; /* from --name; without one, the policy may give the run a name */
    const char *learn;
    const char *user;
    const char **sockets, **variables; /* from malloc */
    struct files_request files;
    bool quiet, fail_on_deny, allow_mounts, clear_env;
    double timeout; /* in seconds; 0 for none */
    struct published published[PUBLISHED_MAX];
    uint16_t host_ports[HOST_PORTS_MAX];
    size_t published_count, host_port_count;
};

/* Each takes the value of the flag. Add the published ports first. */
MUST_USE bool run_settings_publish(struct run_settings *settings, const char *given,
                                   struct error *error);
MUST_USE bool run_settings_host_port(struct run_settings *settings, const char *given,
                                     struct error *error);
/* Adds the policy's values to the flags', which take precedence. Borrows the policy's strings. */
MUST_USE bool run_settings_add_policy(struct run_settings *settings, const struct policy *policy,
                                      struct error *error);
