/* For a command that composes its whole answer before it prints any. */
#pragma once

#include "base/buffer.h"

/* Writes it to standard output. If it is incomplete or cannot be written, says so and fails. */
MUST_USE bool output_write(const struct buffer *answer);
