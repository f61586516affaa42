#pragma once

#include "base/error.h"

/* As confine_process, with the system calls that a monitor needs. */
MUST_USE bool confine_monitor(const int *kept_fds, size_t kept_count, struct error *error);
