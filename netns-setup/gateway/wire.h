/* The veth pair between a gateway and its sandbox, with the addresses and routes of both ends. */
#pragma once

#include "base/address_plan.h"
#include "base/error.h"
#include "netns-setup/gateway/link.h"

/*
 * The gateway's end. If both ends had the same index, the kernel would not treat their carrier
 * changes as urgent, and the link could take a second to run.
 */
#define WIRE_GATEWAY_INDEX 1000
#define WIRE_GATEWAY_NAME "sandbox"
#define WIRE_SANDBOX_NAME "eth0"

/* The same in every gateway, so that a rebuilt one suits what its sandbox remembers. */
extern const struct address wire_sandbox_ipv6;

struct wire_end {
    const char *name;
    uint8_t mac[ETH_ALEN];
    struct address addresses[2]; /* IPv4, IPv6 */
    size_t address_count;        /* of those, how many the link has: 1 without IPv6, 0 with a tap */
    int index;
};

struct wire {
    struct wire_end gateway, sandbox;
    char tap[IFNAMSIZ]; /* empty if there is none */
};

/* Both ends' NETLINK_ROUTE sockets. */
struct wire_sockets {
    struct mnl_socket *gateway, *sandbox;
};

/* `tap` may be NULL. Fails if it is no name for a link. */
MUST_USE bool wire_plan(struct wire *wire, const struct address_plan *plan, const char *tap,
                        struct error *error);
/* Makes the pair, with its far end in the namespace `sandbox`. */
MUST_USE bool wire_create(const struct wire *wire, struct mnl_socket *gateway, int sandbox,
                          struct error *error);
/* Brings up both ends and both loopbacks, and returns when packets can pass. */
MUST_USE bool wire_configure(struct wire *wire, struct wire_sockets sockets, struct error *error);
/* Is this link that end of some wire? */
bool wire_end_matches(const struct wire_end *end, const struct link *link);
/* The smallest subnet that holds both ends. */
uint8_t wire_prefix(const struct address *address);
