/*
 * What the supervisor and init say to each other, one structure per SOCK_SEQPACKET datagram. The
 * command's process also reports on init's end, which it loses when it executes the command.
 */
#pragma once

#include "base/error.h"

struct message {
    enum message_kind {
        /* To init. */
        MESSAGE_MAPPED, /* the ids are mapped */
        MESSAGE_START,  /* the launch is written */
        MESSAGE_SIGNAL, /* `number`, `from_terminal` */
        /* To the supervisor. */
        MESSAGE_FAILED,  /* `error`, and the status in `number` */
        MESSAGE_STOPPED, /* by signal `number`, after `continues` SIGCONTs were passed on */
        MESSAGE_CONTINUED,
        MESSAGE_MOUNT_REFUSED, /* sent once, and only if the spec takes hints */
        MESSAGE_ENDED,         /* with status `number`; nothing but init is left */
    } kind;
    int number;
    bool from_terminal;
    unsigned continues;
    struct error error;
};

/* Never blocks. A failure shows as the end of the other side, or loses a signal in a flood. */
void message_send(int fd, const struct message *message);
/* As recv: positive for a message, 0 once the other side is gone, negative if none waits. */
MUST_USE int message_receive(int fd, struct message *message, bool wait);
/* Reports a failure and ends the process. */
_Noreturn void message_fail(int fd, int status, const struct error *error);
/* Ends a process that must not run the supervisor's exit handlers. */
_Noreturn void process_leave(int status);
