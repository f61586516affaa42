/* The stages in which a flow carries HTTP, each request being an exchange. */
#pragma once

#include "proxy/sandbox/flow.h"

/* `relaying` is for a client of the explicit proxy that sends absolute URLs. */
void h1_downstream_start(struct flow *flow, bool relaying);
/* Under TLS only. */
void h2_downstream_start(struct flow *flow);
/* Under the policy as it now is, may such a flow stay open? Says nothing of its requests. */
MUST_USE bool downstream_rejudge(struct flow *flow);
