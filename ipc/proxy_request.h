/*
 * What a proxy may ask of its monitor, and the monitor's replies. The monitor trusts no part of a
 * request. No request names a sandbox: the monitor knows it from the channel.
 *
 * A call has an `id` above 0, and gets exactly one reply. A reply with id 0 says that the policy's
 * cut_on has cut the sandbox.
 */
#pragma once

#include "audit/log_decision.h"
#include "ipc/channel.h"

/* Calls that await a reply. A proxy that makes more, or leaves their replies unread, is ended. */
#define CALLS_MAX 16384
#define DIAL_SECONDS 30
#define REQUEST_TARGET_MAX (64 * 1024)
#define HINT_TEXT_MAX 4096
#define OUT_OF_DESCRIPTORS "the proxy is out of descriptors"

enum request_type {
    /* Logs a decision. As a call, its reply says that the log has the record, or is a denial. */
    REQUEST_DECISION,
    REQUEST_CLOSE,
    REQUEST_RESPONSE,
    /* A call. Judges and logs a name, then resolves it. */
    REQUEST_LOOKUP,
    /* A call. Judges, resolves, vets, connects and logs. The reply brings the socket. */
    REQUEST_DIAL,
    /* A call that continues a dial of DIAL_HTTP, under its id. The reply brings the socket. */
    REQUEST_LINE,
    /* Ends the dial, or the wait for an answer, with this id early. */
    REQUEST_CANCEL,
    /* Has later dials try this address of the host last. */
    REQUEST_DEMOTE,
    /* For the user of `postern run`. */
    REQUEST_WARNING,
    /*
     * A call, about an attempt that needs a person's yes. The reply is a denial; or
     * REASON_APPROVED; or another pass, which says that the policy has changed and the attempt must
     * be judged again.
     */
    REQUEST_ASK,
    REQUEST_TYPE_COUNT,
};

enum dial_purpose {
    DIAL_STREAM, /* carries bytes to the origin as they are */
    /*
     * Requests in clear. A parent proxy takes those in absolute form, and would fetch any URL for
     * whoever holds its socket. So the reply then has no socket, and REQUEST_LINE must follow.
     */
    DIAL_HTTP,
    DIAL_VET_ONLY,  /* connects to nothing, and logs only a refusal or a failure */
    DIAL_HOST_PORT, /* the host's loopback, at a port that --host-port opened */
    DIAL_PURPOSE_COUNT,
};

struct lookup_request {
    struct host name;
    uint16_t type;
    uint16_t query_id;  /* tells a resent query from a new one */
    struct text prefix; /* such as "_mongodb._tcp.", or empty */
    struct client_socket socket;
};

struct dial_request {
    enum dial_purpose purpose;
    uint64_t flow;
    struct destination to;
    const char *via; /* these four only describe the flow in its record */
    struct text sni;
    bool inspected, ech;
    bool for_request; /* a request's record will give the hint */
    /* The flow has a `connect` record that passes, or one that denies. The like is a `redial`. */
    bool has_passed, was_denied;
    struct client_socket socket;
};

/* A connection, or a request on it if `request` has a method. */
struct ask_request {
    uint64_t flow;
    struct destination to;
    struct request_info request;
    struct client_socket socket;
};

static inline const struct request_info *ask_request_info(const struct ask_request *ask)
{
    return ask->request.method.length ? &ask->request : NULL;
}

struct codec;
void codec_ask_request(struct codec *codec, struct ask_request *ask);

struct proxy_request {
    enum request_type type;
    uint32_t id;
    union {
        struct log_decision decision;
        struct log_close close;
        struct log_response response;
        struct lookup_request lookup;
        struct dial_request dial;
        struct ask_request ask;
        struct {
            struct text method, target;
        } line;
        struct {
            struct host host;
            struct address address;
        } demote;
        struct {
            const char *key, *text; /* one warning is shown for each key */
        } warning;
    };
};

struct monitor_reply {
    uint32_t id;
    struct verdict verdict; /* its rule is not sent */
    const char *error;      /* a code for the log: it was allowed, but failed */
    const char *detail;     /* of a denial or an error */
    struct address address; /* dialled or refused; for a look-up, the name's stand-in */
    enum parent_dial parent;
    bool is_own_address;     /* it is one of the host's; for a look-up, of the sandbox's loopback */
    bool has_more_addresses; /* the name has others that passed */
    bool parent_has_credentials;
    struct text records; /* a struct dns_records, for TXT and SRV */
    /* Not sent. The proxy sets it for a failed dial whose own record counts the attempt. */
    bool is_counted;
};

/* Both senders are as channel_end. `fd` is borrowed, and may be -1. */
MUST_USE bool proxy_request_send(struct channel *channel, struct proxy_request *request);
MUST_USE bool monitor_reply_send(struct channel *channel, struct monitor_reply *reply, int fd);
/* The results point into `bytes`. */
MUST_USE bool proxy_request_decode(struct text bytes, struct proxy_request *request);
MUST_USE bool monitor_reply_decode(struct text bytes, struct monitor_reply *reply);
