/* Who the workload runs as. Ids are the same inside and outside. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

struct identity {
    uid_t uid;
    gid_t gid;
    bool maps_all; /* the caller is root, so every id can be mapped; else only its own */
    bool changes;  /* root runs it as somebody else, or in another group */
    char *name;    /* set only if it changes, to a user that has one */
    char *home;    /* may be NULL */
    gid_t *groups; /* if it changes */
    int group_count;
};

/* `user` is as in workload_spec. Call identity_free in every case. */
MUST_USE bool identity_choose(struct identity *identity, const char *user, struct error *error);
void identity_free(struct identity *identity);
/* Writes the id maps of the new user namespace that `pid` is in. */
MUST_USE bool identity_map(const struct identity *identity, pid_t pid, struct error *error);
MUST_USE bool identity_assume(const struct identity *identity, struct error *error);
