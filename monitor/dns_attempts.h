/*
 * Groups a sandbox's DNS queries into attempts. To resolve one name a client sends a query for each
 * record type, resends those that fail, and tries its search domains. This decides only what is
 * counted: every query is still judged, and every name is logged.
 */
#pragma once

#include "rules/host.h"
#include "rules/verdict.h"
#include "wire/dns_codec.h"

struct dns_attempts;

/*
 * Notes a query for `name`, and returns whether it belongs to an attempt that is already counted.
 * `may_resend` says that the answer may be slow or SERVFAIL. *attempts starts NULL; free() it.
 */
MUST_USE bool dns_attempts_add(struct dns_attempts **attempts, const struct dns_query *query,
                               const struct host *name, struct verdict verdict, bool may_resend);
