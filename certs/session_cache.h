/* The inside of a tls_sessions cache: one slot for each origin. */
#pragma once

#include "certs/tls_upstream.h"

/* The slot for `key`, made if need be and held for the caller. NULL for want of memory. */
MUST_USE struct session_slot *session_slot_hold(struct tls_sessions *sessions, struct text key);
void session_slot_release(struct session_slot *slot);
/* Remembers a copy of `session`, if there is memory for one. */
void session_slot_store(struct session_slot *slot, const SSL_SESSION *session);
/* Has `ssl` offer the slot's session, if it has one. */
MUST_USE bool session_slot_offer(const struct session_slot *slot, SSL *ssl);
