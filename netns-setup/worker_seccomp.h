/* The system calls that a worker may make. */
#pragma once

#include "base/error.h"

/* Builds that check for leaks or count lines must reach files, and more calls, as they exit. */
#if defined(__SANITIZE_ADDRESS__) || defined(POSTERN_COVERAGE)
#define CONFINE_INSTRUMENTED true
#else
#define CONFINE_INSTRUMENTED false
#endif

/* From here on, any other call kills the process. */
MUST_USE bool confine_calls(struct error *error);
