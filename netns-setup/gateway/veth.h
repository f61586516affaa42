/* The veth pair between a gateway and its sandbox, with the addresses and routes of both ends. */
#pragma once

#include "base/error.h"
#include "base/subnet.h"
#include "netns-setup/gateway/rtnl.h"

/*
 * The gateway's end. If both ends had the same index, the kernel would not treat their carrier
 * changes as urgent, and the link could take a second to run.
 */
#define WIRE_GATEWAY_INDEX 1000
#define WIRE_GATEWAY_NAME "sandbox"
#define WIRE_SANDBOX_NAME "eth0"

/* The same in every gateway, so that a rebuilt one suits what its sandbox remembers. */
extern const struct address wire_sandbox_ipv6;

struct veth_end {
    const char *name;
    uint8_t mac[ETH_ALEN];
    struct address addresses[2]; /* IPv4, IPv6 */
    size_t address_count;        /* of those, how many the link has: 1 without IPv6, 0 with a tap */
    int index;
};

struct veth {
    struct veth_end gateway, sandbox;
    char tap[IFNAMSIZ]; /* empty if there is none */
};

/* Both ends' NETLINK_ROUTE sockets. */
struct veth_sockets {
    struct mnl_socket *gateway, *sandbox;
};

/* `tap` may be NULL. Fails if it is no name for a link. */
MUST_USE bool veth_plan(struct veth *wire, const struct subnet *plan, const char *tap,
                        struct error *error);
/* Makes the pair, with its far end in the namespace `sandbox`. */
MUST_USE bool veth_create(const struct veth *wire, struct mnl_socket *gateway, int sandbox,
                          struct error *error);
/* Brings up both ends and both loopbacks, and returns when packets can pass. */
MUST_USE bool veth_configure(struct veth *wire, struct veth_sockets sockets, struct error *error);
/* Is this link that end of some wire? */
bool veth_end_matches(const struct veth_end *end, const struct rtnl_link *link);
/* The smallest subnet that holds both ends. */
uint8_t veth_prefix(const struct address *address);
