/* Recognises a credential that a request brings of its own, for a secret that is `exclusive`. */
#pragma once

#include "rules/secret.h"

/* Is it one of the secret's headers, or a usual one? Some servers read X_Key and X.Key as X-Key. */
bool credential_is_header(const struct secret *secret, struct text name);
/* Has this part of a query the secret's parameter, or one that APIs take credentials under? */
bool credential_in_query(const struct secret *secret, struct text query);
/*
 * Is the placeholder, `length` bytes from `at`, the only credential in this header value? A scheme
 * such as Bearer may stand before it. `basic` says that the value is a decoded USER:PASSWORD.
 */
bool credential_is_only(struct text value, size_t at, size_t length, bool basic);
