/*
 * The kernel's mount calls, and the mount table. The calls set errno on failure. Those that take a
 * `dir` do not follow a symbolic link at the end of `path`.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "netns-setup/workload/paths.h"

#include <linux/mount.h>
#include <sys/stat.h>

/* Stops mounts from propagating between this namespace and the host's, in both directions. */
MUST_USE bool mount_make_private(struct error *error);
/* A /proc for the caller's PID namespace. */
MUST_USE bool mount_proc(struct error *error);
/* Mounts an empty tmpfs, with the mode and owner of `model`. */
MUST_USE bool mount_tmpfs(const char *path, const struct stat *model, struct error *error);
/* Mounts a devpts that has no terminal yet. */
MUST_USE bool mount_devpts(const char *path, struct error *error);

/* Returns a detached clone of the mounts at and below `path`, which may be empty, or -1. */
MUST_USE int mount_clone(int dir, const char *path);
MUST_USE bool mount_attach(int tree, int dir, const char *path);
/* `set` and `clear` are MOUNT_ATTR_ flags. An empty `path` means `dir` itself. */
MUST_USE bool mount_change(int dir, const char *path, uint64_t set, uint64_t clear, bool recursive);
/* Shows `source` at `target`, which may be the same path, read-only. */
MUST_USE bool mount_read_only(const char *source, const char *target);

/* The id of the mount that `path` is on, or 0. */
uint64_t mount_id(const char *path);
bool mount_is_at(const char *path);

struct mount_table {
    struct mount_entry {
        uint64_t id;
        const char *device; /* the same for every mount of one filesystem */
        const char *root;   /* the part of the filesystem that it shows */
        const char *point;
        const char *type;
    } * entries;
    size_t count;
    struct buffer text; /* holds the strings */
};

/* Call mount_table_free in every case. */
MUST_USE bool mount_table_read(struct mount_table *table, struct error *error);
void mount_table_free(struct mount_table *table);
/* False if another mount hides this one. */
bool mount_entry_visible(const struct mount_entry *entry);
/*
 * Adds the real path `path`, and every bind mount that shows the same file or a part of the folder.
 */
void mount_table_add_aliases(const struct mount_table *table, const char *path,
                             struct path_list *aliases);

/* Whether `path` resolves to the inode of `file`. */
bool path_is_file(const char *path, const struct stat *file);
