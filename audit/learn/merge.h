/* Adds a proposal to a policy file's text, keeping the file's comments, order and layout. */
#pragma once

#include "audit/learn/proposal.h"
#include "base/error.h"

/*
 * `old` is a valid policy, or empty. UTF-16 becomes UTF-8. JSON stays JSON, and so gets no
 * comments. A comment that is there already is not written again. The caller checks the result by
 * loading it.
 */
MUST_USE bool merge_proposal(struct text old, const struct proposal *proposal, struct buffer *out,
                             struct error *error);
