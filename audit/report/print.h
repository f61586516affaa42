/* A finished summary as text or JSON. Both fail for want of memory. */
#pragma once

#include "audit/report/summary.h"

MUST_USE bool summary_print(const struct summary *summary, size_t rows_most, FILE *out);
MUST_USE bool summary_print_json(const struct summary *summary, FILE *out);
