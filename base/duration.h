/* Durations as users type them. */
#pragma once

#include "base/common.h"

#define DURATION_FORM "a duration of up to a year; write one like 90s, 10m or 1h30m"

/* Such as 90, 90s, 10m or 1h30m. Leaves *seconds alone on failure. */
MUST_USE bool duration_parse(const char *text, double *seconds);
