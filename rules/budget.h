/*
 * The bound on the work of one query. A step is about one byte compared. When the budget runs out,
 * searches and matches report "nothing found", so the caller must check it before allowing
 * anything.
 */
#pragma once

#include "base/common.h"

#define VERDICT_STEPS_MAX 20000000
/* What it costs to visit a rule or a path segment, or to look up a key, besides its bytes. */
#define STEPS_PER_ITEM 16

struct budget {
    int64_t steps; /* negative once it is exhausted */
};

static inline bool budget_exhausted(const struct budget *budget)
{
    return budget->steps < 0;
}

/* Returns false if the budget is exhausted. */
static inline bool budget_spend(struct budget *budget, size_t steps)
{
    budget->steps -= (int64_t)steps;
    return !budget_exhausted(budget);
}
