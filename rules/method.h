/* The methods of a rule: upper case, sorted and joined by commas. Empty means any. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "rules/eval.h"

#define METHODS_MAX 32
#define METHOD_LENGTH_MAX 32
#define METHOD_WEBSOCKET "WEBSOCKET"

/* Appends the canonical form of a list as it was typed. */
MUST_USE bool methods_parse(struct text typed, struct buffer *out, struct error *error);
/* Is it one of HTTP's or WebDAV's, or WEBSOCKET, in any case? */
bool method_is_known(struct text method);
bool methods_have(struct text methods, struct text method);

/* Does the request do more than its method says: an override, or a body on GET or HEAD? */
bool request_has_override_or_body(const struct request_info *request);
/* For a rule with a method or a path. No such rule allows a WebSocket without naming it. */
bool methods_allow(struct text methods, const struct request_info *request);
bool methods_deny(struct text methods, const struct request_info *request);
