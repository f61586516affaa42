/* Base64 (RFC 4648 section 4), as Basic authentication uses it. */
#pragma once

#include "base/buffer.h"

void base64_encode(struct buffer *out, struct text bytes);
/* Padding is optional. If `encoded` is malformed, `out` is as it was. */
MUST_USE bool base64_decode(struct buffer *out, struct text encoded);
