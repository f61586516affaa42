/* Chooses the presets that fit the evidence. */
#pragma once

#include "audit/learn/observed.h"
#include "audit/learn/proposal.h"

/* Proposes them, and marks what they allow as covered, so that it gets no rule of its own. */
MUST_USE bool propose_presets(struct observed *observed, struct proposal *proposal,
                              struct error *error);
