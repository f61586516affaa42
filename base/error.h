/* Why something failed, as a message for the user: "cause; remedy". The failing function fills it.
 */
#pragma once

#include "base/common.h"

struct error {
    int number; /* the kernel's error number, or 0 */
    char message[1024];
};

/* All return false, so that a failure reads `return error_set(error, ...)`. */
bool error_set(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);
/* As error_set, then ": " and the text of errno, which is kept in `number`. */
bool error_system(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);
/* Puts the text and ": " before the message. */
bool error_prefix(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);
/* Puts "; " and the text after the message. */
bool error_remedy(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);
bool error_memory(struct error *error);

/* Writes "postern: TEXT\n" to stderr in one write, with control characters replaced by "?". */
void warn_user(const char *format, ...) PRINTF_LIKE(1, 2);
