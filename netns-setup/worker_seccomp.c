#include "netns-setup/worker_seccomp.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#define IP_SOCKET(family, type) \
    CALL(socket), \
    { \
        INT_IS(0, family), BITS_ARE(1, 0xf, type), \
        { \
            2, SCMP_CMP_LE, IPPROTO_UDP, 0 \
        } \
    }

static const struct call_rule calls[] = {
    {CALL(accept4)},
    {IP_SOCKET(AF_INET, SOCK_STREAM)},
    {IP_SOCKET(AF_INET, SOCK_DGRAM)},
    {IP_SOCKET(AF_INET6, SOCK_STREAM)},
    {IP_SOCKET(AF_INET6, SOCK_DGRAM)},
    {CALL(connect)},
    {CALL(bind)},
    {CALL(getsockname)},
    {CALL(getpeername)},
    {CALL(getsockopt)},
    {CALL(setsockopt)},
    {CALL(shutdown)},
    {CALL(writev)},
    {CALL(recvfrom)},
    {CALL(sendto)},
    {CALL(recvmsg)},
    {CALL(sendmsg)},
    {CALL(pipe2)},
    {CALL(splice)},
    {CALL(pwrite64)},
    {CALL(ioctl), {INT_IS(1, FIONREAD)}},
    {CALL(fcntl), {INT_IS(1, F_GETPIPE_SZ)}},
    {CALL(fcntl), {INT_IS(1, F_SETPIPE_SZ)}},
    {CALL(fcntl), {INT_IS(1, F_DUPFD_CLOEXEC)}},
};

bool confine_worker(int channel_fd, struct error *error)
{
    return confine_process(&(struct confinement){&channel_fd, 1, calls, ARRAY_LENGTH(calls), true},
                           error);
}
