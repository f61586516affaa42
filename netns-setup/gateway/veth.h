/*
 * The veth pair between a gateway and its sandbox, with the addresses and routes of both ends.
 *
 * For a microVM, the sandbox's end is bridged to a tap device and the guest takes the addresses.
 * The namespace then has no address, so the VM monitor that runs in it has no network itself.
 */
#pragma once

#include "base/error.h"
#include "base/subnet.h"
#include "netns-setup/gateway/netlink.h"

#include <sys/types.h>

/*
 * The gateway's end. If both ends had the same index, the kernel would not treat their carrier
 * changes as urgent, and the link could take a second to run.
 */
#define VETH_GATEWAY_INDEX 1000
#define VETH_GATEWAY_NAME "sandbox"
#define VETH_SANDBOX_NAME "eth0"
#define TAP_BRIDGE_NAME "postern0"

/* The same in every gateway, so that a rebuilt one suits what its sandbox remembers. */
extern const struct address veth_sandbox_ipv6;

struct veth_end {
    const char *name;
    uint8_t mac[ETH_ALEN];
    struct address addresses[2]; /* IPv4, IPv6 */
    size_t address_count;        /* of those, how many the link has: 1 without IPv6, 0 with a tap */
    int index;
};

struct veth {
    struct veth_end gateway, sandbox;
    char tap[IFNAMSIZ];    /* empty if there is none */
    bool adds_local_route; /* for the sandbox's IPv6 address, which the route would outlast */
};

/* Both ends' NETLINK_ROUTE sockets. */
struct veth_sockets {
    struct mnl_socket *gateway, *sandbox;
};

/* `tap` may be NULL. Fails if it is not a valid link name. */
MUST_USE bool veth_plan(struct veth *veth, const struct subnet *plan, const char *tap,
                        struct error *error);
/* Makes the pair, with its far end in the namespace `sandbox`. */
MUST_USE bool veth_create(const struct veth *veth, struct mnl_socket *gateway, int sandbox,
                          struct error *error);
/* Brings up both ends and both loopbacks, and returns when packets can pass. */
MUST_USE bool veth_configure(struct veth *veth, struct veth_sockets sockets, struct error *error);
/* Is this link that end of some gateway's veth pair? */
bool veth_end_matches(const struct veth_end *end, const struct rtnl_link *link);
/* The smallest subnet that holds both ends. */
uint8_t veth_prefix(const struct address *address);

/*
 * Makes the device and the bridge, unless a lost gateway left them, and adds the veth to the
 * bridge. `user` may open the device; 0 stands for the caller. `route` is a socket in the
 * namespace `sandbox`.
 */
MUST_USE bool tap_connect(const char *name, uid_t user, int sandbox, struct mnl_socket *route,
                          struct error *error);
void tap_remove(const char *name, struct mnl_socket *route);

/* Could this link carry a packet out of its namespace? */
bool link_leads_out(const struct rtnl_link *link);
/* Fails if any link of the sandbox leads out. If `adopting`, a lost gateway's links are ignored. */
MUST_USE bool veth_check_isolated(struct mnl_socket *sandbox, const struct veth *veth,
                                  bool adopting, struct error *error);
