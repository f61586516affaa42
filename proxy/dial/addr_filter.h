/* Gate 4: which of a destination's addresses may be dialled. */
#pragma once

#include "proxy/sandbox/sandbox.h"
#include "rules/eval.h"

MUST_USE struct verdict vet_address(const struct sandbox *sandbox, const struct destination *to,
                                    const struct address *address);
/*
 * Drops from `answer`, and logs, every address that fails. If none is left it returns the gravest
 * denial, with its address in *refused, for the caller to log.
 */
MUST_USE struct verdict vet_answer(struct sandbox *sandbox, const struct destination *to,
                                   struct answer *answer, struct address *refused);
