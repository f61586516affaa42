/* Messages from within the loop, where waiting for stderr would hold up every sandbox and `cut`. */
#pragma once

#include "base/common.h"

#include <ev.h>

/* Bytes of messages that may wait for a stalled disk. */
#define REMARKS_MAX (64 * 1024)

/* Between these two calls, messages to a regular file are written by a job. */
void remarks_open(struct ev_loop *loop);
void remarks_close(void);

bool stderr_has_room(void);
/* As warn_user, but dropped if the reader of stderr has stalled. */
void remark(const char *format, ...) PRINTF_LIKE(1, 2);
