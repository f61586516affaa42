#include "netns-setup/workload/jobctl.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

static const int forwarded_signals[] = {SIGHUP,  SIGINT,  SIGQUIT,  SIGTERM, SIGUSR1,
                                        SIGUSR2, SIGALRM, SIGWINCH, SIGTSTP, SIGCONT};

static sigset_t with_forwarded(sigset_t set)
{
    for (size_t i = 0; i < ARRAY_LENGTH(forwarded_signals); i++)
        sigaddset(&set, forwarded_signals[i]);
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

bool jobctl_open(struct jobctl *jobctl, struct error *error)
{
    sigset_t set;
    sigemptyset(&set);
    set = with_forwarded(set);
    *jobctl = (struct jobctl){.signals = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC)};
    if (jobctl->signals < 0)
        return error_system(error, "cannot watch for signals");
    sigfillset(&set);
    sigprocmask(SIG_SETMASK, &set, &jobctl->saved_mask);
    return true;
}

void jobctl_begin(struct jobctl *jobctl, int init)
{
    /* The workload can make the terminal send these to our group. Only jobctl_stop may stop us. */
    (void)signal(SIGTTIN, SIG_IGN);
    (void)signal(SIGTTOU, SIG_IGN);
    sigset_t mask = with_forwarded(jobctl->saved_mask);
    sigprocmask(SIG_SETMASK, &mask, NULL);
    jobctl->init = init;
    jobctl->foreground = terminal_group() == getpgrp();
}

static void pass_signal(struct jobctl *jobctl, int number, int origin)
{
    /* The terminal sends SIGHUP only to the session leader, and other signals to the group. */
    bool from_terminal = origin == SI_KERNEL && number != SIGHUP && number != SIGALRM;
    if (number == SIGTSTP)
        jobctl->asked_to_stop = true;
    if (number == SIGCONT) {
        jobctl->continues++;
        jobctl->asked_to_stop = false;
        jobctl->foreground = terminal_group() == getpgrp();
    }
    init_msg_send(jobctl->init,
                  &(struct init_msg){INIT_MSG_SIGNAL, number, .from_terminal = from_terminal});
}

void jobctl_pass_signals(struct jobctl *jobctl)
{
    struct signalfd_siginfo received;
    while (read(jobctl->signals, &received, sizeof received) == (ssize_t)sizeof received) {
        bool own_wake_up = received.ssi_code > 0 && received.ssi_code != SI_KERNEL;
        if (!own_wake_up)
            pass_signal(jobctl, (int)received.ssi_signo, received.ssi_code);
    }
}

/*
 * Another process may continue or kill the command while the supervisor is stopped, and init cannot
 * send a signal out of its PID namespace. So init's socket is set to raise SIGCONT when a message
 * arrives. SIGCONT also cancels a pending stop.
 */
static void stop_until_message(const struct jobctl *jobctl, pid_t target)
{
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    struct pollfd event = {.fd = jobctl->init, .events = POLLIN};
    if (fcntl(jobctl->init, F_SETOWN, getpid()) != 0 || fcntl(jobctl->init, F_SETSIG, SIGCONT) != 0)
        return;
    kill(target, SIGTSTP);
    if (target == 0) /* init received it too, and must consume it */
        init_msg_send(jobctl->init,
                      &(struct init_msg){INIT_MSG_SIGNAL, SIGTSTP, .from_terminal = true});
    if (fcntl(jobctl->init, F_SETFL, O_ASYNC) == 0 && poll(&event, 1, 0) == 0) {
        sigprocmask(SIG_UNBLOCK, &stop, NULL);
        sigprocmask(SIG_BLOCK, &stop, NULL);
    } else {
        sigtimedwait(&stop, NULL, &(struct timespec){0});
    }
    (void)fcntl(jobctl->init, F_SETFL, 0);
}

bool jobctl_stop_is_due(struct jobctl *jobctl, const struct init_msg *stopped)
{
    jobctl_pass_signals(jobctl);
    /*
     * Without a terminal nobody would continue the job, so the workload must not be able to stop
     * us.
     */
    return stopped->continues == jobctl->continues &&
           (jobctl->asked_to_stop || terminal_group() >= 0);
}

void jobctl_stop(struct jobctl *jobctl, const struct init_msg *stopped)
{
    /*
     * An editor reads Ctrl-Z itself and calls kill(0, SIGTSTP), which Landlock limits to the
     * sandbox. The rest of the job must then be stopped from here.
     */
    bool for_ctrl_z =
        !jobctl->asked_to_stop && stopped->number == SIGTSTP && terminal_group() == getpgrp();
    stop_until_message(jobctl, for_ctrl_z ? 0 : getpid());
    jobctl->asked_to_stop = false;
}

void jobctl_reclaim_terminal(const struct jobctl *jobctl)
{
    if (!jobctl->foreground)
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

void jobctl_close(struct jobctl *jobctl)
{
    if (jobctl->signals < 0)
        return;
    /*
     * Discard signals that were meant for the command, so that they cannot change the exit status.
     */
    struct signalfd_siginfo late;
    while (read(jobctl->signals, &late, sizeof late) > 0)
        continue;
    fd_close(&jobctl->signals);
    sigprocmask(SIG_SETMASK, &jobctl->saved_mask, NULL);
}
