/* Writes the rules for what no preset covers. */
#pragma once

#include "audit/learn/observed.h"
#include "audit/learn/proposal.h"

/* In order of host, port and path. */
MUST_USE bool propose_rules(const struct observed *observed, struct proposal *proposal,
                            struct error *error);
