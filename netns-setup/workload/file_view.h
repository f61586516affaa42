/*
 * What a command with confined files sees: the host's tree made read-only, and a list of mounts on
 * top of it. supervisor/files/ decides the list.
 */
#pragma once

#include "base/text.h"
#include "netns-setup/workload/paths.h"
#include "netns-setup/workload/user.h"

/* At one path, a later kind is mounted over an earlier one. */
enum view_kind {
    VIEW_TEMPORARY, /* an empty tmpfs for every user */
    VIEW_EMPTY,     /* an empty tmpfs of the user's */
    VIEW_LINK,      /* a symbolic link to `source`, unless the path exists */
    VIEW_FILE,      /* a file whose content is `source`, unless the path exists */
    VIEW_TOOLCHAIN, /* as VIEW_READ */
    VIEW_PRIVATE,   /* as VIEW_WRITE, for a folder that nothing outside uses */
    VIEW_WRITE,     /* the host's `source` */
    VIEW_READ,      /* the host's `source`, read-only */
};

struct file_view {
    struct view_mount {
        enum view_kind kind;
        char *path, *source; /* paths are absolute, and pass through no symbolic link */
    } * mounts;
    size_t count;
    struct path_list pinned; /* cannot be renamed or removed */
    bool failed;             /* an addition ran out of memory */
};

/* Copies the strings. A NULL `source` means `path`. */
void file_view_add(struct file_view *view, enum view_kind kind, const char *path,
                   const char *source);
/*
 * The mount that decides what `path` shows, or NULL if that is the read-only system. It lasts until
 * the next addition.
 */
const struct view_mount *file_view_find(const struct file_view *view, const char *path);
void file_view_free(struct file_view *view);

/* Makes the mounts, in init's namespace and before any other. The process must exit on failure. */
MUST_USE bool file_view_mount(const struct file_view *view, const struct workload_user *user,
                              struct error *error);

/* As open(2), close-on-exec, but fails if any part of `path` is a symbolic link. */
MUST_USE int open_no_links(const char *path, int flags);
