/* What the logs show of each destination, and what of that the existing policy does not allow. */
#pragma once

#include "audit/learn/body_rules.h"
#include "audit/learn/path_patterns.h"
#include "audit/read/program_set.h"
#include "audit/read/record_query.h"
#include "base/error.h"

#define MIRRORS_MAX 64

struct observed_traffic {
    uint64_t connections, requests, bytes_out, bytes_in;
    bool refused; /* some of the traffic was denied in the logged run */
};

enum request_class {
    REQUEST_READING,
    REQUEST_CLONING,
    REQUEST_WRITING,
    REQUEST_WRITING_REFUSED, /* denied in the logged run */
    REQUEST_CLASSES,
};

/* One protocol on one port of a host. */
struct observed_service {
    struct text key;
    uint16_t port;
    enum protocol protocol;
    struct observed_traffic traffic;
    bool needs_rule;        /* the existing policy does not allow all of the traffic */
    bool connection_denied; /* the existing policy does not even allow connecting */
    bool requests_hidden;   /* some connection's requests are not in the log */
    bool tunnelled;         /* TLS passed without inspection */
    bool in_preset;         /* a proposed preset allows connecting, and maybe some paths */
    uint64_t unmatchable;   /* requests that no method or path rule can allow */
    struct pattern_set patterns[REQUEST_CLASSES];
    struct hashmap body_rules; /* for the requests whose body was read */
    uint64_t unlisted_actions; /* records of those requests that got no rule */
};

/* One name, or one address that was dialled without a name. */
struct observed_host {
    struct text name;
    struct hashmap services;
    uint64_t lookups; /* that the existing policy does not allow */
    struct address internal_address;
    struct program_set programs;
    bool lookup_refused, missing;
    bool metadata, internal; /* it resolved to such an address, which is refused */
    bool reachable;          /* it also resolved to an allowed address */
    bool hit_deny_rule;      /* a deny rule refused it in the logged run */
    bool forbidden;          /* a deny rule of the existing policy refuses it */
    bool in_preset;
};

/* Set `existing` and zero the rest. */
struct observed {
    const struct policy *existing; /* in audit mode: what it denies, no new rule can allow */
    struct hashmap hosts;
    struct hashmap mirrors; /* presets with a URL that the requests suggest; values are texts */
    bool inspecting;        /* a sandbox ran under --inspect */
    uint64_t metadata, forbidden, unsupported, lost;
    uint64_t starts, stops, failures; /* of runs; a failure is a non-zero exit status */
    uint64_t failed_status;           /* of the last failure */
};

void observed_free(struct observed *observed);
/* A log_visitor. */
MUST_USE bool observed_add(void *observed, const struct log_record *record, struct error *error);

/* With a NULL service, the port is 0. */
struct destination observed_destination(const struct observed_host *host,
                                        const struct observed_service *service);
/* Is this TLS on 443 or HTTP on 80, which a rule with only a name allows? */
bool service_is_web(const struct observed_service *service);
/* Does the service need a rule without methods or paths, because its requests are unknown? */
bool service_needs_host_rule(const struct observed *observed,
                             const struct observed_service *service);
void traffic_add(struct observed_traffic *sum, const struct observed_traffic *more);
bool traffic_is_upload(const struct observed_traffic *traffic);

/* Whether a host may be learnt at all, given that the logged run may have been hostile. */
enum eligibility {
    HOST_ELIGIBLE,
    HOST_ALREADY_COVERED, /* the existing policy already allows or denies all that was tried */
    HOST_METADATA,        /* never written, not even as a comment */
    /* The rest are written as comments. */
    HOST_INTERNAL,
    HOST_BARE_ADDRESS,
    HOST_LOOKS_ENCODED,
    HOST_HIT_DENY_RULE,
    HOST_NOT_FOUND,
    HOST_ONLY_LOOKED_UP,
};

/* Was there a connection or request that the existing policy does not allow? */
bool observed_host_is_new(const struct observed_host *host);
enum eligibility host_eligibility(const struct observed_host *host);
/* Appends why the host is written as a comment. For HOST_INTERNAL and later values. */
void eligibility_explain(enum eligibility eligibility, const struct observed_host *host,
                         struct buffer *out);
