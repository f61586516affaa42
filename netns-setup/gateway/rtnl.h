/* Single requests about links, on a NETLINK_ROUTE socket. Failures leave the cause in errno. */
#pragma once

#include "netns-setup/gateway/netlink.h"

#include <linux/if_ether.h>
#include <linux/rtnetlink.h>
#include <net/if.h>

#define LOOPBACK_INDEX 1

struct rtnl_link {
    int index;
    unsigned flags; /* IFF_* */
    char name[IFNAMSIZ];
    char kind[IFNAMSIZ]; /* "veth", "tun", ...; empty for hardware */
    uint8_t mac[ETH_ALEN];
    int master;
    bool crosses; /* its other end, or the link under it, is in another namespace */
};

/* From an RTM_NEWLINK message. */
struct rtnl_link rtnl_parse_link(const struct nlmsghdr *message);
/* An address of this namespace, from an RTM_NEWADDR message. Version 0 if it is not IP. */
struct address rtnl_parse_address(const struct nlmsghdr *message);
/* `type` is RTM_GETLINK, RTM_GETADDR or RTM_GETROUTE. */
MUST_USE bool rtnl_dump(struct mnl_socket *route, uint16_t type, netlink_reader *reader,
                        void *context);

/* Starts a request about the link of that name. */
struct nlmsghdr *rtnl_begin_link(struct netlink_request *request, uint16_t type, uint16_t flags,
                                 const char *name);
MUST_USE bool rtnl_get_link(struct mnl_socket *route, const char *name, struct rtnl_link *link);
/* Brings it up with no IPv6 link-local address, and so with no duplicate address detection. */
MUST_USE bool rtnl_bring_up(struct mnl_socket *route, const char *name);
/* Until a link is running, the kernel silently drops what is sent on it. */
MUST_USE bool rtnl_wait_running(struct mnl_socket *route, const char *name, struct rtnl_link *link);
/* Succeeds if there is no such link. */
bool rtnl_delete_link(struct mnl_socket *route, const char *name);
