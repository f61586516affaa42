#include "netns-setup/workload/workload.h"

#include "netns-setup/diagnose.h"
#include "netns-setup/gateway/namespace.h"
#include "netns-setup/workload/exec_spec.h"
#include "netns-setup/workload/host_sockets.h"
#include "netns-setup/workload/init.h"
#include "netns-setup/workload/jobctl.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define NAMESPACES (CLONE_NEWUSER | CLONE_NEWNET | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC)
#define EXIT_KILLED (128 + SIGKILL)

struct workload {
    struct ev_loop *loop;
    ev_io messages, signals;
    struct workload_user user;
    struct jobctl jobctl;
    pid_t init; /* 0 once reaped */
    int socket, launch, network;
    struct init_msg failure; /* of kind INIT_MSG_FAILED, if there was one */
    workload_ended *ended;
    bool (*may_stop)(void *owner);
    void (*hint)(void *owner, const char *text);
    void *owner;
    char *needed_socket; /* to suggest if the command fails */
};

/* waitpid on init returns only when every other process of its PID namespace is gone. */
static void init_reap(struct workload *workload)
{
    if (workload->init <= 0)
        return;
    kill(workload->init, SIGKILL);
    while (waitpid(workload->init, NULL, __WALL) < 0 && errno == EINTR)
        continue;
    workload->init = 0;
}

static void hint_socket(const struct workload *workload)
{
    char text[1024];
    (void)snprintf(text, sizeof text,
                   "the host's Unix sockets are out of reach; if the command failed for that "
                   "reason, add --socket %s",
                   workload->needed_socket);
    workload->hint(workload->owner, text);
}

static void report_end(struct workload *workload, int status)
{
    ev_io_stop(workload->loop, &workload->messages);
    ev_io_stop(workload->loop, &workload->signals);
    jobctl_reclaim_terminal(&workload->jobctl);
    const struct init_msg failure = workload->failure;
    if (failure.kind == INIT_MSG_FAILED)
        workload->ended(workload->owner, failure.number, &failure.error);
    else
        workload->ended(workload->owner, status, NULL);
}

static void on_message(UNUSED struct ev_loop *loop, ev_io *watcher, UNUSED int events)
{
    struct workload *workload = CONTAINER_OF(watcher, struct workload, messages);
    struct init_msg message;
    int got = init_msg_receive(workload->socket, &message, false);
    if (got < 0)
        return;
    if (got == 0) {
        init_reap(workload);
        report_end(workload, EXIT_KILLED);
    } else if (message.kind == INIT_MSG_ENDED) {
        if (message.number != 0 && workload->needed_socket &&
            workload->failure.kind != INIT_MSG_FAILED)
            hint_socket(workload);
        report_end(workload, message.number);
    } else if (message.kind == INIT_MSG_MOUNT_REFUSED) {
        workload->hint(workload->owner,
                       "refused a mount; if the command makes a sandbox of its own, "
                       "as bubblewrap does, add --allow-mounts");
    } else if (message.kind == INIT_MSG_FAILED) {
        workload->failure = message;
    } else if (message.kind == INIT_MSG_STOPPED &&
               jobctl_stop_is_due(&workload->jobctl, &message) &&
               (!workload->may_stop || workload->may_stop(workload->owner))) {
        jobctl_stop(&workload->jobctl, &message);
    }
}

static void on_signal(UNUSED struct ev_loop *loop, ev_io *watcher, UNUSED int events)
{
    jobctl_pass_signals(&CONTAINER_OF(watcher, struct workload, signals)->jobctl);
}

