/* The PUSH, MCP and tool= rules that requests with a read body need: one rule for each action. */
#pragma once

#include "audit/read/log_record.h"
#include "base/hashmap.h"

/* For one port of one host. */
#define BODY_RULES_MAX 1000

struct body_rule {
    struct text key;        /* the rule, a NUL, and the path */
    struct text rule, path; /* in `key` */
    enum request_api api;
    uint64_t records;
    bool is_least; /* it allows no ref, tool or method, only the route */
    bool passed;   /* in the logged run, at least once */
    bool covered;  /* by a preset */
};

/* Was the record's body read? */
bool record_has_read_body(const struct log_record *record);
/*
 * `rules` has values to be freed. Sets *noted to false if no rule can be written for the record, or
 * there are too many. Fails if out of memory.
 */
MUST_USE bool body_rules_add(struct hashmap *rules, const struct log_record *record,
                             const struct destination *to, bool *noted);
/* Does `other` allow all that `rule` does, because that allows only its route? */
bool body_rule_is_implied(const struct body_rule *rule, const struct body_rule *other);
