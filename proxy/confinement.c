/*
 * A proxy holds sockets in the host's network, so it must not be able to make one, or to aim one
 * elsewhere. Absent for that reason: socket, connect, bind and listen; MSG_FASTOPEN, which
 * connects; and every socket option that sets a route.
 */
#include "proxy/confinement.h"

#include "ipc/child.h"
#include "netns-setup/confine.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#define EVENT_LOOP_FD (PROXY_MONITOR_CHANNEL_FD + 1) /* the first that it opens */

#define OPTION(level, name) \
    { \
        INT_IS(1, level), INT_IS(2, name) \
    }

static const struct call_rule calls[] = {
    /* One loop only: the kernel's memory for many that watch each descriptor would be unbounded. */
    {CALL(epoll_ctl), {INT_IS(0, EVENT_LOOP_FD)}},
    {CALL(accept4)},
    {CALL(getsockname)}, /* the address that the sandbox dialled */
    {CALL(shutdown)},
    {CALL(recvfrom)},
    {CALL(recvmsg)},
    {CALL(sendto), {BITS_ARE(3, MSG_FASTOPEN, 0)}},
    /*
     * For DNS answers. sendmsg can also pass descriptors, so it is allowed only on descriptors 6 to
     * 15, where the DNS sockets arrive. A channel cannot be moved there, as nothing copies one.
     */
    {CALL(sendmsg), {BITS_ARE(0, UINT32_MAX - 1, 6), BITS_ARE(2, MSG_FASTOPEN, 0)}},
    {CALL(sendmsg), {BITS_ARE(0, UINT32_MAX - 7, 8), BITS_ARE(2, MSG_FASTOPEN, 0)}},
    {CALL(pipe2)},
    {CALL(splice)},
    {CALL(fcntl), {INT_IS(1, F_GETPIPE_SZ)}},
    {CALL(fcntl), {INT_IS(1, F_SETPIPE_SZ)}},

    {CALL(setsockopt), OPTION(SOL_SOCKET, SO_LINGER)},
    {CALL(setsockopt), OPTION(SOL_SOCKET, SO_KEEPALIVE)},
    {CALL(setsockopt), OPTION(IPPROTO_TCP, TCP_KEEPIDLE)},
    {CALL(setsockopt), OPTION(SOL_SOCKET, SO_RCVBUF)},
    {CALL(setsockopt), OPTION(SOL_SOCKET, SO_RCVLOWAT)},
    {CALL(getsockopt), OPTION(SOL_SOCKET, SO_MEMINFO)},
};

bool confine_proxy(struct error *error)
{
    static const int kept[] = {SUPERVISOR_CHANNEL_FD, PROXY_MONITOR_CHANNEL_FD};
    return confine_process(
        &(struct confinement){kept, ARRAY_LENGTH(kept), calls, ARRAY_LENGTH(calls), false}, error);
}
