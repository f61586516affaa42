/*
 * Bounds a write to a pipe or terminal that a workload shares. Asking first whether it has room is
 * not enough: the workload can fill it in between, and there would be no more `cut` or timeout.
 * Nor can it be made non-blocking, since the caller's shell has it too.
 */
#pragma once

#include <signal.h>
#include <sys/time.h>

struct write_timeout {
    struct sigaction action;
    sigset_t mask;
    struct itimerval timer;
};

/* Until the end, a system call that waits is cut short within 10 ms, as by any signal. */
struct write_timeout write_timeout_begin(void);
/* For CLEANUP. */
void write_timeout_end(const struct write_timeout *former);
