/*
 * Gives a head its meaning, in any version of HTTP: moves what `fields` says about the host, the
 * length and the connection into members, and drops what must not be forwarded.
 */
#pragma once

#include "wire/http/message.h"

#define HTTP_CONNECTION_OPTIONS_MAX 32

/* Both set `framing` as HTTP/1 would have it (RFC 9112 section 6.3). */
MUST_USE bool normalize_request(struct message *request, struct http_fault *fault);
MUST_USE bool normalize_response(struct message *response, struct text method,
                                 struct http_fault *fault);
/* Only ordinary fields may be trailers: some servers merge them into the head. */
bool normalize_allows_trailer(struct text name);
