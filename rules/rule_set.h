/*
 * Rules, indexed so that a search costs the same however many there are for other hosts or paths.
 *
 * A table leads from a name or range to its sites. A site is a rule with no path, or the first of
 * all the path rules that share a host, port and protocol. That one leads on, through a table of
 * fixed path prefixes, to the others.
 */
#pragma once

#include "base/hashmap.h"
#include "rules/rule.h"

/* A zeroed set is empty. */
struct rule_set {
    struct rule **rules; /* once sealed: in rule_order, with no repeats */
    uint32_t count, capacity;
    struct hashmap sites;
    bool has_wildcards;
    uint8_t prefixes[2][17]; /* a bit for each prefix length in use, of IPv4 and of IPv6 */
};

/* Takes the rule, also when it fails. A NULL rule fails and leaves the error as it is. */
MUST_USE bool rule_set_add(struct rule_set *set, struct rule *rule, struct error *error);
/* Builds the index. Nothing is added afterwards. */
MUST_USE bool rule_set_seal(struct rule_set *set, struct error *error);
void rule_set_free(struct rule_set *set);
/* By host first. Zero only for equal rules. */
int rule_order(const struct rule *a, const struct rule *b);

/* A walk over the sites that cover a host: set by set, the most specific first. Copy it freely. */
struct search {
    const struct rule_set *const *sets;
    size_t set_count;
    const struct host *host;
    /* For deny rules: `*` covers addresses too, and IPv6 ranges cover IPv4 wrapped in IPv6. */
    bool broad;
    bool internal_only; /* skips ranges that are not wholly internal */
    /* How far it has come; zero at first. */
    size_t set, step;
    bool is_above;
    const struct rule *next;
};

const struct rule *search_next(struct search *search);

/* A walk over the rules of a site that has paths, whose fixed prefixes fit a folded path. */
struct path_search {
    const struct rule *site;
    struct text folded;
    size_t end;
    const struct rule *next;
};

const struct rule *path_search_next(struct path_search *search);
