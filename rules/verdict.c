#include "rules/verdict.h"

static const char *const decisions[] = {
    [DECISION_DENY] = "deny",
    [DECISION_ALLOW] = "allow",
    [DECISION_AUDIT] = "audit",
};

static const char *const reasons[REASON_COUNT] = {
    [REASON_NO_RULE] = "no-rule",
    [REASON_RULE] = "rule",
    [REASON_DENY_RULE] = "deny-rule",
    [REASON_METADATA] = "metadata",
    [REASON_INTERNAL] = "internal",
    [REASON_NAME_MISMATCH] = "name-mismatch",
    [REASON_BAD_REQUEST] = "bad-request",
    [REASON_WRONG_PROTOCOL] = "wrong-protocol",
    [REASON_UNSUPPORTED] = "unsupported",
    [REASON_LIMIT] = "limit",
    [REASON_CUT] = "cut",
    [REASON_SECRET_MISPLACED] = "secret-misplaced",
    [REASON_OWN_CREDENTIAL] = "own-credential",
    [REASON_LOOP] = "loop",
    [REASON_CLIENT] = "client",
    [REASON_HOST_PORT] = "host-port",
    [REASON_PUBLISH] = "publish",
    [REASON_ASK_RULE] = "ask-rule",
    [REASON_APPROVED] = "approved",
    [REASON_PROVIDER_FETCH] = "provider-fetch",
    [REASON_STALE_PLACEHOLDER] = "stale-placeholder",
};

static const char *const protocols[] = {
    [PROTOCOL_TCP] = "tcp",
    [PROTOCOL_TLS] = "tls",
    [PROTOCOL_HTTP] = "http",
};

const char *decision_name(enum decision decision)
{
    INVARIANT((size_t)decision < ARRAY_LENGTH(decisions));
    return decisions[decision];
}

const char *reason_name(enum reason reason)
{
    INVARIANT((size_t)reason < ARRAY_LENGTH(reasons));
    return reasons[reason];
}

const char *protocol_name(enum protocol protocol)
{
    INVARIANT((size_t)protocol < ARRAY_LENGTH(protocols));
    return protocols[protocol];
}

const char *protocol_scheme(enum protocol protocol)
{
    return protocol == PROTOCOL_TLS ? "https" : protocol_name(protocol);
}

/* `count` if it is absent. */
static size_t index_of(struct text name, const char *const *names, size_t count)
{
    size_t index = 0;
    while (index < count && !text_equal(name, text_of(names[index])))
        index++;
    return index;
}

bool decision_parse(struct text name, enum decision *decision)
{
    size_t index = index_of(name, decisions, ARRAY_LENGTH(decisions));
    if (index == ARRAY_LENGTH(decisions))
        return false;
    *decision = (enum decision)index;
    return true;
}

bool reason_parse(struct text name, enum reason *reason)
{
    size_t index = index_of(name, reasons, ARRAY_LENGTH(reasons));
    if (index == ARRAY_LENGTH(reasons))
        return false;
    *reason = (enum reason)index;
    return true;
}

bool protocol_parse(struct text name, enum protocol *protocol)
{
    size_t index = index_of(name, protocols, ARRAY_LENGTH(protocols));
    if (index == ARRAY_LENGTH(protocols))
        return false;
    *protocol = (enum protocol)index;
    return true;
}
