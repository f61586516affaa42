/* Judges one request: where it says it goes, its method and path, and the secrets in it. */
#pragma once

#include "proxy/exchange/exchange.h"

/* On a denial, *fault may have words, and a status other than 403. Rewrites what it approves. */
MUST_USE struct verdict gate_judge(struct exchange *exchange, bool relaying,
                                   struct http_fault *fault);
/* For a request that has passed before. */
MUST_USE struct verdict gate_rejudge(struct exchange *exchange);
