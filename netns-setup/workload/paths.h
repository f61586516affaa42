/* Lists of paths. An addition that fails sets `failed`, so callers check once, at the end. */
#pragma once

#include "base/error.h"

struct path_list {
    char **items;
    size_t count, capacity;
    bool failed;
};

void path_list_add(struct path_list *paths, const char *format, ...) PRINTF_LIKE(2, 3);
/* Adds the matches of a shell pattern, which is relative to `dir` unless `dir` is empty. */
void path_list_add_matches(struct path_list *paths, const char *dir, const char *pattern);
/* Adds each folder, symbolic link and file that opening `path` passes through, by its real name. */
void path_list_add_components(struct path_list *paths, const char *path);
/* Returns the items followed by NULL, as execve takes them, or NULL if an addition failed. */
char **path_list_terminate(struct path_list *paths);
/* Removes duplicates, and orders the contents of a folder before the folder. */
void path_list_sort(struct path_list *paths);
/* The first item that is `path` or a folder above it, or NULL. */
const char *path_list_containing(const struct path_list *paths, const char *path);
/* Whether opening `path` passes through one of `dirs`. True if memory runs out. */
bool path_passes_through(const char *path, const struct path_list *dirs);
void path_list_free(struct path_list *paths);

/*
 * Returns the rest of `path` after `dir`, which is empty or starts with a slash; NULL if outside.
 */
const char *path_within(const char *path, const char *dir);

struct descriptor_path {
    char text[32];
};

/* /proc/self/fd/N */
struct descriptor_path descriptor_path(int fd);
