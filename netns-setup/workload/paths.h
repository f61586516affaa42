/*
 * Lists of paths. As with a buffer, an addition that fails sets `failed`: check
 * once, at the end.
 */
#pragma once

#include "base/error.h"

struct paths {
    char **items;
    size_t count, capacity;
    bool failed;
};

void paths_add(struct paths *paths, const char *format, ...) PRINTF_LIKE(2, 3);
/* Adds what exists of a shell pattern, which is relative to `folder` unless that is empty. */
void paths_add_matches(struct paths *paths, const char *folder, const char *pattern);
/* Adds each folder, symbolic link and file that opening `path` passes through, by its real name. */
void paths_add_trail(struct paths *paths, const char *path);
/* Drops repeats, and puts what is in a folder before the folder. */
void paths_sort(struct paths *paths);
/* The first item that is `path` or a folder above it, or NULL. */
const char *paths_holding(const struct paths *paths, const char *path);
void paths_free(struct paths *paths);

/* What follows `folder` in `path`, empty or from its slash on; NULL if it is not within. */
const char *path_within(const char *path, const char *folder);

struct descriptor_path {
    char text[32];
};

/* A path that leads to whatever `fd` is. */
struct descriptor_path descriptor_path(int fd);
