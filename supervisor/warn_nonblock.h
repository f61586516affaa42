/* Messages from within the loop, where waiting for stderr would hold up every sandbox and `cut`. */
#pragma once

#include "base/common.h"

bool stderr_has_room(void);
/* As warn_user, but dropped if the reader of stderr has stalled. */
void remark(const char *format, ...) PRINTF_LIKE(1, 2);
