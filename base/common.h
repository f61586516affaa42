/* The few attributes and macros that every folder uses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MUST_USE __attribute__((warn_unused_result))
#define UNUSED __attribute__((unused))
#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define ARRAY_LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

/*
 * Frees a variable at the end of its scope: `CLEANUP(fd_close) int fd = ...`. Use fd_take() to pass
 * ownership on.
 */
#define CLEANUP(function) __attribute__((cleanup(function)))

/* A broken invariant ends the process, in every build. Do not use it to check a peer's input. */
#define INVARIANT(condition) \
    ((condition) ? (void)0 : invariant_broken(#condition, __FILE__, __LINE__))
_Noreturn void invariant_broken(const char *condition, const char *file, int line);

/* Closes *fd unless it is negative, and sets it to -1. Keeps errno. */
void fd_close(int *fd);
/* Returns *fd and sets it to -1: the caller now owns it. */
MUST_USE int fd_take(int *fd);
/* For CLEANUP(pointer_free): takes the address of any pointer from malloc. */
void pointer_free(void *address_of_pointer);
/* The same for a string that may hold a secret, which is zeroed first. */
void string_wipe(char **string);

static inline size_t size_min(size_t a, size_t b)
{
    return a < b ? a : b;
}
