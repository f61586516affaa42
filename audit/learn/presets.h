/* Chooses the presets that fit the observed traffic. */
#pragma once

#include "audit/learn/observed.h"
#include "audit/learn/proposal.h"

/* Marks what the proposed presets allow as covered, so that it gets no rule of its own. */
MUST_USE bool propose_presets(struct observed *observed, struct proposal *proposal,
                              struct error *error);
