/* Judges old records by a new policy, as if it were enforced. */
#pragma once

#include "audit/report/findings.h"
#include "audit/report/table.h"
#include "rules/policy.h"

enum replay_table {
    REPLAY_DENIED,
    REPLAY_ALLOWED,
    REPLAY_UNKNOWN,
    REPLAY_INSPECTED,
    REPLAY_UNUSED,
    REPLAY_TABLES,
};

/* Set `policy` and zero the rest. */
struct replay {
    const struct policy *policy;
    uint64_t judged, lost;
    struct findings findings;
    struct hashmap used;   /* the rules that decided something */
    struct hashmap hidden; /* the hosts whose requests were hidden in tunnels */
    struct hashmap unused;
    struct report_table tables[REPLAY_TABLES]; /* made by replay_finish */
};

/* A log_visitor. */
MUST_USE bool replay_add(void *replay, const struct log_record *record, struct error *error);
MUST_USE bool replay_finish(struct replay *replay, struct error *error);
void replay_free(struct replay *replay);
