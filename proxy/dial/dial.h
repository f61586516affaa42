/*
 * The one way out: resolve, vet, then connect to a vetted address, directly or through the parent
 * proxy. It sends none of the sandbox's bytes, and leaves the record to its caller.
 */
#pragma once

#include "proxy/sandbox/sandbox.h"
#include "rules/eval.h"

#define DIAL_SECONDS 30

enum dial_purpose {
    DIAL_STREAM,    /* a connection that carries bytes to the origin as they are */
    DIAL_HTTP,      /* for requests in clear, which a parent takes in absolute form */
    DIAL_VET_ONLY,  /* connects to nothing: DIAL_DONE says that there is an address to dial */
    DIAL_HOST_PORT, /* the host's loopback, which the operator has opened */
};

enum dial_state {
    DIAL_REFUSED,
    DIAL_FAILED,
    DIAL_BUSY,
    DIAL_DONE,
};

/* Good until the dial is freed or the task returns, whichever is first. */
struct dial_outcome {
    struct verdict verdict; /* DIAL_REFUSED */
    const char *error;      /* DIAL_FAILED: a code for the log */
    const char *detail;     /* either of those, or NULL */
    struct address address; /* dialled or refused; none if only the parent knows it */
    enum parent_dial parent;
};

/* `to` is borrowed for the dial's life. NULL for want of memory. */
MUST_USE struct dial *dial_new(struct sandbox *sandbox, const struct destination *to,
                               enum dial_purpose purpose, struct task *owner);
/* Call from the owner's task until it is not DIAL_BUSY. On DIAL_DONE, `link` is the connection. */
MUST_USE enum dial_state dial_step(struct dial *dial, struct conn *conn);
const struct dial_outcome *dial_outcome(const struct dial *dial);
void dial_free(struct dial *dial);
