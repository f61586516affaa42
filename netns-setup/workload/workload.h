/*
 * The command of `postern run`, in user, network, mount, PID and IPC namespaces of its own.
 *
 *   supervisor ── init (PID 1: makes the mounts, reaps, reports) ── the command
 *
 * workload_prepare forks init, which sets up while the caller makes the gateway. Nothing of the
 * user's runs before workload_start. All three share the caller's session and process group, so
 * the terminal treats them as one job. If the supervisor dies, the kernel kills the rest.
 *
 * From workload_prepare to workload_free, this module blocks and takes SIGHUP, SIGINT, SIGQUIT,
 * SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH, SIGTSTP and SIGCONT. It passes each on unless the
 * command got it too, and stops the calling process while the command is stopped.
 */
#pragma once

#include "base/error.h"
#include "base/text.h"

#include <ev.h>
#include <sys/resource.h>

/* Where the workload sees the files of a workload_launch. */
#define WORKLOAD_FOLDER "/run/postern"
#define WORKLOAD_SETUP_FAILED 125

/* Every list of strings in this header is NULL or NULL-terminated, and is borrowed for the call. */
struct workload_spec {
    const char *user;  /* NAME or UID, with an optional :GROUP; NULL for whoever called sudo */
    bool allow_mounts; /* for bubblewrap and its like */
    const char *const *sockets;   /* Unix sockets of the host that stay within reach */
    const struct file_view *view; /* NULL leaves the host's files as they are */
    bool hides_terminals;         /* the host's pseudo-terminals, but for the run's own */
    /* Files and folders that the command cannot read. Missing ones are skipped. */
    const char *const *hidden;
    /* Files that the command cannot change. They must exist; pipes and devices are skipped. */
    const char *const *read_only;
    /*
     * Folders that are created if missing, so that the command cannot create them. Either path may
     * be NULL.
     */
    struct workload_dir {
        const char *path;    /* absolute */
        const char *at_home; /* the default, relative to the command's home folder */
    } hidden_dir, read_only_dir;
    const char *const *policies;           /* warn if the command can write their folders */
    const struct rlimit *descriptor_limit; /* NULL keeps this process's */
    /* Asked just before this process stops along with the command. May be NULL. */
    bool (*may_stop)(void *owner);
    /* Receives advice on a flag that the command seems to need. May be NULL. */
    void (*hint)(void *owner, const char *text);
};

struct workload_file {
    const char *name; /* in WORKLOAD_FOLDER */
    struct text content;
    const char *const *covers; /* existing paths to mount it over */
};

struct workload_launch {
    char *const *argv;           /* NULL does the set-up, runs nothing and exits with 0 */
    bool clear_env;              /* inherit only PATH, HOME, TERM and their like */
    const char *const *keep;     /* NAME to inherit regardless, or NAME=VALUE */
    const char *const *withhold; /* NAMEs never to inherit */
    const char *const *secrets;  /* values: no variable that holds one is inherited */
    const char *const *set;      /* NAME=VALUE, overriding all the above */
    const char *const *sockets;  /* as in the spec */
    const struct workload_file *files;
    size_t file_count;
};

/*
 * Called once, from the loop, when no process of the workload is left; it may free the workload.
 * `status` is as a shell gives it. `error` is NULL unless the command could not be run (125, 126
 * or 127), which may be reported before workload_start. The caller prints it.
 */
typedef void workload_ended(void *owner, int status, const struct error *error);

/*
 * Init is a copy of this process, and wipes only its copy of the arguments and environment: call
 * this before reading any secret or key, and before changing how any signal but SIGPIPE and
 * SIGXFSZ is handled. Returns NULL on failure.
 */
MUST_USE struct workload *workload_prepare(struct ev_loop *loop, const struct workload_spec *spec,
                                           workload_ended *ended, void *owner, struct error *error);
/* The network namespace, with ids mapped. The descriptor lasts as the workload does. */
int workload_network(const struct workload *workload);
/* Lets the command run as soon as set-up is complete. Does not wait for that. */
MUST_USE bool workload_start(struct workload *workload, const struct workload_launch *launch,
                             struct error *error);
/* Kills every process of the workload. `ended` follows, with 137. */
void workload_kill(struct workload *workload);
/* Kills what is left and waits for the kernel to take the mounts down, so call it last. */
void workload_free(struct workload *workload);
