/* Takes from a worker all that it does not need, for good. */
#pragma once

#include "base/error.h"

/*
 * Call in the worker's own process, with one thread, just before worker_main. Closes every
 * descriptor but `channel_fd` and stderr, leaves the terminal's session, and ignores SIGPIPE and
 * SIGXFSZ. On failure the process must exit.
 */
MUST_USE bool confine_worker(int channel_fd, struct error *error);
