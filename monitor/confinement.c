#include "monitor/confinement.h"

#include "netns-setup/confine.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#define SOCKET_TYPE_MASK 0xf
#define IP_SOCKET(family, type) \
    CALL(socket), \
    { \
        INT_IS(0, family), BITS_ARE(1, SOCKET_TYPE_MASK, type), \
        { \
            2, SCMP_CMP_LE, IPPROTO_UDP, 0 \
        } \
    }

/* F_SETFL is absent, so the log keeps O_APPEND and no record in it can be changed. */
static const struct call_rule calls[] = {
    /* Connections to origins, the parent proxy and resolvers: TCP and UDP only. */
    {IP_SOCKET(AF_INET, SOCK_STREAM)},
    {IP_SOCKET(AF_INET, SOCK_DGRAM)},
    {IP_SOCKET(AF_INET6, SOCK_STREAM)},
    {IP_SOCKET(AF_INET6, SOCK_DGRAM)},
    {CALL(connect)},
    {CALL(bind)}, /* c-ares: a socket's source address */
    {CALL(getsockname)},
    {CALL(getsockopt)},
    {CALL(setsockopt)},
    {CALL(ioctl), {INT_IS(1, FIONREAD)}},
    {CALL(writev)},
    {CALL(sendto)},
    {CALL(recvfrom)},

    /* The event loop, and the channels. */
    {CALL(epoll_ctl)},
    {CALL(sendmsg)},
    {CALL(recvmsg)},
    {CALL(shutdown)},
    {CALL(fcntl), {INT_IS(1, F_DUPFD_CLOEXEC)}}, /* a socket that must wait in a channel's queue */

    {CALL(pwrite64)}, /* names in a ledger */
};

bool confine_monitor(const int *kept_fds, size_t kept_count, struct error *error)
{
    /* It outlives its supervisor by a moment, to write the last records. */
    const struct confinement confinement = {kept_fds, kept_count, calls, ARRAY_LENGTH(calls), true};
    return confine_process(&confinement, error);
}
