/* How the supervisor starts its two helper programs, which are installed beside `postern`. */
#pragma once

#include "base/error.h"

#define MONITOR_PROGRAM "postern-monitor"
#define PROXY_PROGRAM "postern-proxy"

/* The descriptors that a child starts with, beside standard error. */
#define SUPERVISOR_CHANNEL_FD 3
#define PROXY_MONITOR_CHANNEL_FD 4
#define MONITOR_STATUS_FD 4 /* holds a struct monitor_status */

/* Checks that a supervisor of this version started the process, and gives the process its name. */
MUST_USE bool child_check_start(int argc, char **argv, struct error *error);
