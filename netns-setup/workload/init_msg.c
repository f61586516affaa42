#include "netns-setup/workload/init_msg.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#ifdef POSTERN_COVERAGE
void __gcov_dump(void);
#endif

void message_send(int fd, const struct message *message)
{
    (void)send(fd, message, sizeof *message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

int message_receive(int fd, struct message *message, bool wait)
{
    ssize_t got;
    /* A peer that left mail unread is reported as a reset, ahead of what it had sent. */
    do
        got = recv(fd, message, sizeof *message, wait ? 0 : MSG_DONTWAIT);
    while (got < 0 && (errno == EINTR || errno == ECONNRESET));
    if (got < 0 && errno == EAGAIN)
        return -1;
    return got == (ssize_t)sizeof *message;
}

void message_fail(int fd, int status, const struct error *error)
{
    message_send(fd, &(struct message){MESSAGE_FAILED, status, .error = *error});
    process_leave(status);
}

void process_leave(int status)
{
#ifdef POSTERN_COVERAGE
    __gcov_dump();
#endif
    _exit(status);
}
