#include "netns-setup/gateway/rtnl.h"

#include "base/clock.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define RUNNING_WAIT_US 3000000
#define RUNNING_POLL_US 100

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
    return netlink_ask(route, netlink_begin(&request, type, NLM_F_DUMP, &all, sizeof all), reader,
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
    return netlink_ask(route, rtnl_begin_link(&request, RTM_GETLINK, 0, name), keep_link, link);
}

static bool forgo_link_local_address(struct mnl_socket *route, const char *name)
{
    struct netlink_request request;
    struct nlmsghdr *message = rtnl_begin_link(&request, RTM_SETLINK, 0, name);
    struct nlattr *families = mnl_attr_nest_start(message, IFLA_AF_SPEC);
    struct nlattr *six = mnl_attr_nest_start(message, AF_INET6);
    mnl_attr_put_u8(message, IFLA_INET6_ADDR_GEN_MODE, IN6_ADDR_GEN_MODE_NONE);
    mnl_attr_nest_end(message, six);
    mnl_attr_nest_end(message, families);
    return netlink_tell(route, message) || errno == EAFNOSUPPORT;
}

bool rtnl_bring_up(struct mnl_socket *route, const char *name)
{
    if (strcmp(name, "lo") != 0 && !forgo_link_local_address(route, name))
        return false;
    struct netlink_request request;
    struct nlmsghdr *message = rtnl_begin_link(&request, RTM_SETLINK, 0, name);
    struct ifinfomsg *header = mnl_nlmsg_get_payload(message);
    header->ifi_flags = header->ifi_change = IFF_UP;
    return netlink_tell(route, message);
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
    return netlink_tell(route, rtnl_begin_link(&request, RTM_DELLINK, 0, name)) || errno == ENODEV;
}
