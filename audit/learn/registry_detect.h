/* Recognises a package registry, wherever it is hosted, by the paths that its clients ask for. */
#pragma once

#include "base/buffer.h"
#include "rules/eval.h"

/* Appends the NAME@URL that the request suggests. It is a guess, to be tried against the log. */
MUST_USE bool mirror_preset(const struct destination *to, const struct request_info *request,
                            struct buffer *out);
