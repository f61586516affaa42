/*
 * A policy: an immutable, reference-counted stack of up to three layers. Each layer is compiled
 * once, by rules/load.h or policy_parse, into a sealed memory file that any process can map.
 * Verdicts come from rules/eval.h. Counts are not atomic: one thread owns a policy.
 */
#pragma once

#include "base/address.h"
#include "base/buffer.h"
#include "base/error.h"
#include "base/sha256.h"
#include "rules/verdict.h"

#define POLICY_LAYERS_MAX 3
#define POLICY_TEXT_MAX (64U * 1024 * 1024) /* a policy file, and a serialised policy */
#define POLICY_RULES_MAX 1000000
#define LIMIT_NONE UINT64_MAX

struct policy;

enum policy_mode {
    MODE_ENFORCE,
    MODE_AUDIT,
    MODE_ASK, /* enforces, but a person may approve what no rule allows */
};

/* Inclusive. */
struct port_range {
    uint16_t first, last;
};

#define PORTS_ALL ((struct port_range){1, UINT16_MAX})

static inline bool port_range_covers(struct port_range wide, struct port_range narrow)
{
    return wide.first <= narrow.first && narrow.last <= wide.last;
}

/* Per sandbox. */
struct policy_limits {
    uint64_t connections;
    uint64_t connections_per_second;
    uint64_t upload, download; /* bytes, or LIMIT_NONE */
    uint64_t log;              /* bytes of log */
    uint64_t memory;           /* bytes for its proxy, or LIMIT_NONE */
};

/* Returns its argument. Counting is not a change, so both take a const policy, and NULL. */
struct policy *policy_retain(const struct policy *policy);
void policy_release(const struct policy *policy);
/* For CLEANUP(policy_cleanup). */
void policy_cleanup(struct policy **policy);

/* The sealed image of a layer that this process compiled, borrowed; -1 for one from policy_map. */
int policy_fd(const struct policy *single_layer);
/*
 * Maps the image that policy_fd gave, in constant time, and does not keep `fd`. It checks the seals
 * and the header but trusts the rest, so `fd` must come from the supervisor. NULL on failure.
 */
MUST_USE struct policy *policy_map(int fd, struct error *error);

/*
 * Appends the canonical text: one valid policy file that stands for all the layers and needs no
 * other, with presets expanded, rules sorted, unset keys left out and no secret's value. Check
 * `out->failed`.
 */
void policy_serialize(const struct policy *policy, struct buffer *out);
/* Reads a policy file's text, and touches no file. Empty text allows nothing. NULL on failure. */
MUST_USE struct policy *policy_parse(struct text text, struct error *error);
/*
 * SHA-256 of the serialised text, which it makes anew: keep the result. Fails
 * for want of memory.
 */
MUST_USE bool policy_digest(const struct policy *policy, struct digest *digest);

/*
 * `own` on top of `base`; retains both and copies no rule. Either may be layered already. Fails
 * if there would be too many layers, if both define one secret, or if `base` is locked and `own`
 * loosens its mode, inspection or limits, or opens internal addresses.
 */
MUST_USE struct policy *policy_layer(const struct policy *base, const struct policy *own,
                                     struct error *error);

enum policy_mode policy_mode(const struct policy *policy);
const char *policy_mode_name(enum policy_mode mode);
/* Is it in ask mode, or has it an ask rule? */
bool policy_asks(const struct policy *policy);
/*
 * The policy as it stands for one attempt that a person has approved: a connection in that
 * protocol, or one action of a request. Ask rules then pass it, and in ask mode it needs no allow
 * rule. The two combine. The result lasts as `policy` does, and can only be given to rules/eval.h
 * and gates.h.
 */
const struct policy *policy_approve_connection(const struct policy *policy, enum protocol protocol);
const struct policy *policy_approve_request(const struct policy *policy);
/* `inspect: true` or --inspect. For one host, ask policy_inspects. */
bool policy_inspects_all(const struct policy *policy);
/* Could any TLS be opened under this policy? */
bool policy_needs_ca(const struct policy *policy);
/* Does a denial for this reason cut the sandbox? */
bool policy_cuts_on(const struct policy *policy, enum reason reason);
/* With defaults filled in. */
struct policy_limits policy_limits(const struct policy *policy);

/* Did it declare an optional secret, even one that was left out? */
bool policy_has_optional_secrets(const struct policy *policy);

struct rule_summary {
    const char *text; /* the very pointer that verdicts carry */
    bool denies;
    const char *preset; /* the preset that brought it, as it was asked for, or NULL */
};

/* Every allow and deny rule of every layer. Start *position at 0. */
bool policy_next_rule(const struct policy *policy, size_t *position, struct rule_summary *rule);

size_t policy_ask_rule_count(const struct policy *policy);

/*
 * The addresses that allow rules name: TCP to them belongs with the proxy, which judges it again.
 * Ranges may overlap and repeat. Start *position at 0.
 */
bool policy_next_range(const struct policy *policy, size_t *position, struct address_range *range);

/*
 * The ports that allow rules name, as sorted ranges that neither overlap nor touch. A rule with no
 * port names 80 and 443. Deny rules and audit mode are ignored. Start *position at 0.
 */
bool policy_next_ports(const struct policy *policy, size_t *position, struct port_range *ports);
