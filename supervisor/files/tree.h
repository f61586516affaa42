/*
 * Files and folders that a command may have written. Paths are absolute and real. No function here
 * follows a symbolic link or opens anything but a regular file. Failures leave errno set.
 */
#pragma once

#include "base/buffer.h"
#include "supervisor/path.h"

#include <sys/stat.h>

/* DIR/NAME, or an empty path, which no call accepts, if that is too long. */
struct path path_in(const char *dir, const char *name);
bool tree_exists(const char *path);

/* Appends the file to `content`. */
MUST_USE bool tree_read(const char *path, struct buffer *content);
/* The first line of a small file, or an empty one. */
struct path tree_read_line(const char *path);
/* Appends to the file, which is made if it is missing. */
MUST_USE bool tree_append(const char *path, struct text content);

/* Takes the path below the top, which is empty or starts with a slash. False ends the walk. */
typedef bool tree_visitor(const char *path, const char *below, bool is_dir, void *context);
/* Visits the folders and regular files at and below `top`, if it exists. */
MUST_USE bool tree_walk(const char *top, tree_visitor *visit, void *context);
/* Copies what tree_walk visits, with modes and modification times. */
MUST_USE bool tree_copy(const char *from, const char *to);
/* Makes a hard link to a regular file, or else a copy. */
MUST_USE bool tree_link(const char *from, const char *to);
/* Tries to give back permissions that a command may have taken away. */
void tree_permit(int dir, const char *name, const struct stat *status, mode_t wanted);
/* Removes as much as it can. */
void tree_remove(const char *top);

/* Distinguishes an inode from a later one with the same number, even after a reboot. */
struct identity {
    char text[64]; /* empty if there is no such file */
};

struct identity tree_identity(const char *path);
