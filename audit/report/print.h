/* A finished summary as text, Markdown or JSON. All fail if out of memory. */
#pragma once

#include "audit/report/summary.h"

MUST_USE bool summary_print(const struct summary *summary, size_t rows_most, FILE *out);
MUST_USE bool summary_print_markdown(const struct summary *summary, size_t rows_most, FILE *out);
MUST_USE bool summary_print_json(const struct summary *summary, FILE *out);
