/*
 * The order in which an attempt meets the gates of rules/eval.h. Live traffic, `explain`, `replay`
 * and `learn` all take it from here.
 *
 *   1. name        may the name be looked up?
 *   2. connection  may any bytes pass on the port, or else this protocol? Is the SNI or Host
 * denied?
 *   3. request     for plain HTTP and inspected TLS, may this request pass?
 *   4. address     may the host be dialled at the address that it resolved to?
 */
#pragma once

#include "rules/eval.h"

enum gate {
    GATE_NAME,
    GATE_CONNECTION,
    GATE_REQUEST,
    GATE_ADDRESS,
};

/* What is known of an attempt so far. A gate whose input is NULL is not applied. */
struct gates_input {
    const struct destination *to;
    bool is_lookup;          /* there is no connection, so `to` has no protocol */
    const struct host *seen; /* the SNI or Host that the client gave */
    const struct request_info *request;
    bool request_is_parsed; /* the proxy read it even if the policy would have tunnelled it */
    const struct address *address;
    bool address_is_own; /* one of this machine's, which makes it internal */
};

struct gates_result {
    struct verdict verdict;
    enum gate gate; /* the gate that denied; or the last before GATE_ADDRESS, which gave the rule */
    bool inspected; /* TLS would be opened */
};

MUST_USE struct gates_result gates_judge(const struct policy *policy,
                                         const struct gates_input *input);
/* "name", "connection", "request" or "address". */
const char *gate_name(enum gate gate);

enum gates_route {
    ROUTE_REFUSED,
    ROUTE_RAW,  /* any bytes are allowed, so the origin is dialled at once */
    ROUTE_READ, /* it depends on what the client sends first */
    ROUTE_ASK,  /* likewise, but no protocol passes without a person's yes */
};

/*
 * The connection gate, before the client has sent anything. Sets `to->protocol` to the likeliest
 * protocol, and *verdict to the verdict on that.
 */
MUST_USE enum gates_route gates_route(const struct policy *policy, struct destination *to,
                                      struct verdict *verdict);

/*
 * Is this denied only for want of a person's yes? The attempt is the connection, or with `request`
 * that request on a connection that passes or has been approved.
 */
MUST_USE bool gates_needs_yes(const struct policy *policy, const struct destination *to,
                              const struct request_info *request);
/* The verdict on that attempt without the yes. */
MUST_USE struct verdict gates_judge_unasked(const struct policy *policy,
                                            const struct destination *to,
                                            const struct request_info *request);
/* Might a connection to the name get a yes? Then the name is not looked up before one has. */
MUST_USE bool gates_name_needs_yes(const struct policy *policy, const struct host *name);
