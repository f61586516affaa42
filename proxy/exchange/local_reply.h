/* Postern's own reply to a request that it denied or could not deliver. */
#pragma once

#include "audit/log_decision.h"
#include "proxy/exchange/body.h"

/* The denial of a request that could not be parsed, which may be for lack of memory. */
struct verdict local_reply_verdict(struct http_fault fault);
/* 502 or 504 for an error in reaching the origin. 403 if `error` is NULL, as for a denial. */
unsigned local_reply_error_status(const char *error);
/* Fills in an empty `reply` and `body`: text, or JSON if `request` accepts that. */
MUST_USE bool local_reply_compose(const struct log_decision *record, unsigned status,
                                  const struct message *request, struct message *reply,
                                  struct body *body);
/* The same, with this content. */
MUST_USE bool local_reply_fill(const struct log_decision *record, unsigned status, const char *type,
                               struct text content, const struct message *request,
                               struct message *reply, struct body *body);
/* The reason of a denial, or else the error. */
const char *local_reply_code(const struct log_decision *record);
/* The whole reply as HTTP/1.1, for a connection that then closes. */
void local_reply_write(struct buffer *out, const struct log_decision *record, unsigned status);
