/* Starts one of Postern's own programs, which then confines itself. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

#define SPAWN_FDS_MAX 5

/*
 * fds[i] is borrowed and becomes the process's descriptor i; with -1 it inherits the caller's. The
 * process has its own session, and gets no environment variable that could hold a secret. Returns
 * its id, or -1 with errno set.
 */
MUST_USE pid_t spawn_own_program(const char *path, const char *const *argv,
                                 const int fds[SPAWN_FDS_MAX]);

/* Shows the first lines that such a process wrote to `fd`, as text that is not to be trusted. */
void spawn_show_stderr(int fd, const char *prefix);
