/*
 * Limits the time of a write to a pipe or terminal that a workload shares. Polling first is not
 * enough: the workload can fill the pipe before the write, and the blocked supervisor would handle
 * no `cut` or timeout. The descriptor cannot be made non-blocking either, because the caller's
 * shell shares it.
 */
#pragma once

#include <signal.h>
#include <sys/time.h>

struct write_timeout {
    struct sigaction action;
    sigset_t mask;
    struct itimerval timer;
};

/* Until write_timeout_end, a signal interrupts any blocking system call within 10 ms. */
struct write_timeout write_timeout_begin(void);
/* For CLEANUP. */
void write_timeout_end(const struct write_timeout *former);
