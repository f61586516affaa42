/* `postern run`: a supervisor with one sandbox, in which it starts a command. */
#pragma once

#include "supervisor/run/settings.h"

#define RUN_DENIED 123
#define RUN_TIMED_OUT 124

/* Returns the exit status, having reported any failure of its own. */
int run_main(struct run_settings *settings);
