#include "supervisor/write_timeout.h"

#include "base/common.h"

#define PATIENCE_US 10000

static void interrupt(int number UNUSED)
{
}

/* None of these calls can fail, given these arguments. */
struct write_timeout write_timeout_begin(void)
{
    const struct itimerval often = {{0, PATIENCE_US}, {0, PATIENCE_US}};
    struct write_timeout former;
    sigset_t alarm;
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = interrupt}, &former.action);
    sigprocmask(SIG_UNBLOCK, &alarm, &former.mask);
    setitimer(ITIMER_REAL, &often, &former.timer);
    return former;
}

void write_timeout_end(const struct write_timeout *former)
{
    setitimer(ITIMER_REAL, &former->timer, NULL);
    sigprocmask(SIG_SETMASK, &former->mask, NULL);
    sigaction(SIGALRM, &former->action, NULL);
}
