/*
 * What the supervisor and a worker say to each other over a ipc/channel.h. This comment is the
 * contract. Messages are handled in order. A `handle` is a positive integer that the supervisor
 * chooses for a sandbox. Any message may carry "ticket": N, and is then answered by `done`.
 *
 * To a worker (descriptors in brackets):
 *
 *   ping                                 Does nothing, but is answered.
 *   hold                                 Handles messages but moves no traffic: the supervisor is
 *                                        about to stop, and could not cut or end a grant.
 *   release                              Ends a `hold`.
 *   log        [the log, opened for appending]                First of all, and again to reopen.
 *   network    resolvers: ["ADDR:PORT"], timeout_ms, attempts,
 *              own_listeners: ["ADDR:PORT"] (Postern's, on the host)
 *              [blob: the hosts file; blob: the host's own addresses, as a JSON array]
 *              Before the first `add`, and whenever any of it changes. Drops pinned answers.
 *   parent     host, port, dial: "address"|"name"|"unresolved", credentials?: "USER:PASSWORD",
 *              exceptions: [".name" | "name" | "*.name" | "CIDR"]
 *   trust      [blob: PEM roots for origins; blob, if there is one: the CA, from ca_export]
 *              Before any policy that needs inspection, and again when either changes.
 *   add        handle, name, id, labels: {}, range: "A.B.0.0/15", notices: bool, cut: bool,
 *              clients?: ["CIDR"], sockets: [{role, port?}], layers: ["SHA-256"],
 *              secrets: [{name, placeholder, value}]
 *              [the ledger; a blob per layer; a socket per entry of `sockets`]
 *              Layers are texts from policy_serialize, the daemon's first; each is laid on those
 *              before it with policy_layer. Sockets are non-blocking. Their roles:
 *                "gateway"    listening, transparent, TCP: all that nftables sends to the proxy
 *                "dns"        transparent, UDP, on port 53, with IP_PKTINFO or IPV6_RECVPKTINFO
 *                "explicit"   listening on the host: CONNECT, absolute-form HTTP and SOCKS5
 *                "host-port"  listening on the sandbox's loopback; leads to the host's `port`
 *   policy     handle, layers, secrets   [a blob per layer]
 *              Swaps the policy and ends the flows that it does not allow. Keeps the old on error.
 *   cut        handle                    Ends every flow and refuses new ones.
 *   resume     handle
 *   record     handle, event, fields: {} Logs for the supervisor, so that `seq` stays in order.
 *   packet     handle, addr, port, proto: "tcp"|"udp"|"icmp"|"NUMBER", count,
 *              set: "metadata"|"internal"|"other"|"port"   nftables refused it; the worker logs it.
 *   publish    handle, port   [a connection from the host; one to `port` in the sandbox]
 *   drain      handle, gone?  Stops accepting; `done` follows when the last flow has ended. With
 *                             `gone` the workload has exited, so a flow ends as soon as what it
 *                             had sent is delivered.
 *   remove     handle         Ends its flows and writes its last records. After `done` the
 *                             ledger is final and the log is the supervisor's to continue.
 *
 * To the supervisor, which trusts none of it:
 *
 *   done       ticket, error?
 *   notice     handle, kind: "denied"|"dial-failed"|"warning", key, text
 *              For the person, if `notices` was set. `key` names the destination, and repeats.
 *   cut        handle, reason            The policy's cut_on has cut it; the worker logged that.
 *   log-state  error?                    The log cannot be written, or (no `error`) can again.
 *
 * When the channel closes, the worker ends every flow, writes what it can and exits.
 */
#pragma once

#include "rules/verdict.h"

/*
 * A sandbox's ledger is a file, or a memory file, that outlives workers. It starts with this
 * structure, which its worker maps and the supervisor reads and writes with pread and pwrite.
 * The supervisor makes it LEDGER_NAMES_OFFSET long. From there on the worker appends the names
 * that have stand-ins, one per line, before it answers with one. New fields go at the end.
 */
struct ledger {
    uint64_t seq; /* of the last record; the supervisor's own while no worker has the sandbox */
    uint64_t flows, flows_open;
    uint64_t bytes_out, bytes_in, log_bytes;
    uint64_t lookups, requests, packets;
    uint64_t allowed, audited, denied;
    uint64_t denied_for[32]; /* by enum reason */
    uint64_t cut;            /* set by the worker when cut_on fires, cleared by `resume` */
    /* The monotonic clock and `log_bytes` when the 24 hours of limits.log began; 0 before. */
    uint64_t day_began_us, day_began_bytes;
    uint64_t last_request; /* the last number that a request was given */
};

#define LEDGER_NAMES_OFFSET 4096

_Static_assert(REASON_COUNT <= 32, "denied_for has a place for every reason");

/* Serves the channel until it closes; returns an exit status. The process is already confined. */
int worker_main(int channel_fd);
