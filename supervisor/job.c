#include "supervisor/job.h"

void job_begin(struct job *job, void (*finish)(struct job *job))
{
    *job = (struct job){.holds = 1, .finish = finish};
}

struct job *job_hold(struct job *job)
{
    if (job)
        job->holds++;
    return job;
}

void job_release(struct job *job)
{
    if (!job)
        return;
    INVARIANT(job->holds > 0);
    if (--job->holds == 0 && job->finish)
        job->finish(job);
}

void job_fail(struct job *job, const struct error *error)
{
    if (!job || job->failed)
        return;
    job->failed = true;
    job->error = *error;
}
