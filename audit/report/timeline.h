/* Decisions over time, in a fixed number of steps that widen to fit. Records come in any order. */
#pragma once

#include "rules/verdict.h"

#define TIMELINE_STEPS 120

struct timeline_step {
    uint64_t start;
    uint64_t decisions[DECISION_AUDIT + 1];
};

/* Zeroed, it is empty. */
struct timeline {
    uint64_t width; /* milliseconds */
    size_t length;
    struct timeline_step steps[TIMELINE_STEPS];
};

void timeline_add(struct timeline *timeline, uint64_t moment, enum decision decision,
                  uint64_t count);
