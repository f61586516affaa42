/*
 * The questions that the gates ask of a policy. None allocates, and none costs more as rules for
 * other hosts are added. In audit mode what no rule allows is DECISION_AUDIT, REASON_NO_RULE. A
 * question that takes more than VERDICT_STEPS_MAX steps is denied with REASON_LIMIT in either mode.
 *
 * What needs a person's yes is a denial here. It passes only under policy_approve_connection or
 * policy_approve_request, as DECISION_ALLOW, REASON_APPROVED.
 */
#pragma once

#include "rules/action.h"
#include "rules/host.h"
#include "rules/verdict.h"

struct policy;

struct destination {
    struct host host; /* as dialled: a name or a bare address */
    uint16_t port;
    enum protocol protocol;
};

struct request_info {
    struct text method;
    struct text path; /* as sent, without the query */
    bool websocket;
    bool has_body;
    bool overrides_method; /* carries a method-override header or a _method query parameter */
    /* What its body was read as. Also API_GIT for the GET that starts a push. */
    enum request_api api;
    struct action action; /* one of those in its body; valid, unless it is ACTION_NONE */
};

/* Gate 1: may this name be looked up? Yes if any port or path of it could pass. */
MUST_USE struct verdict policy_judge_name(const struct policy *policy, const struct host *name);

/*
 * Could any bytes pass to some port of this name? Only then are TXT and SRV records looked up. Of a
 * range of ports, only the two ends are tried.
 */
MUST_USE bool policy_allows_raw_tcp(const struct policy *policy, const struct host *name);

/*
 * Gates 2 and 3: may this protocol be spoken there? It passes if any request on it could. A rule
 * for any bytes passes all three protocols, but PROTOCOL_TCP never passes where a secret or a
 * method or path deny rule needs to see requests. A bare address is also vetted here, as by
 * policy_judge_address with `own` false.
 */
MUST_USE struct verdict policy_judge_connection(const struct policy *policy,
                                                const struct destination *to);

/* Must TLS to this host and port be opened, for a method or path rule, a secret or --inspect? */
MUST_USE bool policy_inspects(const struct policy *policy, const struct destination *to);

/*
 * A name seen as SNI or Host on a flow that was not dialled by that name. Denied if a deny rule
 * covers it on that port, with or without a method or path, since those cannot be checked there.
 */
MUST_USE struct verdict policy_judge_seen_name(const struct policy *policy,
                                               const struct destination *seen);

/*
 * Gate 3, for each request. `to->protocol` is PROTOCOL_TLS or PROTOCOL_HTTP. A pass is final only
 * if policy_body_api is API_NONE.
 */
MUST_USE struct verdict policy_judge_request(const struct policy *policy,
                                             const struct destination *to,
                                             const struct request_info *request);

/*
 * For a request whose head passes: what must its body be read as? The request is then judged again
 * with that `api`, once for each action or, if there is none, once without. All must pass.
 */
MUST_USE enum request_api policy_body_api(const struct policy *policy, const struct destination *to,
                                          const struct request_info *request);

/*
 * Does the policy expect this denial, so that it needs no hint and is not counted? `request` is
 * NULL for a look-up or a connection, which any rule for the host covers.
 */
MUST_USE bool policy_is_quiet(const struct policy *policy, struct verdict verdict,
                              const struct destination *to, const struct request_info *request);

/* Has the host an allow rule for a model's API? Also true if the budget is not enough to tell. */
MUST_USE bool policy_has_model_at(const struct policy *policy, const struct host *host);

/*
 * Gate 4: may `to` be dialled at `address`? `own` says that the address is one of this machine's,
 * which makes it internal. A pass is DECISION_ALLOW, and says nothing of the other gates.
 */
MUST_USE struct verdict policy_judge_address(const struct policy *policy,
                                             const struct destination *to,
                                             const struct address *address, bool own);
