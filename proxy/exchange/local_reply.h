/* Postern's own answer to a request that it refused or could not deliver. */
#pragma once

#include "proxy/log/decision.h"
#include "wire/http/message.h"

/* The denial of a request that could not be parsed, which may be for want of memory. */
struct verdict reply_verdict(struct http_fault fault);
/* 403 for a denial; 502 or 504 for an origin that could not be reached. */
unsigned reply_status(const struct entry *entry);
/* Fills in an empty `response`, and adds text, or JSON if `request` accepts that, to `content`. */
MUST_USE bool reply_compose(const struct entry *entry, unsigned status,
                            const struct message *request, struct message *response,
                            struct buffer *content);
/* The whole of it as HTTP/1.1, for a connection that then closes. */
void reply_write(struct buffer *out, const struct entry *entry, unsigned status);
