/* What the logs show of each destination, and which of it the existing policy does not allow. */
#pragma once

#include "audit/learn/path_patterns.h"
#include "audit/read/record_query.h"
#include "base/error.h"

#define MIRRORS_MAX 64

struct observed_traffic {
    uint64_t connections, requests, bytes_out, bytes_in;
    bool refused; /* some of it was denied at the time */
};

enum request_class {
    REQUEST_READING,
    REQUEST_CLONING,
    REQUEST_WRITING,
    REQUEST_WRITING_REFUSED, /* denied at the time */
    REQUEST_CLASSES,
};

/* One protocol on one port of a site. */
struct observed_service {
    struct text key;
    uint16_t port;
    enum protocol protocol;
    struct observed_traffic traffic;
    bool needs_rule;        /* the existing policy does not allow all of it */
    bool connection_denied; /* nor even its connections */
    bool requests_hidden;   /* some requests, if it had any, are not in the log */
    bool tunnelled;         /* TLS passed without being opened */
    bool in_preset;         /* a preset allows its connections, and perhaps some of its routes */
    uint64_t unmatchable;   /* requests that no method or path rule can allow */
    struct pattern_set patterns[REQUEST_CLASSES];
};

/* One name, or one address that was dialled as such. */
struct observed_host {
    struct text name;
    struct hashmap services;
    uint64_t lookups; /* that the existing policy does not allow */
    struct address internal_address;
    bool lookup_refused, missing;
    bool metadata, internal; /* it led to such an address, which the existing policy refuses */
    bool reachable;          /* it also led to an address that passes */
    bool hit_deny_rule;      /* a deny rule refused it at the time */
    bool forbidden;          /* a deny rule of the existing policy refuses it */
    bool in_preset;
};

/* Zeroed, with `existing` set, it is ready. */
struct observed {
    const struct policy *existing; /* in audit mode, so that what it denies no rule can allow */
    struct hashmap hosts;
    struct hashmap mirrors; /* presets with a URL that the requests suggest; values are texts */
    bool inspecting;        /* a sandbox ran under --inspect */
    uint64_t metadata, forbidden, unsupported, lost;
    uint64_t starts, stops, failures; /* of runs; a failure is a non-zero exit status */
    uint64_t failed_status;           /* of the last failure */
};

void observed_free(struct observed *observed);
/* An log_visitor. */
MUST_USE bool observed_add(void *observed, const struct log_record *record, struct error *error);

/* With a NULL service, the port is 0. */
struct destination observed_destination(const struct observed_host *host,
                                        const struct observed_service *service);
/* Is it TLS on 443 or HTTP on 80, which a rule of the name alone allows? */
bool service_is_web(const struct observed_service *service);
/* Must it be allowed whole, because its requests are not known? */
bool service_needs_host_rule(const struct observed *observed,
                             const struct observed_service *service);
void traffic_add(struct observed_traffic *sum, const struct observed_traffic *more);
bool traffic_is_upload(const struct observed_traffic *traffic);

/* Whether a site may be learnt at all. The run that visited it may have been hostile. */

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
/* Appends why a site of one of the commented standings was not learnt. */
void eligibility_explain(enum eligibility eligibility, const struct observed_host *host,
                         struct buffer *out);