/* Init is cloned without an exit signal, so no other code reaps it and its pid cannot be reused. */
static bool init_clone(struct workload *workload, const struct init_inputs *inputs,
                       struct error *error)
{
    /*
     * Only root can write the id maps of a process that is not dumpable. Init clears the flag
     * later.
     */
    int dumpable = prctl(PR_GET_DUMPABLE, 0, 0, 0, 0);
    prctl(PR_SET_DUMPABLE, 1, 0, 0, 0);
    workload->init = (pid_t)syscall(SYS_clone, NAMESPACES, NULL, NULL, NULL, NULL);
    if (workload->init == 0)
        init_main(inputs);
    if (workload->init < 0)
        error_system(error, "cannot make the sandbox's namespaces");
    prctl(PR_SET_DUMPABLE, dumpable == 1, 0, 0, 0);
    return workload->init > 0;
}

static bool init_start(struct workload *workload, const struct workload_spec *spec,
                       struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return error_system(error, "cannot make a socket pair");
    workload->socket = ends[0];
    CLEANUP(fd_close) int far_end = ends[1];
    CLEANUP(fd_close) int listing = open("/proc/net/unix", O_RDONLY | O_CLOEXEC);
    if (listing < 0) {
        error_system(error, "cannot open /proc/net/unix");
        return error_remedy(error, "Postern needs /proc to be mounted");
    }
    workload->launch = memfd_create("launch", MFD_CLOEXEC);
    if (workload->launch < 0)
        return error_system(error, "cannot make a memory file");
    const struct init_inputs inputs = {spec, &workload->user, far_end, workload->launch, listing};
    if (!jobctl_open(&workload->jobctl, error))
        return false;
    if (!init_clone(workload, &inputs, error) || !user_map(&workload->user, workload->init, error))
        return diagnose_namespaces(error);
    workload->network = namespace_open_pid(workload->init, error);
    if (workload->network < 0)
        return false;
    init_msg_send(workload->socket, &(struct init_msg){.kind = INIT_MSG_MAPPED});
    jobctl_begin(&workload->jobctl, workload->socket);
    return true;
}

struct workload *workload_prepare(struct ev_loop *loop, const struct workload_spec *spec,
                                  workload_ended *ended, void *owner, struct error *error)
{
    struct workload *workload = malloc(sizeof *workload);
    if (!workload) {
        error_memory(error);
        return NULL;
    }
    *workload = (struct workload){.loop = loop,
                                  .jobctl.signals = -1,
                                  .ended = ended,
                                  .may_stop = spec->may_stop,
                                  .hint = spec->hint,
                                  .owner = owner};
    workload->socket = workload->launch = workload->network = -1;
    if (!user_choose(&workload->user, spec->user, error) || !init_start(workload, spec, error)) {
        workload_free(workload);
        return NULL;
    }
    ev_io_init(&workload->messages, on_message, workload->socket, EV_READ);
    ev_io_init(&workload->signals, on_signal, workload->jobctl.signals, EV_READ);
    ev_io_start(loop, &workload->messages);
    ev_io_start(loop, &workload->signals);
    return workload;
}

int workload_network(const struct workload *workload)
{
    return workload->network;
}

bool workload_start(struct workload *workload, const struct workload_launch *launch,
                    struct error *error)
{
    if (!exec_spec_write(workload->launch, launch, &workload->user, error))
        return false;
    fd_close(&workload->launch);
    if (workload->hint)
        workload->needed_socket = host_sockets_guess_needed(launch->argv, launch->sockets);
    jobctl_pass_signals(&workload->jobctl);
    init_msg_send(workload->socket, &(struct init_msg){.kind = INIT_MSG_START});
    return true;
}

void workload_kill(struct workload *workload)
{
    if (workload->init > 0)
        kill(workload->init, SIGKILL);
}

void workload_free(struct workload *workload)
{
    if (!workload)
        return;
    ev_io_stop(workload->loop, &workload->messages);
    ev_io_stop(workload->loop, &workload->signals);
    init_reap(workload);
    jobctl_close(&workload->jobctl);
    fd_close(&workload->socket);
    fd_close(&workload->launch);
    fd_close(&workload->network);
    user_free(&workload->user);
    free(workload->needed_socket);
    free(workload);
}
