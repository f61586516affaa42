/* What each operation of the control API does. */
#pragma once

#include "supervisor/control/server.h"
#include "supervisor/sandbox/supervisor.h"

/* Past this many unfinished calls, those that would have to wait for their turn are refused. */
#define CALLS_WAITING_MAX 1024

struct attachments;

/* Starts the operation, and arranges the reply to `call`. `attachments` is NULL for a run. */
void operation_start(struct supervisor *supervisor, struct attachments *attachments,
                     const struct route *route, struct call *call);
