/*
 * Kernel settings of the current network namespace. None bears on what can get out, so where they
 * cannot be written, as in a container with a read-only /proc/sys, they are left as they are.
 * `alone` is that of struct gateway_options.
 */
#pragma once

#include <stdbool.h>

/* Otherwise only a few refusals a second are answered by ICMP, and the rest seem to hang. */
void sysctl_answer_every_refusal(bool alone);
/* Pings never pass, but without this they would fail before they could be logged. */
void sysctl_allow_ping(bool alone);
