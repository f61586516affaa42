/*
 * Something that is finished once all of its parts are. Each part holds the job, and so does
 * whoever began it, until every part has been set going.
 */
#pragma once

#include "base/error.h"

struct job {
    unsigned holds;
    bool failed;      /* `error` is the first cause */
    bool interrupted; /* a worker ended, or was away, before it had answered */
    struct error error;
    void (*finish)(struct job *job); /* may be NULL; may free the job or begin it again */
};

/* Takes the first hold, on a job that has none. */
void job_begin(struct job *job, void (*finish)(struct job *job));
/* These three take NULL, for work that nobody waits for. job_hold returns its argument. */
struct job *job_hold(struct job *job);
void job_release(struct job *job);
void job_fail(struct job *job, const struct error *error);
