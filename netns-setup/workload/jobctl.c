#include "netns-setup/workload/jobctl.h"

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

bool mirror_open(struct mirror *mirror, struct error *error)
{
    sigset_t set;
    sigemptyset(&set);
    set = with_passed_on(set);
    *mirror = (struct mirror){.signals = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC)};
    if (mirror->signals < 0)
        return error_system(error, "cannot watch for signals");
    sigfillset(&set);
    sigprocmask(SIG_SETMASK, &set, &mirror->former_mask);
    return true;
}

void mirror_begin(struct mirror *mirror, int init)
{
    /* The workload can have the terminal send these to the group. Only mirror_stop may stop us. */
    (void)signal(SIGTTIN, SIG_IGN);
    (void)signal(SIGTTOU, SIG_IGN);
    sigset_t mask = with_passed_on(mirror->former_mask);
    sigprocmask(SIG_SETMASK, &mask, NULL);
    mirror->init = init;
    mirror->foreground = terminal_group() == getpgrp();
}

static void pass_signal(struct mirror *mirror, int number, int origin)
{
    /* The terminal sends a hang-up to the session's leader alone, and the rest to the group. */
    bool from_terminal = origin == SI_KERNEL && number != SIGHUP && number != SIGALRM;
    if (number == SIGTSTP)
        mirror->asked_to_stop = true;
    if (number == SIGCONT) {
        mirror->continues++;
        mirror->asked_to_stop = false;
        mirror->foreground = terminal_group() == getpgrp();
    }
    message_send(mirror->init,
                 &(struct message){MESSAGE_SIGNAL, number, .from_terminal = from_terminal});
}

void mirror_pass_signals(struct mirror *mirror)
{
    struct signalfd_siginfo received;
    while (read(mirror->signals, &received, sizeof received) == (ssize_t)sizeof received) {
        bool own_wake_up = received.ssi_code > 0 && received.ssi_code != SI_KERNEL;
        if (!own_wake_up)
            pass_signal(mirror, (int)received.ssi_signo, received.ssi_code);
    }
}

/*
 * The command may be continued or killed behind our back, and init cannot signal out of its
 * namespace. So the socket is made to raise SIGCONT, which also cancels a stop that is pending.
 */
static void stop_until_news(const struct mirror *mirror, pid_t whom)
{
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    struct pollfd news = {.fd = mirror->init, .events = POLLIN};
    if (fcntl(mirror->init, F_SETOWN, getpid()) != 0 || fcntl(mirror->init, F_SETSIG, SIGCONT) != 0)
        return;
    kill(whom, SIGTSTP);
    if (whom == 0) /* init has had it too, and waits to be told */
        message_send(mirror->init,
                     &(struct message){MESSAGE_SIGNAL, SIGTSTP, .from_terminal = true});
    if (fcntl(mirror->init, F_SETFL, O_ASYNC) == 0 && poll(&news, 1, 0) == 0) {
        sigprocmask(SIG_UNBLOCK, &stop, NULL);
        sigprocmask(SIG_BLOCK, &stop, NULL);
    } else {
        sigtimedwait(&stop, NULL, &(struct timespec){0});
    }
    (void)fcntl(mirror->init, F_SETFL, 0);
}

bool mirror_stop_is_due(struct mirror *mirror, const struct message *stopped)
{
    mirror_pass_signals(mirror);
    /* With nobody there to continue it, a workload must not be able to freeze its supervisor. */
    return stopped->continues == mirror->continues &&
           (mirror->asked_to_stop || terminal_group() >= 0);
}

void mirror_stop(struct mirror *mirror, const struct message *stopped)
{
    /* An editor reads Ctrl-Z itself and suspends its group, which Landlock keeps to the sandbox. */
    bool for_ctrl_z =
        !mirror->asked_to_stop && stopped->number == SIGTSTP && terminal_group() == getpgrp();
    stop_until_news(mirror, for_ctrl_z ? 0 : getpid());
    mirror->asked_to_stop = false;
}

void mirror_reclaim_terminal(const struct mirror *mirror)
{
    if (!mirror->foreground)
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

void mirror_close(struct mirror *mirror)
{
    if (mirror->signals < 0)
        return;
    /* These were meant for the command, and must not change the exit status now. */
    struct signalfd_siginfo late;
    while (read(mirror->signals, &late, sizeof late) > 0)
        continue;
    fd_close(&mirror->signals);
    sigprocmask(SIG_SETMASK, &mirror->former_mask, NULL);
}
