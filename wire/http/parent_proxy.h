/* What Postern says to a parent proxy. `authorization` is a whole header line, or NULL. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"
#include "base/error.h"
#include "rules/host.h"

void parent_write_connect(struct buffer *out, const struct host *host, uint16_t port,
                          const char *authorization);
/*
 * Starts a request in absolute form; the caller adds its other headers. The request is marked as
 * the connection's last, so whoever writes the rest cannot ask the parent for another URL. Fails
 * for a method or target that could lead elsewhere, or bring the credentials back.
 */
MUST_USE bool parent_write_request_line(struct buffer *out, struct text method,
                                        const struct host *host, uint16_t port, struct text target,
                                        const char *authorization);
/* The reply to CONNECT. On PARSE_BAD, *status is the parent's, or 0 if it gave none. */
MUST_USE enum parse_result parent_parse_reply(struct text input, size_t *used, unsigned *status);
/* Explains such a status, and returns the log's code for it. */
const char *parent_describe_refusal(unsigned status, bool by_address, struct error *detail);
