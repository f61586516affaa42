/* Reads the monotonic, boot and wall clocks. */
#pragma once

#include "base/common.h"

/* For durations: never jumps. */
uint64_t clock_monotonic_us(void);
/* For deadlines: never jumps, counts a suspend, and is the same for all processes of one boot. */
uint64_t clock_boot_ms(void);
/* For time stamps: milliseconds since 1970. */
uint64_t clock_wall_ms(void);
