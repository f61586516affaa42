/*
 * A finished summary as one HTML page that loads nothing. Text from the log is escaped and appears
 * only between tags; besides, the page's content security policy runs no script but its own.
 */
#pragma once

#include "audit/report/summary.h"

#define HTML_ROWS_MAX 5000 /* in each table */

/* Fails if out of memory. */
MUST_USE bool html_write(const struct summary *summary, FILE *out);
