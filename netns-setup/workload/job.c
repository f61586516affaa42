#include "netns-setup/workload/job.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

static const int passed_on[] = {SIGHUP,  SIGINT,  SIGQUIT,  SIGTERM, SIGUSR1,
                                SIGUSR2, SIGALRM, SIGWINCH, SIGTSTP, SIGCONT};

static sigset_t with_passed_on(sigset_t set)
{
    for (size_t i = 0; i < ARRAY_LENGTH(passed_on); i++)
        sigaddset(&set, passed_on[i]);
    return set;
}

static int terminal_open(void)
{
    return open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

/* The terminal's foreground process group, or -1 if there is no terminal. */
static pid_t terminal_group(void)
{
    CLEANUP(fd_close) int terminal = terminal_open();
    return terminal < 0 ? -1 : tcgetpgrp(terminal);
}

bool job_open(struct job *job, struct error *error)
{
    sigset_t set;
    sigemptyset(&set);
    set = with_passed_on(set);
    *job = (struct job){.signals = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC)};
    if (job->signals < 0)
        return error_system(error, "cannot watch for signals");
    sigfillset(&set);
    sigprocmask(SIG_SETMASK, &set, &job->former_mask);
    return true;
}

void job_begin(struct job *job, int init)
{
    sigset_t mask = with_passed_on(job->former_mask);
    sigprocmask(SIG_SETMASK, &mask, NULL);
    job->init = init;
    job->foreground = terminal_group() == getpgrp();
}

static void pass_signal(struct job *job, int number, int origin)
{
    /* The terminal sends a hang-up to the session's leader alone, and the rest to the group. */
    bool from_terminal = origin == SI_KERNEL && number != SIGHUP && number != SIGALRM;
    if (number == SIGTSTP)
        job->asked_to_stop = true;
    if (number == SIGCONT) {
        job->continues++;
        job->asked_to_stop = false;
        job->foreground = terminal_group() == getpgrp();
    }
    message_send(job->init,
                 &(struct message){MESSAGE_SIGNAL, number, .from_terminal = from_terminal});
}

void job_pass_signals(struct job *job)
{
    struct signalfd_siginfo received;
    while (read(job->signals, &received, sizeof received) == (ssize_t)sizeof received) {
        bool own_wake_up = received.ssi_code > 0 && received.ssi_code != SI_KERNEL;
        if (!own_wake_up)
            pass_signal(job, (int)received.ssi_signo, received.ssi_code);
    }
}

/*
 * The command may be continued or killed behind our back, and init cannot signal out of its
 * namespace. So the socket is made to raise SIGCONT, which also cancels a stop that is pending.
 */
static void stop_until_news(const struct job *job, pid_t whom)
{
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    struct pollfd news = {.fd = job->init, .events = POLLIN};
    if (fcntl(job->init, F_SETOWN, getpid()) != 0 || fcntl(job->init, F_SETSIG, SIGCONT) != 0)
        return;
    kill(whom, SIGTSTP);
    if (fcntl(job->init, F_SETFL, O_ASYNC) == 0 && poll(&news, 1, 0) == 0) {
        sigprocmask(SIG_UNBLOCK, &stop, NULL);
        sigprocmask(SIG_BLOCK, &stop, NULL);
    } else {
        sigtimedwait(&stop, NULL, &(struct timespec){0});
    }
    (void)fcntl(job->init, F_SETFL, 0);
}

void job_mirror_stop(struct job *job, const struct message *stopped)
{
    job_pass_signals(job);
    pid_t foreground = terminal_group();
    /* With nobody there to continue it, a workload must not be able to freeze its supervisor. */
    if (stopped->continues != job->continues || (foreground < 0 && !job->asked_to_stop))
        return;
    /* An editor reads Ctrl-Z itself and suspends its group, which Landlock keeps to the sandbox. */
    bool for_ctrl_z = !job->asked_to_stop && stopped->number == SIGTSTP && foreground == getpgrp();
    stop_until_news(job, for_ctrl_z ? 0 : getpid());
    job->asked_to_stop = false;
}

void job_reclaim_terminal(const struct job *job)
{
    if (!job->foreground)
        return;
    CLEANUP(fd_close) int terminal = terminal_open();
    pid_t group = terminal < 0 ? -1 : tcgetpgrp(terminal);
    if (group <= 0 || kill(-group, 0) == 0 || errno != ESRCH)
        return;
    sigset_t background, former;
    sigemptyset(&background);
    sigaddset(&background, SIGTTOU);
    sigprocmask(SIG_BLOCK, &background, &former);
    (void)tcsetpgrp(terminal, getpgrp());
    sigprocmask(SIG_SETMASK, &former, NULL);
}

void job_close(struct job *job)
{
    if (job->signals < 0)
        return;
    /* These were meant for the command, and must not change the exit status now. */
    struct signalfd_siginfo late;
    while (read(job->signals, &late, sizeof late) > 0)
        continue;
    fd_close(&job->signals);
    sigprocmask(SIG_SETMASK, &job->former_mask, NULL);
}
