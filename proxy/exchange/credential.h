/* Recognises a credential that a request brings of its own, for a secret that is `exclusive`. */
#pragma once

#include "base/text.h"

/* Does this header carry credentials, under its own name or one that servers read as the same? */
bool credential_is_header(struct text name);
/* Has the target a query parameter with a name that APIs take credentials under? */
bool credential_in_query(struct text target);
/*
 * Is the placeholder, `length` bytes from `at`, the only credential in this header value? A scheme
 * such as Bearer may stand before it. `basic` says that the value is a decoded USER:PASSWORD.
 */
bool credential_is_only(struct text value, size_t at, size_t length, bool basic);
