#include "cli/commands.h"

/* Confining a command. */
extern const struct command command_run, command_recover;

/* The daemon and its clients. */
extern const struct command command_serve, command_attach, command_assign, command_ask,
    command_grant, command_revoke, command_detach, command_ls, command_reload, command_cut,
    command_resume, command_verify, command_metrics_server;

/* Secrets. */
extern const struct command command_renewer;

/* Policies. */
extern const struct command command_check, command_explain, command_presets;

/* Logs. */
extern const struct command command_learn, command_learn_child;
extern const struct command command_replay;
extern const struct command command_log;
extern const struct command command_report;
extern const struct command command_prune;

/* Setting up. */
extern const struct command command_ca;
extern const struct command command_doctor;
extern const struct command command_manual, command_complete;

const struct command *const commands[] = {
    /* Confining a command. */
    &command_run,
    &command_recover,
    /* The daemon and its clients. */
    &command_serve,
    &command_metrics_server,
    &command_attach,
    &command_assign,
    &command_ask,
    &command_grant,
    &command_revoke,
    &command_detach,
    &command_ls,
    &command_reload,
    &command_cut,
    &command_resume,
    &command_verify,
    /* Secrets. */
    &command_renewer,
    /* Policies. */
    &command_check,
    &command_explain,
    &command_presets,
    /* Logs. */
    &command_learn,
    &command_learn_child,
    &command_replay,
    &command_log,
    &command_report,
    &command_prune,
    /* Setting up. */
    &command_ca,
    &command_doctor,
    &command_manual,
    &command_complete,
    NULL,
};
