/* Starts and ends a monitor, and saves its ledgers and writes its log after each round of tasks. */
#pragma once

#include "monitor/sandbox.h"

/* `monitor` is zeroed. Owns the loop and both descriptors. After a failure the process must exit.
 */
MUST_USE bool monitor_open(struct monitor *monitor, struct ev_loop *loop, int supervisor_fd,
                           int status_fd, struct error *error);
/* Writes what the log will still take. */
void monitor_close(struct monitor *monitor);
