/*
 * Init, which is PID 1 of the workload's namespace, and its messages to and from the supervisor:
 * one struct per SOCK_SEQPACKET datagram. Until it executes the command, the command's process also
 * reports failures on init's socket.
 */
#pragma once

#include "base/error.h"
#include "netns-setup/workload/user.h"
#include "netns-setup/workload/workload.h"

struct init_msg {
    enum init_msg_kind {
        /* To init. */
        INIT_MSG_MAPPED, /* the ids are mapped */
        INIT_MSG_START,  /* the exec spec is written */
        INIT_MSG_SIGNAL, /* `number`, `from_terminal` */
        /* To the supervisor. */
        INIT_MSG_FAILED,  /* `error`, and the status in `number` */
        INIT_MSG_STOPPED, /* by signal `number`, after `continues` SIGCONTs were passed on */
        INIT_MSG_CONTINUED,
        INIT_MSG_MOUNT_REFUSED, /* sent once, and only if the spec takes hints */
        INIT_MSG_ENDED,         /* with status `number`; nothing but init is left */
    } kind;
    int number;
    bool from_terminal;
    unsigned continues;
    struct error error;
};

/* Never blocks. A message is lost only if the peer has exited, or in a flood of signals. */
void init_msg_send(int fd, const struct init_msg *message);
/* Returns 1 for a message, 0 if the peer has exited, and -1 if no message is waiting. */
MUST_USE int init_msg_receive(int fd, struct init_msg *message, bool wait);

struct init_inputs {
    const struct workload_spec *spec;
    const struct workload_user *user;
    int supervisor;     /* for messages */
    int launch;         /* the exec spec's memfd, complete at INIT_MSG_START */
    int socket_listing; /* the host's /proc/net/unix */
};

/* Call in the new process, with every signal blocked. */
_Noreturn void init_main(const struct init_inputs *inputs);
