/*
 * The supervisor's handle on a monitor or a proxy. The supervisor's state is authoritative: a child
 * that refuses a command, stops answering or breaks the protocol is killed, and its replacement is
 * sent the whole state again. So a command whose waitgroup ends `interrupted` has still taken
 * effect.
 */
#pragma once

#include "ipc/command.h"
#include "supervisor/waitgroup.h"

/* A child that owes an answer and gives none for this long is killed. */
#define CHILD_SILENCE_SECONDS 5

/* Opened at the start, so that an upgrade does not change what a running supervisor starts. */
struct program {
    const char *name;
    int fd;
};

MUST_USE bool program_open(struct program *program, const char *name, struct error *error);

struct child_handlers {
    /* Any report but REPORT_DONE. Returns false if this child may not send it. */
    bool (*on_report)(void *owner, const struct ipc_report *report);
    /*
     * The process has been reaped; `why` is NULL for exit status 0. Free the child here, which
     * releases the waitgroups that waited for it.
     */
    void (*on_exit)(void *owner, const char *why);
    /* May be NULL. True while a disk blocks the child, which is then neither killed nor awaited. */
    bool (*is_blocked)(void *owner);
    /*
     * If false, the child's stderr is a socket, whose content is shown only after the child has
     * failed.
     */
    bool shares_stderr;
};

enum answer_mode {
    ANSWER_NONE,
    ANSWER_REQUIRED, /* an error kills the child */
    ANSWER_CHECKED,  /* an error fails the waitgroup */
    /* As ANSWER_CHECKED; CHILD_SILENCE_SECONDS also fails it, but kills no child. */
    ANSWER_FROM_LOG,
};

struct child_call {
    enum answer_mode answer;
    struct waitgroup *waitgroup; /* held until the answer; may be NULL */
    const int *fds;              /* borrowed */
    size_t fd_count;
};

/* `fourth_fd` is borrowed, and becomes the child's descriptor 4. NULL on failure. */
MUST_USE struct child *child_start(struct ev_loop *loop, const struct program *program,
                                   int fourth_fd, const struct child_handlers *handlers,
                                   void *owner, struct error *error);
/* A process that still runs sees its channel close, and has `grace_ms` to exit. Takes NULL. */
void child_free(struct child *child, int grace_ms);
/* Closes the channel, so that the process can exit while others do. Then call child_free. */
void child_dismiss(struct child *child);

/* A child that cannot be sent a command is killed. With NULL, the waitgroup is `interrupted`. */
void child_send(struct child *child, struct ipc_command *command, struct child_call call);
/* Holds the waitgroup until the process has exited. */
void child_await_exit(struct child *child, struct waitgroup *waitgroup);
void child_kill(struct child *child, const char *why);

/* 0 for NULL, or once it has been killed. */
pid_t child_pid(const struct child *child);
size_t child_backlog(const struct child *child);

/* How long to wait before replacing a child: doubles while children keep failing early. */
struct restart_delay {
    double seconds;
    uint64_t started_us;
};

void restart_delay_note_start(struct restart_delay *delay);
double restart_delay_next(struct restart_delay *delay);
