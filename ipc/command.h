/*
 * The supervisor's commands to monitors and proxies, and what they report back. Commands are
 * handled in order. One with a `ticket` above 0 is answered by REPORT_DONE. The supervisor trusts
 * no part of a report. Descriptors are listed in brackets.
 *
 * When the channel closes, a monitor writes what it can and exits, and a proxy resets its flows.
 */
#pragma once

#include "audit/log_decision.h"
#include "base/subnet.h"
#include "certs/leaf.h"
#include "ipc/proxy_request.h"
#include "rules/secret.h"
#include "wire/nflog.h"

#define RESOLVER_SERVERS_MAX 8
#define HOST_FILE_MAX (64 * 1024 * 1024)
#define LISTENERS_MAX 140
#define HOST_PORTS_MAX 64
#define PROCESS_SEARCHES_MAX 256 /* unanswered, for each sandbox */
#define PROCESS_WAIT_US 250000   /* of a record, for its search */
/* The same for a denial that cuts: less than the time that a proxy then has to tell the client. */
#define PROCESS_CUT_WAIT_US 5000
/* A sandbox's attempts that wait for an answer. */
#define ASK_WAITS_MAX 1024
/* How long an approved connection has to get its leaf and to dial. */
#define APPROVAL_SECONDS 120

enum command_type {
    /* To a monitor. */
    COMMAND_PING,
    COMMAND_LOG,     /* [the log] First of all, and to reopen. Without one, nothing is allowed. */
    COMMAND_NETWORK, /* [the hosts file; the host's addresses, as an array] Drops cached answers. */
    COMMAND_PARENT,
    COMMAND_FLUSH, /* Is answered once the log has every record so far. */
    /* To a monitor, about the sandbox `handle`. */
    COMMAND_ADD, /* [the ledger; its traffic counters; the policy's layers] */
    COMMAND_CUT, /* Also resumes. */
    COMMAND_RECORD,
    COMMAND_PACKET,  /* nftables refused a packet. */
    COMMAND_PROXY,   /* [the channel to a new proxy] */
    COMMAND_SETTLE,  /* The proxy has exited: logs its last requests, and saves the counters. */
    COMMAND_PROCESS, /* Answers REPORT_SEARCH. */
    COMMAND_REMOVE,
    COMMAND_ANSWER, /* Ends a wait that REPORT_ASK began. */
    /* To both. */
    COMMAND_POLICY, /* [the layers] A proxy ends the flows that the new policy does not allow. */
    /* To a proxy. */
    COMMAND_TRUST,     /* [the roots that origins are verified by] */
    COMMAND_START,     /* [the ledger, read-only; the traffic counters; the listeners] */
    COMMAND_LEAF,      /* Answers REPORT_SIGN. */
    COMMAND_PUBLISH,   /* [a connection from the host; a connection into the sandbox] */
    COMMAND_UNPUBLISH, /* Resets the flows that came by COMMAND_PUBLISH for this port. */
    COMMAND_RETIRED,   /* Secrets' earlier values, which go with the next COMMAND_POLICY. */
    COMMAND_RENEWALS,  /* Also answers REPORT_RENEW. */
    COMMAND_HOLD,      /* Handles commands but moves no traffic, until COMMAND_RELEASE. */
    COMMAND_RELEASE,
    COMMAND_DRAIN, /* Stops accepting, and exits when the last flow has ended. */
    COMMAND_STOP,  /* Resets every flow, and exits. */
    COMMAND_TYPE_COUNT,
};

struct resolver_settings {
    struct endpoint servers[RESOLVER_SERVERS_MAX];
    uint32_t zones[RESOLVER_SERVERS_MAX]; /* the interface of a link-local server, or 0 */
    size_t server_count;
    int timeout_ms, attempts;
    bool tcp_only;
};

struct network_command {
    struct resolver_settings resolver;
    struct endpoint listeners[LISTENERS_MAX]; /* Postern's own, on the host */
    size_t listener_count;
};

struct parent_command {
    enum parent_dial dial;
    struct host host;
    uint16_t port;
    const char *authorization; /* a whole header line, or NULL */
    const char *exceptions;    /* names, .names, *.names and ranges, each before a comma */
};

/* Which records name the process behind them. */
enum programs_mode {
    PROGRAMS_NONE,
    PROGRAMS_UNLESS_ALLOWED,
    PROGRAMS_ALL,
    PROGRAMS_MODE_COUNT,
};

struct add_command {
    struct text identity; /* from record_identity */
    struct subnet subnet;
    uint16_t host_ports[HOST_PORTS_MAX]; /* 0 where unused */
    enum programs_mode programs;
    bool wants_hints, cut;
    bool reset; /* starts the ledger's counters at 0 */
};

struct record_command {
    enum log_event event;
    uint64_t time_ms;
    struct text fields; /* from record_render_fields */
    bool await_log;     /* is answered only once the log has the record */
};

