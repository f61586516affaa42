/* Who the workload runs as. Ids are the same inside and outside. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#include <sys/types.h>

#define IDENTITY_DATABASE_MAX (64 * 1024 * 1024)

struct identity {
    uid_t uid;
    gid_t gid;
    bool maps_all;   /* the caller is root, so every id can be mapped; else only its own */
    bool changes;    /* root runs it as somebody else, or in another group */
    bool other_user; /* it changes to a user that has a name, and so has its own home and groups */
    char *name;      /* may be NULL */
    char *home;      /* may be NULL */
    gid_t *groups;   /* if it changes */
    int group_count;
};

/* `user` is as in workload_spec. Call identity_free in every case. */
MUST_USE bool identity_choose(struct identity *identity, const char *user, struct error *error);
void identity_free(struct identity *identity);
/* Writes the id maps of the new user namespace that `pid` is in. */
MUST_USE bool identity_map(const struct identity *identity, pid_t pid, struct error *error);
MUST_USE bool identity_assume(const struct identity *identity, struct error *error);
/*
 * Makes a missing folder, and its parents, with the workload's ids. Failure is ignored, since the
 * workload would fail too. As root this resets the dumpable flag and the parent-death signal.
 */
void identity_make_dir(const struct identity *identity, const char *path);
/*
 * NSS services, such as LDAP and homed, are out of reach inside. These fill `content` with the
 * host's /etc/passwd or /etc/group plus the workload's entries, or leave it empty if the file
 * lacks none. They fail only for want of memory.
 */
MUST_USE bool identity_passwd_file(const struct identity *identity, struct buffer *content);
MUST_USE bool identity_group_file(const struct identity *identity, struct buffer *content);
