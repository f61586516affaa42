/*
 * Prints each denial of a run on stderr, once, and not while a full-screen program has the
 * terminal.
 */
#pragma once

#include "base/error.h"
#include "ipc/command.h"
#include "ipc/shared_state.h"

#include <ev.h>

#define HINTS_SHOWN_MAX 50
#define HINT_LENGTH_MAX 1500

/* `direct` means that no parent proxy is in use. NULL if out of memory. */
MUST_USE struct hints *hints_new(struct ev_loop *loop, bool direct);
void hints_free(struct hints *hints);
/*
 * Makes hints include a `grant` command. Borrows both strings; `control` is NULL for the default
 * socket.
 */
void hints_offer_grants(struct hints *hints, const char *name, const char *control);
/* The hint is untrusted. */
void hints_add(struct hints *hints, const struct hint_report *report);
/* For a warning of the supervisor's own. */
void hints_warn(struct hints *hints, const char *warning);
/*
 * Prints the hints that are still waiting, and a summary if anything was denied. `log` may be NULL.
 */
void hints_close(struct hints *hints, const struct ledger *totals, const char *log);
