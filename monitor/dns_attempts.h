/*
 * Groups a sandbox's DNS queries into attempts. To resolve one name a client sends a query for each
 * record type, resends those that fail, and tries its search domains. This decides only what is
 * counted: every query is still judged, and every name is logged.
 */
#pragma once

#include "ipc/proxy_request.h"

struct dns_attempts;

/*
 * Notes a query, and returns whether it belongs to an attempt that is already counted.
 * *attempts starts NULL; free() it.
 */
MUST_USE bool dns_attempts_add(struct dns_attempts **attempts, const struct lookup_request *query,
                               struct verdict verdict);
