/* What a record says that the sandbox tried, in the terms that a policy judges. */
#pragma once

#include "audit/read/log_record.h"
#include "rules/gates.h"

struct record_query {
    struct destination to;
    bool lookup; /* `to` has no protocol, and a port only beside a dropped address */
    const struct request_info *request; /* or NULL; points into the entry */
    struct host sni;                    /* empty if the record has none */
    struct address address;             /* what a name resolved to; version 0 if unknown */
    bool internal;                      /* the address is internal, or was refused as such */
};

/* False unless the record names a valid host, with a port and a protocol that rules can name. */
MUST_USE bool record_query_init(const struct log_record *record, struct record_query *query);
/* Would another policy have changed the verdict? Not for a limit, bad bytes, --host-port... */
bool log_record_depends_on_policy(const struct log_record *record);
/* The verdict of all the gates that the attempt would meet. */
MUST_USE struct gates_result record_query_judge(const struct record_query *query,
                                                const struct policy *policy);
/* The host, name or wildcard, in a rule's canonical text. Of IPv6 it gives only the start. */
struct text host_in_rule(const char *rule);
