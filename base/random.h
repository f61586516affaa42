/* Randomness from the kernel. Both functions end the process if the kernel refuses. */
#pragma once

#include <stddef.h>

void random_bytes(void *bytes, size_t count);
/* Writes size - 1 lower-case hex digits and a NUL. */
void random_hex(char *hex, size_t size);
