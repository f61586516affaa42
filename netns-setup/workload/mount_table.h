/* What is mounted where, from /proc/self/mountinfo. */
#pragma once

#include "base/buffer.h"
#include "netns-setup/workload/paths.h"

#include <sys/stat.h>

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
/* False if another mount lies over it. */
bool mount_entry_visible(const struct mount_entry *entry);
/* Adds the real path `path`, and every other where a bind mount shows it or a part of it. */
void mount_table_add_places(const struct mount_table *table, const char *path,
                            struct paths *places);

/* Whether `path` leads to that very file. */
bool path_is(const char *path, const struct stat *file);
