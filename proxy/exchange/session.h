/*
 * The HTTP side of a flow: the client's connection, its exchanges, and its connection to the
 * origin, which is called an upstream.
 *
 * A session mirrors its client. It has one upstream, in the client's protocol, and the two
 * connections end together, so the client's own retry, liveness and login logic works as it would
 * through a tunnel. Only in three cases does a session replace an upstream or have several: the
 * client and the origin share no protocol; the client uses the explicit proxy for plain requests,
 * which may name any host; or plain requests go through a parent proxy.
 *
 * All of a session runs in the flow's task. Each step reads from the client, moves the exchanges
 * and the upstreams on, and then writes to the client.
 */
#pragma once

#include "base/hashmap.h"
#include "proxy/exchange/exchange.h"
#include "proxy/exchange/renewal_wait.h"
#include "proxy/flow/flow.h"

/* Requests at once on one HTTP/2 connection. */
#define STREAMS_MAX 100

/* What the sessions of one sandbox share. It comes from calloc. */
struct http_shared {
    struct secrets *secrets;
    struct renewal_wait renewals;
    struct tls_sessions *tls_sessions;
    struct hashmap alpn_fallbacks; /* see upstream.c */
    size_t exchange_count;
    size_t window_bytes, window_bytes_max; /* of HTTP/2 windows, beyond the least; see h2_conn.c */
};

/* Serves a flow in clear. `is_forward_proxy`: the client sends absolute URLs, for any host. */
void session_start_plain(struct flow *flow, bool is_forward_proxy);

/* The rest is for this folder and for inspect.c. */

/* The client's side: a TLS handshake, HTTP/1 or HTTP/2. */
struct downstream_ops {
    /* Returns false if it has ended the flow. */
    bool (*receive)(struct http_session *session);
    /* Queues an interim or final response head. It may not end the flow or free the exchange. */
    void (*send_head)(struct http_session *session, struct exchange *exchange,
                      const struct message *head);
    /* Comes last in a step, and may end the flow. */
    void (*send)(struct http_session *session);
    /* Frees `downstream`; NULL if there is none. */
    void (*release)(struct http_session *session);
};

/* What has become of a mirrored upstream, which the client must be shown. */
enum origin_state {
    ORIGIN_OPEN,
    ORIGIN_CLOSED,
    ORIGIN_RESET,
};

struct http_session {
    struct flow *flow;
    struct conn *client;
    struct task *task;
    struct http_shared *shared;
    const struct downstream_ops *ops;
    void *downstream;
    struct list exchanges, upstreams;
    struct deadline wake;
    bool is_forward_proxy;
    bool client_is_http2;
    bool origin_is_http1; /* an upstream has turned out to speak HTTP/1 */
    bool has_warned;
    bool has_asked_for_leaf;

    /* Set by a mirrored upstream, for the client's side to pass on. */
    enum origin_state origin;
    bool origin_sent_goaway;
    uint32_t goaway_code, streams_max;
    /* PINGs that the client has sent, and how many of those the origin has answered. */
    uint64_t pings_sent, pings_answered;
};

/* Enters the flow's last stage. If there is no memory, refuses the flow and returns NULL. */
struct http_session *session_new(struct flow *flow, double seconds);
/*
 * Replaces the client's side, and returns its zeroed state. If there is no memory, refuses the
 * flow and returns NULL.
 */
void *session_set_downstream(struct http_session *session, const struct downstream_ops *ops,
                             size_t size);
/* Both return false if they have ended the flow. */
bool h1_downstream_start(struct http_session *session);
bool h2_downstream_start(struct http_session *session);

/* Should the client's connection end once the requests under way have? */
bool session_is_closing(const struct http_session *session);
/* Is anything queued for an origin that its socket has not taken? */
bool session_has_unsent_bytes(struct http_session *session);
/* Tells the user, once a session. `key` keeps repeats from other sessions off the terminal. */
void session_warn(struct http_session *session, const char *key, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* All that an exchange needs of the world outside it. */

/* Returns the request's number. */
uint64_t session_add(struct http_session *session, struct exchange *exchange);
/* Writes a `response` record, unless `summary` is NULL. */
void session_remove(struct http_session *session, struct exchange *exchange,
                    const struct log_response *summary);
/* Finds the exchange an upstream, or starts one. NULL if there is no memory. */
MUST_USE struct upstream *session_attach(struct http_session *session, struct exchange *exchange);
void session_send_head(struct http_session *session, struct exchange *exchange,
                       const struct message *head);
void session_wake_after(struct http_session *session, double seconds);
/* As reply_filter_new, renewal_wait_check and renewal_wait_refused. */
MUST_USE bool session_filter_reply(struct http_session *session, const struct host *named,
                                   struct reply_filter **filter);
MUST_USE enum parse_result session_check_secrets(struct http_session *session, struct text names,
                                                 struct error *error);
void session_renew_secrets(struct http_session *session, struct text names, uint64_t sent_us);
/* Adds the flow's part to a request's record. */
void session_complete_record(const struct http_session *session, struct log_decision *record);
/* Completes the record, and logs it as flow_log_request does. */
void session_log_request(struct http_session *session, struct log_decision *record,
                         struct monitor_call *call);
/* Counts bytes against the quotas. If they may not pass, logs the denial and gives it. */
MUST_USE bool session_charge(struct http_session *session, enum direction direction, size_t count,
                             struct verdict *denial, const char **detail);
