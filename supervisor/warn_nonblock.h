/*
 * Warnings from inside the event loop, where blocking on stderr would delay every sandbox and
 * `cut`.
 */
#pragma once

#include "base/common.h"

#include <ev.h>

/* Bytes of messages that may wait for a stalled disk. */
#define REMARKS_MAX (64 * 1024)

/* Between these two calls, messages to a regular file are written by a job. */
void warn_nonblock_open(struct ev_loop *loop);
void warn_nonblock_close(void);

bool stderr_has_room(void);
/* As warn_user, but dropped if the reader of stderr has stalled. */
void warn_nonblock(const char *format, ...) PRINTF_LIKE(1, 2);
