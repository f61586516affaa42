/*
 * Interprets a head, in any version of HTTP: checks its method and target, turns the headers about
 * the host, the length and the connection into members, and removes those that are not forwarded.
 */
#pragma once

#include "wire/http/message.h"

#define HTTP_METHOD_MAX 32
#define HTTP_CONNECTION_OPTIONS_MAX 32

/* Splits an HTTP/1 request-target, which is stored in the message, among the message's members. */
MUST_USE bool target_split(struct message *request, struct text target, struct http_fault *fault);
/* Is the method CONNECT? */
bool target_is_tunnel(const struct message *request);

/* Both set `framing` as HTTP/1 would have it (RFC 9112 section 6.3). */
MUST_USE bool normalize_request(struct message *request, struct http_fault *fault);
MUST_USE bool normalize_response(struct message *response, struct text method,
                                 struct http_fault *fault);
/* Only ordinary fields may be trailers: some servers merge them into the head. */
bool normalize_allows_trailer(struct text name);
