/*
 * One request and its response, whichever versions of HTTP carry them. The client's side of the
 * session owns it. A request takes these steps, in this order:
 *
 *   head      exchange_new, and the client's side parses the head into exchange_request
 *   verdict   exchange_begin asks the policy; if that depends on the body, exchange_advance does
 *             or for a person's answer
 *   log       exchange_connected queues the record, which names the origin's address
 *   send      exchange_release gives out the head once the log has the record, and no secret
 *             in it is being renewed
 *
 * A denial or a failure at any step ends the exchange. The client then gets a reply of Postern's
 * own or, if the origin's response has begun, a broken one.
 */
#pragma once

#include "proxy/exchange/body.h"
#include "proxy/exchange/secrets.h"
#include "proxy/flow/flow.h"

struct exchange;
struct http_session;
struct upstream;

/* An exchange's place on one of its two connections. */
struct stream {
    struct list link;
    struct exchange *exchange;
    int32_t id;     /* HTTP/2 only */
    bool is_closed; /* the client's HTTP/2 stream is over, and the upload is still being sent */
};

static inline struct exchange *exchange_at(struct list *stream_link)
{
    return CONTAINER_OF(stream_link, struct stream, link)->exchange;
}

/* Returns NULL if there is no memory. */
MUST_USE struct exchange *exchange_new(struct http_session *session);
/* Writes the `response` record, and cancels whatever the origin is still doing for it. */
void exchange_free(struct exchange *exchange);

struct stream *exchange_client_stream(struct exchange *exchange);
struct stream *exchange_origin_stream(struct exchange *exchange);
/* The request's head, which never holds a secret's value. NULL once the exchange is done. */
struct message *exchange_request(struct exchange *exchange);
struct body *exchange_upload(struct exchange *exchange);
struct body *exchange_download(struct exchange *exchange);

/* Does it wait for a person's answer? */
bool exchange_is_asking(const struct exchange *exchange);
/* Is its head complete, and not yet given out by exchange_release? */
bool exchange_is_waiting(const struct exchange *exchange);
/* Has exchange_release given out the head? */
bool exchange_is_sent(const struct exchange *exchange);
/* Has the client's side been given a final response head? */
bool exchange_has_response(const struct exchange *exchange);
/* Is that response Postern's own? */
bool exchange_has_local_reply(const struct exchange *exchange);
/* Has the exchange finished with the origin? The client may still be reading the response. */
bool exchange_is_done(const struct exchange *exchange);
/* The `why` of the flow's `close` record, if a failed download ends the flow. */
const char *exchange_close_reason(const struct exchange *exchange);

/* For the client's side. */

/* The head is complete: judges the request. */
void exchange_begin(struct exchange *exchange);
/* Judges a held request, if its wait is over. */
void exchange_advance(struct exchange *exchange);
/* Denies a request whose head or body is malformed, or too large for the memory that is left. */
void exchange_reject(struct exchange *exchange, struct http_fault fault);
/* Judges it again after a change of policy. If it no longer passes, ends it and returns false. */
bool exchange_rejudge(struct exchange *exchange);

/* For the origin's side. Each of these may end the exchange, and so detach it from the upstream. */

void exchange_connected(struct exchange *exchange, const struct monitor_reply *route);
/*
 * The only way to get a head that may be written to an origin. Returns true once, when the verdict
 * passes and the log has its record. The caller writes the head, then frees it.
 */
MUST_USE bool exchange_release(struct exchange *exchange, struct outgoing_head *head);
/* Counts bytes that are about to be forwarded. False if they may not be. */
MUST_USE bool exchange_charge(struct exchange *exchange, enum direction direction, size_t count);
/* Filters an interim or final response head, and passes it to the client. */
void exchange_respond(struct exchange *exchange, struct message *response);
/* The response is complete, and the origin wants no more of the request. */
void exchange_finish(struct exchange *exchange);
/* Postern answers for the origin: 502 or 504 if `outcome` has an error, else a denial. */
void exchange_fail(struct exchange *exchange, const struct monitor_reply *outcome);
/* As exchange_fail, with that error. `error` is a constant. */
void exchange_error(struct exchange *exchange, const char *error, const char *detail);
/* The origin dropped the request. The client is shown the same, with no reply of Postern's. */
void exchange_reset(struct exchange *exchange, const char *detail);
/* Moves the request to another connection. False if the origin might then act on it twice. */
MUST_USE bool exchange_retry(struct exchange *exchange);
