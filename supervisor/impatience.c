#include "supervisor/impatience.h"

#include "base/common.h"

#define PATIENCE_US 10000

static void interrupt(int number UNUSED)
{
}

/* None of these calls can fail, given these arguments. */
struct impatience impatience_begin(void)
{
    const struct itimerval often = {{0, PATIENCE_US}, {0, PATIENCE_US}};
    struct impatience former;
    sigset_t alarm;
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = interrupt}, &former.action);
    sigprocmask(SIG_UNBLOCK, &alarm, &former.mask);
    setitimer(ITIMER_REAL, &often, &former.timer);
    return former;
}

void impatience_end(const struct impatience *former)
{
    setitimer(ITIMER_REAL, &former->timer, NULL);
    sigprocmask(SIG_SETMASK, &former->mask, NULL);
    sigaction(SIGALRM, &former->action, NULL);
}
