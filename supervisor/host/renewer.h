/*
 * A renewer is a process that runs secrets' commands and follows their files, so that a supervisor
 * never waits for either. It is started by the program that was given the flags: `run`, `serve`, or
 * the client `attach`, so it never has more rights than that program's caller. cli/renewer.c is its
 * loop.
 *
 * Its secrets are a JSON object of {NAME: STATE}. A STATE has `name`, and:
 *
 *   command         the command, which never goes to a daemon
 *   variables       from user_command_variables; likewise
 *   file            or else the file
 *   value           the latest good value, once there is one
 *   expires_ms      when that expires, by the wall clock, if that is known
 *   due_ms          when the command runs next
 *   retry_ms        the delay after the latest failure
 *   renewing        true while it runs
 *   error           why the latest attempt failed
 *
 * The renewer has a stream socket to the supervisor, and writes a line with a secret's STATE
 * whenever that changes. The supervisor, whose end is sandbox/renewal.h, writes a line with a NAME
 * to have it renewed at once, and an empty line once the sandbox is gone.
 */
#pragma once

#include "netns-setup/workload/paths.h"
#include "rules/policy.h"
#include "supervisor/host/secrets.h"

#define RENEWER_COMMAND "renew-secrets"
#define RENEWER_CHANNEL_FD 3
#define RENEWER_LINE_MAX (8 * SECRET_VALUE_MAX)
/* The daemon's whole answer to POST /v1/sandboxes/NAME/renewer, after which the lines begin. */
#define RENEWER_ACCEPTED \
    "HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: postern-renewer\r\n\r\n"

/*
 * Returns the states for `commands`, which is {NAME: COMMAND} or NULL, and with `follows_files` for
 * the secrets of `policy` that come from regular files. Runs each command for the first time. Fails
 * if one fails, or names no secret of `policy`. `writable` has the folders that the sandbox is
 * known to write: commands load no code from them, and no file in them is followed.
 */
MUST_USE json_t *renewer_prepare(const struct policy *policy, json_t *commands, bool follows_files,
                                 const struct path_list *writable, struct error *error);
/* {NAME: VALUE} from those states. */
MUST_USE json_t *renewer_values(json_t *states, struct error *error);
/* Runs the command again, and updates the state. `cancel_fd` is as for a secret_command. */
void renewer_run_again(json_t *state, int cancel_fd);

/*
 * Starts a renewer for `states`. `channel` is borrowed. With
 * `daemon`, which is {control, sandbox, id}, it connects again when the channel closes, for as long
 * as that sandbox exists. Without, it exits.
 */
MUST_USE bool renewer_start(json_t *states, json_t *daemon, int channel, struct error *error);
