/*
 * Counts the unfinished parts of an asynchronous operation, and calls `finish` when none is left.
 * Each part holds the waitgroup. The code that began the operation holds it too, until it has
 * started every part.
 */
#pragma once

#include "base/error.h"

struct waitgroup {
    unsigned holds;
    bool failed;      /* `error` is the first cause */
    bool interrupted; /* a child exited, or was not running, before it had answered */
    struct error error;
    void (*finish)(struct waitgroup *job); /* may be NULL; may free or reuse the waitgroup */
};

/* Takes the first hold. The waitgroup must have none. */
void waitgroup_begin(struct waitgroup *job, void (*finish)(struct waitgroup *job));
/* These three take NULL, for work that nobody waits for. waitgroup_add returns its argument. */
struct waitgroup *waitgroup_add(struct waitgroup *job);
void waitgroup_done(struct waitgroup *job);
void waitgroup_fail(struct waitgroup *job, const struct error *error);
