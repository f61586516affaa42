#include "netns-setup/gateway/netlink.h"

#include "base/clock.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define RUNNING_WAIT_US 3000000
#define RUNNING_POLL_US 100
#define ANSWER_MAX 32768 /* the most that the kernel puts in one datagram of a dump */
#define DISCARD_MAX 4096

struct mnl_socket *netlink_open(int protocol, unsigned groups)
{
    struct mnl_socket *socket = mnl_socket_open2(protocol, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (socket && (mnl_socket_bind(socket, groups, MNL_SOCKET_AUTOPID) < 0 ||
                   mnl_socket_setsockopt(socket, NETLINK_CAP_ACK, &(int){1}, sizeof(int)) < 0))
        netlink_close(&socket);
    return socket;
}

void netlink_close(struct mnl_socket **socket)
{
    int number = errno;
    if (*socket)
        mnl_socket_close(*socket);
    *socket = NULL;
    errno = number;
}

void netlink_discard(int fd)
{
    for (int i = 0; i < DISCARD_MAX; i++)
        if (recv(fd, NULL, 0, 0) < 0 && errno != ENOBUFS)
            return;
}

struct nlmsghdr *netlink_begin(struct netlink_request *request, uint16_t type, uint16_t flags,
                               const void *header, size_t header_size)
{
    *request = (struct netlink_request){0};
    struct nlmsghdr *message = mnl_nlmsg_put_header(request->bytes);
    message->nlmsg_type = type;
    message->nlmsg_flags = NLM_F_REQUEST | flags | (flags == NLM_F_DUMP ? 0 : NLM_F_ACK);
    memcpy(mnl_nlmsg_put_extra_header(message, header_size), header, header_size);
    return message;
}

void netlink_put_address(struct nlmsghdr *message, uint16_t type, const struct address *address)
{
    mnl_attr_put(message, type, address_size(address), address->bytes);
}

struct netlink_outcome {
    bool finished;
    int number; /* the first failure */
};

static void take_answer(const struct nlmsghdr *message, struct netlink_outcome *outcome,
                        netlink_reader *reader, void *context)
{
    int status = 0;
    if (message->nlmsg_type == NLMSG_ERROR || message->nlmsg_type == NLMSG_DONE) {
        outcome->finished = true;
        if (mnl_nlmsg_get_payload_len(message) >= sizeof status)
            memcpy(&status, mnl_nlmsg_get_payload(message), sizeof status);
    } else if (reader) {
        reader(message, context);
    }
    if (message->nlmsg_flags & NLM_F_DUMP_INTR)
        status = -EINTR;
    if (status < 0 && outcome->number == 0)
        outcome->number = -status;
}

bool netlink_exchange(struct mnl_socket *socket, struct text bytes, netlink_reader *reader,
                      void *context)
{
    /* With an explicit address, as here, the kernel goes by the sender's capabilities alone. */
    if (mnl_socket_sendto(socket, bytes.data, bytes.length) < 0)
        return false;
    _Alignas(struct nlmsghdr) char answers[ANSWER_MAX];
    struct netlink_outcome outcome = {0};
    int left;
    while ((left = (int)mnl_socket_recvfrom(socket, answers, sizeof answers)) > 0)
        for (const struct nlmsghdr *message = (const void *)answers; mnl_nlmsg_ok(message, left);
             message = mnl_nlmsg_next(message, &left))
            take_answer(message, &outcome, reader, context);

    if (errno != EAGAIN) {
        outcome.number = errno;
        netlink_discard(mnl_socket_get_fd(socket));
    }
    errno = outcome.number || outcome.finished ? outcome.number : EPROTO;
    return errno == 0;
}

bool netlink_query(struct mnl_socket *socket, const struct nlmsghdr *message,
                   netlink_reader *reader, void *context)
{
    struct text bytes = {(const char *)message, message->nlmsg_len};
    return netlink_exchange(socket, bytes, reader, context);
}

bool netlink_command(struct mnl_socket *socket, const struct nlmsghdr *message)
{
    return netlink_query(socket, message, NULL, NULL);
}

struct text netlink_attributes(const struct nlmsghdr *message, size_t header_size)
{
    struct text payload = {mnl_nlmsg_get_payload(message), mnl_nlmsg_get_payload_len(message)};
    return text_skip(payload, NLMSG_ALIGN(header_size));
}

struct rtnl_link rtnl_parse_link(const struct nlmsghdr *message)
{
    const struct ifinfomsg *header = mnl_nlmsg_get_payload(message);
    struct text attributes = netlink_attributes(message, sizeof *header);
    struct text name = netlink_find_string(attributes, IFLA_IFNAME);
    struct text kind = netlink_find_string(netlink_find(attributes, IFLA_LINKINFO), IFLA_INFO_KIND);
    struct text mac = netlink_find(attributes, IFLA_ADDRESS);
    struct rtnl_link link = {
        .index = header->ifi_index,
        .flags = header->ifi_flags,
        .master = (int)netlink_find_u32(attributes, IFLA_MASTER),
        .crosses = netlink_find(attributes, IFLA_LINK_NETNSID).data != NULL,
    };
    (void)snprintf(link.name, sizeof link.name, "%.*s", TEXT_ARGUMENTS(name));
    (void)snprintf(link.kind, sizeof link.kind, "%.*s", TEXT_ARGUMENTS(kind));
    if (mac.length == sizeof link.mac)
        memcpy(link.mac, mac.data, sizeof link.mac);
    return link;
}

struct address rtnl_parse_address(const struct nlmsghdr *message)
{
    /* On a point-to-point link, IFA_ADDRESS is the other end's. */
    struct text attributes = netlink_attributes(message, sizeof(struct ifaddrmsg));
    struct address local = netlink_find_address(attributes, IFA_LOCAL);
    return local.version ? local : netlink_find_address(attributes, IFA_ADDRESS);
}

bool rtnl_dump(struct mnl_socket *route, uint16_t type, netlink_reader *reader, void *context)
{
    struct netlink_request request;
    struct rtgenmsg all = {AF_UNSPEC};
    return netlink_query(route, netlink_begin(&request, type, NLM_F_DUMP, &all, sizeof all), reader,
                         context);
}

struct nlmsghdr *rtnl_begin_link(struct netlink_request *request, uint16_t type, uint16_t flags,
                                 const char *name)
{
    struct ifinfomsg header = {0};
    struct nlmsghdr *message = netlink_begin(request, type, flags, &header, sizeof header);
    mnl_attr_put_strz(message, IFLA_IFNAME, name);
    return message;
}

static void keep_link(const struct nlmsghdr *message, void *link)
{
    *(struct rtnl_link *)link = rtnl_parse_link(message);
}

bool rtnl_get_link(struct mnl_socket *route, const char *name, struct rtnl_link *link)
{
    struct netlink_request request;
    *link = (struct rtnl_link){0};
    return netlink_query(route, rtnl_begin_link(&request, RTM_GETLINK, 0, name), keep_link, link);
}

static bool disable_link_local_address(struct mnl_socket *route, const char *name)
{
    struct netlink_request request;
    struct nlmsghdr *message = rtnl_begin_link(&request, RTM_SETLINK, 0, name);
    struct nlattr *families = mnl_attr_nest_start(message, IFLA_AF_SPEC);
    struct nlattr *six = mnl_attr_nest_start(message, AF_INET6);
    mnl_attr_put_u8(message, IFLA_INET6_ADDR_GEN_MODE, IN6_ADDR_GEN_MODE_NONE);
    mnl_attr_nest_end(message, six);
    mnl_attr_nest_end(message, families);
    return netlink_command(route, message) || errno == EAFNOSUPPORT;
}

bool rtnl_bring_up(struct mnl_socket *route, const char *name)
{
    if (strcmp(name, "lo") != 0 && !disable_link_local_address(route, name))
        return false;
    struct netlink_request request;
    struct nlmsghdr *message = rtnl_begin_link(&request, RTM_SETLINK, 0, name);
    struct ifinfomsg *header = mnl_nlmsg_get_payload(message);
    header->ifi_flags = header->ifi_change = IFF_UP;
    return netlink_command(route, message);
}

bool rtnl_wait_running(struct mnl_socket *route, const char *name, struct rtnl_link *link)
{
    uint64_t deadline = clock_monotonic_us() + RUNNING_WAIT_US;
    while (rtnl_get_link(route, name, link)) {
        if (link->flags & IFF_RUNNING)
            return true;
        if (clock_monotonic_us() > deadline) {
            errno = ETIMEDOUT;
            break;
        }
        usleep(RUNNING_POLL_US);
    }
    return false;
}

bool rtnl_delete_link(struct mnl_socket *route, const char *name)
{
    struct netlink_request request;
    return netlink_command(route, rtnl_begin_link(&request, RTM_DELLINK, 0, name)) ||
           errno == ENODEV;
}
