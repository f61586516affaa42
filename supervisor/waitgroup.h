/*
 * Something that is finished once all of its parts are. Each part holds the job, and so does
 * whoever began it, until every part has been set going.
 */
#pragma once

#include "base/error.h"

struct waitgroup {
    unsigned holds;
    bool failed;      /* `error` is the first cause */
    bool interrupted; /* a child process ended, or was away, before it had answered */
    struct error error;
    void (*finish)(struct waitgroup *job); /* may be NULL; may free the job or begin it again */
};

/* Takes the first hold, on a job that has none. */
void waitgroup_begin(struct waitgroup *job, void (*finish)(struct waitgroup *job));
/* These three take NULL, for work that nobody waits for. waitgroup_add returns its argument. */
struct waitgroup *waitgroup_add(struct waitgroup *job);
void waitgroup_done(struct waitgroup *job);
void waitgroup_fail(struct waitgroup *job, const struct error *error);
