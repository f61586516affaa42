/* The user that the workload runs as. Ids are the same inside and outside. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#include <sys/types.h>

#define USER_DATABASE_MAX (64 * 1024 * 1024)

struct workload_user {
    uid_t uid;
    gid_t gid;
    bool maps_all;   /* the caller is root, so every id can be mapped; else only its own */
    bool changes;    /* root runs it with another uid or gid */
    bool other_user; /* the uid changes to that of a named user, whose home and groups apply */
    char *name;      /* may be NULL */
    char *home;      /* may be NULL */
    gid_t *groups;   /* set if other_user */
    int group_count;
};

/* `wanted` is workload_spec.user. Call user_free even after a failure. */
MUST_USE bool user_choose(struct workload_user *user, const char *wanted, struct error *error);
void user_free(struct workload_user *user);
/* Writes the id maps of the new user namespace that `pid` is in. */
MUST_USE bool user_map(const struct workload_user *user, pid_t pid, struct error *error);
MUST_USE bool user_assume(const struct workload_user *user, struct error *error);
/*
 * Makes a missing folder, and its parents, with the workload's ids. Failure is ignored, since the
 * workload would fail too. As root this resets the dumpable flag and the parent-death signal.
 */
void user_make_dir(const struct workload_user *user, const char *path);
/*
 * NSS services, such as LDAP and homed, are out of reach inside. These fill `content` with the
 * host's /etc/passwd or /etc/group plus the workload's entries, or leave it empty if the file
 * lacks none. They fail only for want of memory.
 */
MUST_USE bool user_passwd_file(const struct workload_user *user, struct buffer *content);
MUST_USE bool user_group_file(const struct workload_user *user, struct buffer *content);
