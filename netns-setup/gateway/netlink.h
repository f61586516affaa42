/*
 * Netlink requests to the kernel, and those about links (rtnl_*) in particular. The kernel answers
 * before the send returns, so no socket blocks. Functions that fail leave the cause in errno.
 */
#pragma once

#include "wire/netlink_attr.h"

#include <libmnl/libmnl.h>
#include <linux/if_ether.h>
#include <linux/rtnetlink.h>
#include <net/if.h>

/* Room for one small request. */
struct netlink_request {
    _Alignas(struct nlmsghdr) char bytes[512];
};

typedef void netlink_reader(const struct nlmsghdr *message, void *context);

/* In the current namespace, and subscribed to the multicast `groups`. NULL on failure. */
MUST_USE struct mnl_socket *netlink_open(int protocol, unsigned groups);
/* Closes *socket unless it is NULL, and sets it to NULL. */
void netlink_close(struct mnl_socket **socket);
/* Discards all queued messages. */
void netlink_discard(int fd);

/* Starts a request with a copy of `header`. Unless it is a dump, asks for an acknowledgement. */
struct nlmsghdr *netlink_begin(struct netlink_request *request, uint16_t type, uint16_t flags,
                               const void *header, size_t header_size);
void netlink_put_address(struct nlmsghdr *message, uint16_t type, const struct address *address);

/* Sends `bytes` and gives each answer to `reader`, which may be NULL. EINTR: a dump was
 * interrupted. */
MUST_USE bool netlink_exchange(struct mnl_socket *socket, struct text bytes, netlink_reader *reader,
                               void *context);
MUST_USE bool netlink_query(struct mnl_socket *socket, const struct nlmsghdr *message,
                            netlink_reader *reader, void *context);
/* For a request whose only answer is whether it worked. */
MUST_USE bool netlink_command(struct mnl_socket *socket, const struct nlmsghdr *message);

/* The attributes that follow a message's own header. */
struct text netlink_attributes(const struct nlmsghdr *message, size_t header_size);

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
