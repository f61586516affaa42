/* `postern run`: the supervisor with one sandbox, whose sandbox is a command that it starts. */
#pragma once

#include "supervisor/run/settings.h"

#define RUN_DENIED 123
#define RUN_TIMED_OUT 124

/* Returns the exit status, having reported any failure of its own. */
int run_main(struct run_settings *settings);
