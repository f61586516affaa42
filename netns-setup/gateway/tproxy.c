#include "netns-setup/gateway/tproxy.h"

#include "base/subnet.h"
#include "netns-setup/diagnose.h"

#include <errno.h>
#include <netinet/in.h>

/* A burst of look-ups waits here, and a lost one costs seconds. net.core.rmem_max caps it. */
#define DNS_QUEUE_BYTES (2 * 1024 * 1024)

static bool set_option(int fd, int level, int name, int value)
{
    return setsockopt(fd, level, name, &value, sizeof value) == 0;
}

static bool prepare(int fd, uint8_t version, int type)
{
    bool dns = type == SOCK_DGRAM;
    if (dns && !set_option(fd, SOL_SOCKET, SO_RCVBUF, DNS_QUEUE_BYTES))
        return false;
    if (version == 4)
        return set_option(fd, SOL_IP, IP_TRANSPARENT, 1) && set_option(fd, SOL_IP, IP_PKTINFO, dns);
    return set_option(fd, SOL_IPV6, IPV6_TRANSPARENT, 1) &&
           set_option(fd, SOL_IPV6, IPV6_V6ONLY, dns) &&
           set_option(fd, SOL_IPV6, IPV6_RECVPKTINFO, dns);
}

static int open_one(uint8_t version, int type, uint16_t port)
{
    struct endpoint any = {{.version = version}, port};
    struct sockaddr_storage storage;
    socklen_t length = endpoint_to_socket(&any, &storage);
    CLEANUP(fd_close) int fd = socket(storage.ss_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || !prepare(fd, version, type) ||
        bind(fd, (struct sockaddr *)&storage, length) < 0 ||
        (type == SOCK_STREAM && listen(fd, SOMAXCONN) < 0))
        return -1;
    return fd_take(&fd);
}

static bool open_all(struct listeners *listeners)
{
    listeners->dns4 = open_one(4, SOCK_DGRAM, GATEWAY_DNS_PORT);
    if (listeners->dns4 < 0)
        return false;
    listeners->dns6 = open_one(6, SOCK_DGRAM, GATEWAY_DNS_PORT);
    if (listeners->dns6 < 0 && errno != EAFNOSUPPORT)
        return false;
    listeners->tcp = open_one(listeners->dns6 < 0 ? 4 : 6, SOCK_STREAM, GATEWAY_PROXY_PORT);
    return listeners->tcp >= 0;
}

bool tproxy_open(struct listeners *listeners, struct error *error)
{
    if (open_all(listeners))
        return true;
    error_system(error, "cannot open the gateway's transparent sockets");
    return diagnose_namespaces(error);
}

void tproxy_close(struct listeners *listeners)
{
    fd_close(&listeners->tcp);
    fd_close(&listeners->dns4);
    fd_close(&listeners->dns6);
}
