#include "supervisor/waitgroup.h"

void waitgroup_begin(struct waitgroup *job, void (*finish)(struct waitgroup *job))
{
    *job = (struct waitgroup){.holds = 1, .finish = finish};
}

struct waitgroup *waitgroup_add(struct waitgroup *job)
{
    if (job)
        job->holds++;
    return job;
}

void waitgroup_done(struct waitgroup *job)
{
    if (!job)
        return;
    INVARIANT(job->holds > 0);
    if (--job->holds == 0 && job->finish)
        job->finish(job);
}

void waitgroup_fail(struct waitgroup *job, const struct error *error)
{
    if (!job || job->failed)
        return;
    job->failed = true;
    job->error = *error;
}
