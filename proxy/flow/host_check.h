/* Gate 3: the name that was dialled, the SNI and each request's Host must agree. */
#pragma once

#include "proxy/flow/flow.h"

/* These say what is wrong in *detail, a constant, and give the flow's verdict if nothing is. */

/*
 * Judges an SNI, which is empty if there was none. A flow to a name must repeat that name. One to
 * a bare address may give any that no deny rule covers. Another name becomes the claimed host.
 */
MUST_USE struct verdict check_sni(struct flow *flow, struct text sni, const char **detail);
/* A name seen in a stream that may carry any bytes: in enforce mode only deny rules count. */
MUST_USE struct verdict check_sniffed_host(struct flow *flow, const struct host *seen,
                                           const char **detail);
/* Judges the host that a request names. */
MUST_USE struct verdict check_request_host(struct flow *flow, const struct host *host,
                                           const char **detail);
