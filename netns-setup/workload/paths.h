/*
 * Lists of paths. As with a buffer, an addition that fails sets `failed`: check
 * once, at the end.
 */
#pragma once

#include "base/error.h"

struct path_list {
    char **items;
    size_t count, capacity;
    bool failed;
};

void path_list_add(struct path_list *paths, const char *format, ...) PRINTF_LIKE(2, 3);
/* Adds what exists of a shell pattern, which is relative to `folder` unless that is empty. */
void path_list_add_matches(struct path_list *paths, const char *dir, const char *pattern);
/* Adds each folder, symbolic link and file that opening `path` passes through, by its real name. */
void path_list_add_components(struct path_list *paths, const char *path);
/* Drops repeats, and puts what is in a folder before the folder. */
void path_list_sort(struct path_list *paths);
/* The first item that is `path` or a folder above it, or NULL. */
const char *path_list_containing(const struct path_list *paths, const char *path);
void path_list_free(struct path_list *paths);

/* What follows `folder` in `path`, empty or from its slash on; NULL if it is not within. */
const char *path_within(const char *path, const char *dir);

struct descriptor_path {
    char text[32];
};

/* A path that leads to whatever `fd` is. */
struct descriptor_path descriptor_path(int fd);