struct packet_command {
    struct endpoint to;
    const char *protocol;
    enum refusal_set match;
    uint32_t count;
    struct process_info process;
};

struct process_command {
    struct client_socket socket;
    struct process_info process;
};

enum wait_outcome {
    WAIT_REFUSED,
    WAIT_APPROVED,
    WAIT_JUDGE_AGAIN, /* the policy no longer asks about it */
    WAIT_OUTCOME_COUNT,
};

struct answer_command {
    uint64_t wait;
    enum wait_outcome outcome;
    const char *detail; /* of a refusal */
};

/* Only a proxy gets secrets. */
struct policy_command {
    size_t secret_count;
    struct secret_binding {
        const char *name, *placeholder, *value;
    } secrets[SECRETS_MAX];
};

/* The secrets that are renewed, or that expire. */
struct renewals_command {
    uint32_t answers; /* how many more of the proxy's REPORT_RENEW have been acted on */
    size_t count;
    struct renewal_status {
        const char *name;
        const char *failure; /* why the latest renewal failed, or NULL */
        uint64_t expires_ms; /* by the wall clock, or 0 */
        bool awaited;        /* requests wait for a new value */
    } secrets[SECRETS_MAX];
};

enum listener_role {
    LISTENER_GATEWAY,   /* transparent TCP: all that nftables sends to the proxy */
    LISTENER_DNS,       /* transparent UDP on port 53, with IP_PKTINFO or IPV6_RECVPKTINFO */
    LISTENER_EXPLICIT,  /* on the host: CONNECT, absolute-form HTTP and SOCKS5 */
    LISTENER_HOST_PORT, /* on the sandbox's loopback; leads to the same port of the host's */
};

struct start_command {
    struct subnet subnet;
    enum listener_role roles[LISTENERS_MAX];
    struct text clients; /* an array of struct address_range: who may use an explicit listener */
    bool cut;
    bool exits_when_idle;
};

struct ipc_command {
    enum command_type type;
    uint64_t ticket, handle;
    union {
        bool torn;           /* LOG: the file's last line lacks its end */
        bool cut;            /* CUT; STOP: a cut is the cause */
        bool workload_gone;  /* DRAIN: deliver what the sandbox sent, and await no answer */
        uint16_t port;       /* PUBLISH, UNPUBLISH */
        struct text retired; /* RETIRED: lines of NAME=VALUE */
        struct renewals_command renewals;
        struct network_command network;
        struct parent_command parent;
        struct add_command add;
        struct record_command record;
        struct packet_command packet;
        struct process_command process;
        struct answer_command answer;
        struct policy_command policy;
        struct start_command start;
        struct {
            struct text chain;
            const char *error;
        } leaf;
    };
};

enum report_type {
    REPORT_DONE,
    /* From a monitor. */
    REPORT_HINT,
    REPORT_CUT,        /* The policy's cut_on has cut the sandbox, and that is logged. */
    REPORT_BAD_PROXY,  /* The sandbox's proxy broke the protocol, and must be killed. */
    REPORT_LOG_STATE,  /* `error` says why traffic is refused for the log's sake, or is NULL. */
    REPORT_SEARCH,     /* Asks which process holds `socket`. */
    REPORT_ASK,        /* An attempt waits for a person's answer. */
    REPORT_WAIT_ENDED, /* It has left without one. */
    /* From a proxy, one at a time. */
    REPORT_SIGN,
    /* From a proxy: an origin refused the value of `secret`, or it has expired. */
    REPORT_RENEW,
    REPORT_TYPE_COUNT,
};

enum hint_kind {
    HINT_DENIED,
    HINT_DIAL_FAILED, /* a parent proxy might help */
    HINT_WARNING,
    HINT_KIND_COUNT,
};

struct hint_report {
    enum hint_kind kind;
    struct text key; /* names the destination; one hint is shown for each */
    struct text text;
    struct text grant; /* a rule that would allow it, quoted for a shell; or empty */
};

struct sign_report {
    struct destination to; /* the flow's */
    struct host name;      /* the leaf's: to.host, or the SNI of a flow to a bare address */
    struct leaf_public_key key;
};

struct ipc_report {
    enum report_type type;
    uint64_t ticket, handle;
    const char *error;
    struct hint_report hint;
    struct sign_report sign;
    struct client_socket socket;
    struct text secret;
    uint64_t wait; /* the monitor's number for an attempt that waits */
    struct ask_request ask;
    struct process_info process; /* behind `ask`, if it is known */
};

/* Both send at once, and fail as channel_end does. */
MUST_USE bool ipc_command_send(struct channel *channel, struct ipc_command *command, const int *fds,
                               size_t fd_count);
MUST_USE bool ipc_report_send(struct channel *channel, struct ipc_report *report);
/* The results point into `bytes`. */
MUST_USE bool ipc_command_decode(struct text bytes, struct ipc_command *command);
MUST_USE bool ipc_report_decode(struct text bytes, struct ipc_report *report);
