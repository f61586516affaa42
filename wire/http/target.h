/* What a request asks for: its method, authority and target, in any version of HTTP. */
#pragma once

#include "wire/http/message.h"

#define HTTP_METHOD_MAX 32

/* Splits an HTTP/1 request-target, which is the message's own text, among the message's members. */
MUST_USE bool target_split(struct message *request, struct text target, struct http_fault *fault);
/* Takes a Host field's value as the authority, or checks it against the one there is. */
MUST_USE bool target_add_host(struct message *request, struct text host, struct http_fault *fault);
/* Checks the method, scheme, authority and target. */
MUST_USE bool target_check(const struct message *request, struct http_fault *fault);
bool target_is_tunnel(const struct message *request);
