/* Matching one HTTP request against the rules that a search finds. For this folder only. */
#pragma once

#include "rules/rule_set.h"

struct http_match {
    const struct rule *rule; /* or NULL */
    bool bad_path;           /* a rule for the path applies, and the path cannot be judged */
    bool has_l7_deny;        /* a deny rule with a method or path applies to the port */
    enum request_api api;    /* of a rule with conditions that the match rests on, if any */
};

/* Which rules take part in a match. */
enum match_filter {
    MATCH_ALL,
    MATCH_L7,            /* rules for a whole host do not */
    MATCH_UNCONDITIONAL, /* allow rules with conditions do not */
    MATCH_ANY_ACTION,    /* only deny rules with conditions do, whatever the body holds */
};

/* Does any variant of the request meet a deny rule? */
struct http_match match_http_deny(struct host_search search, const struct destination *to,
                                  const struct request_info *request, enum match_filter filter);
/* Does every variant meet an allow rule? The rule is the one for the path as sent. */
struct http_match match_http_allow(struct host_search search, const struct destination *to,
                                   const struct request_info *request, enum match_filter filter);
