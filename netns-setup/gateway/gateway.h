/*
 * A sandbox's gateway: a network namespace with no uplink, a veth pair to the sandbox's
 * namespace, the ruleset, and the sockets that the ruleset leads to.
 *
 * Who owns what. The caller stays in its own namespaces throughout.
 *
 *   caller        the gateway's namespace belongs to        the sandbox's namespace may belong to
 *   root          the caller's user namespace               any user namespace
 *   unprivileged  a new user namespace, which maps no id    any that descends from the caller's
 *                 and in which no process lives             and was made by the caller's uid
 *
 * So the sandbox's user namespace is never the gateway's nor above it, unless it is the caller's
 * own, and no capability held in it reaches the gateway. An unprivileged caller can link the
 * two because it owns both (user_namespaces(7)). The caller sets the sandbox's id maps.
 *
 * Only sockets keep the gateway's namespace alive. When the last one closes, for whatever reason,
 * the kernel removes it and the sandbox's eth0. A gateway holds no reference to its sandbox.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/subnet.h"
#include "netns-setup/gateway/nflog_reader.h"
#include "rules/policy.h"

#define GATEWAY_SOCKETS_MAX 3

struct gateway_options {
    struct subnet plan;
    const struct policy *policy; /* only borrowed for the call */
    /* NULL, or a tap device to make in the sandbox's namespace. The guest gets the addresses. */
    const char *tap;
    uid_t tap_user; /* who may open it; 0 for this process's user */
    /*
     * 0, or gateway_sandbox_identity of a lost gateway, whose links are then replaced. If the
     * namespace is another one, the error's number is ESTALE.
     */
    uint64_t adopt;
    /* Lets the sandbox's user send pings. For namespaces that Postern made, once ids are mapped. */
    bool allow_ping;
    /* This process makes only one gateway, so it skips the private /proc that speeds up hundreds.
     */
    bool alone;
    /* Some refused SYNs are left for gateway_reset to answer, if raw sockets can be made. */
    bool holds_syns;
    /* No runtime will move the sandbox's addresses to its own network stack, as gVisor does. */
    bool keeps_addresses;
};

struct gateway_socket {
    bool is_dns; /* UDP; otherwise TCP */
    int fd;      /* non-blocking; closed by gateway_close */
};

/*
 * Makes a gateway for the network namespace `sandbox`, a descriptor that is only borrowed, and
 * brings up its loopback. On return the rules are enforced and the link carries packets. Refuses
 * a namespace that has another way out. On failure, returns NULL and leaves no link behind.
 */
MUST_USE struct gateway *gateway_open(int sandbox, const struct gateway_options *options,
                                      struct error *error);
/* Does not wait for the kernel, which removes the link soon after the last socket is closed. */
void gateway_close(struct gateway *gateway);
/*
 * Removes what was added to a namespace that lives on, and waits for that, which takes the kernel
 * tens of milliseconds. `sandbox` is only needed to remove a tap device, and may be -1.
 */
void gateway_unplug(struct gateway *gateway, int sandbox);

/* The sockets that the proxy serves. Returns how many. */
size_t gateway_sockets(const struct gateway *gateway,
                       struct gateway_socket sockets[GATEWAY_SOCKETS_MAX]);
/* Atomic; on failure the old policy stays. Costs nothing if the ruleset would not change. */
MUST_USE bool gateway_set_policy(struct gateway *gateway, const struct policy *policy,
                                 struct error *error);

/*
 * Readable when refused packets are queued. When the queue is full, the kernel counts the rest.
 * -1 if the gateway has no such queue.
 */
int gateway_refusal_fd(const struct gateway *gateway, enum refusal_queue queue);
/* Fills `batch` with a bounded amount of work. True if more may wait: to drain, call again. */
bool gateway_read_refusals(struct gateway *gateway, struct refusal_batch *batch);
/* Answers a held SYN. If that fails, the sandbox sends its SYN again. */
void gateway_reset(const struct gateway *gateway, const struct refused_packet *syn);

/*
 * True once the sandbox's namespace, or its end of the link, is gone. One cheap system call,
 * meant for a timer: a netlink subscription per gateway would slow every link change on the
 * machine.
 */
MUST_USE bool gateway_sandbox_gone(const struct gateway *gateway);
/* Not 0. Distinguishes the sandbox's namespace from any other until the machine restarts. */
uint64_t gateway_sandbox_identity(const struct gateway *gateway);

/*
 * Reads the links, addresses and routes of both namespaces, and the ruleset, and adds one line to
 * `findings` for each difference from what should be there. Fails only if it cannot read.
 */
MUST_USE bool gateway_verify(struct gateway *gateway, int sandbox, struct buffer *findings,
                             struct error *error);

/* For `doctor`: makes a sandbox's namespace and a gateway for it, and throws both away. */
MUST_USE bool gateway_probe(struct error *error);
