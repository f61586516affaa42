/* Turns a record back into the question that a policy judges. */
#pragma once

#include "audit/read/log_record.h"
#include "rules/gates.h"

struct record_query {
    struct destination to;
    bool lookup; /* a DNS query: no protocol, and a port only with a dropped address */
    const struct request_info *request; /* or NULL; points into the record */
    struct host sni;                    /* empty if the record has none */
    struct address address;             /* what a name resolved to; version 0 if unknown */
    bool internal;                      /* the address is internal, or was refused as such */
};

/* False unless the record names a valid host, with a port and a protocol that rules can name. */
MUST_USE bool record_query_init(const struct log_record *record, struct record_query *query);
/* Could another policy change the verdict? Not for a limit, a bad request or --host-port. */
bool log_record_depends_on_policy(const struct log_record *record);
/* The verdict of all the gates that the attempt would meet. */
MUST_USE struct gates_result record_query_judge(const struct record_query *query,
                                                const struct policy *policy);
/* The name or wildcard in a rule's canonical text. An IPv6 address is cut at its first colon. */
struct text host_in_rule(const char *rule);
