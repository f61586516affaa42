/* What was decided and why. A zeroed verdict is a denial. */
#pragma once

#include "base/text.h"

#define PORT_HTTP 80
#define PORT_HTTPS 443

enum decision {
    DECISION_DENY,
    DECISION_ALLOW,
    DECISION_AUDIT,
};

/* The log spells these in lower case with hyphens: "no-rule". The spellings are stable. */
enum reason {
    REASON_NO_RULE,
    REASON_RULE,
    REASON_DENY_RULE,
    REASON_METADATA,
    REASON_INTERNAL,
    REASON_NAME_MISMATCH,  /* the name dialled, SNI and Host disagree, or the SNI is missing */
    REASON_BAD_REQUEST,    /* malformed or ambiguous bytes, name or path */
    REASON_WRONG_PROTOCOL, /* the port is allowed, but for another protocol */
    REASON_UNSUPPORTED,    /* UDP, ICMP and the like, which no rule can allow */
    REASON_LIMIT,
    REASON_CUT,
    REASON_SECRET_MISPLACED,  /* a placeholder on its way to somewhere else */
    REASON_OWN_CREDENTIAL,    /* a credential of the sandbox's own, to an exclusive secret's host */
    REASON_LOOP,              /* one of Postern's own ports */
    REASON_CLIENT,            /* a client of the explicit proxy outside --clients */
    REASON_HOST_PORT,         /* allowed by --host-port */
    REASON_PUBLISH,           /* allowed by --publish */
    REASON_PROVIDER_FETCH,    /* it would make a model's provider connect somewhere */
    REASON_STALE_PLACEHOLDER, /* a placeholder that is not this sandbox's, to a secret's host */
    REASON_ASK_RULE,          /* it needs a person's yes, and has none */
    REASON_APPROVED,          /* allowed by a person's yes */
    REASON_COUNT,
};

enum protocol {
    PROTOCOL_TCP, /* any bytes */
    PROTOCOL_TLS,
    PROTOCOL_HTTP, /* in clear */
};

struct verdict {
    enum decision decision;
    enum reason reason;
    const char *rule; /* the deciding rule in canonical spelling, or NULL; owned by the policy */
};

static inline bool verdict_passes(struct verdict verdict)
{
    return verdict.decision == DECISION_ALLOW || verdict.decision == DECISION_AUDIT;
}

static inline struct verdict verdict_deny(enum reason reason)
{
    return (struct verdict){.decision = DECISION_DENY, .reason = reason};
}

/* What is spoken on a port when no scheme says: HTTP on 80, TLS on 443, any bytes elsewhere. */
static inline enum protocol protocol_of_port(uint16_t port)
{
    if (port == PORT_HTTP)
        return PROTOCOL_HTTP;
    return port == PORT_HTTPS ? PROTOCOL_TLS : PROTOCOL_TCP;
}

/* "tcp", "https" or "http". */
const char *protocol_scheme(enum protocol protocol);

const char *decision_name(enum decision decision);
const char *reason_name(enum reason reason);
const char *protocol_name(enum protocol protocol);
/* The reverse of the three above. */
MUST_USE bool decision_parse(struct text name, enum decision *decision);
MUST_USE bool reason_parse(struct text name, enum reason *reason);
MUST_USE bool protocol_parse(struct text name, enum protocol *protocol);
