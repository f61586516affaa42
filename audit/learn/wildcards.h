/* Finds the domains whose subdomains are so many, and so harmless, that one wildcard should do. */
#pragma once

#include "audit/learn/observed.h"

#define WILDCARD_NAMES_LEAST 5

struct domain {
    struct text name;
    uint64_t names; /* directly below it, that a wildcard would stand for */
    struct traffic traffic;
    bool proposed;
    enum {
        DOMAIN_UNDECIDED,
        DOMAIN_SPOILT,
        DOMAIN_WILDCARD
    } verdict;
};

/* Fills `domains`, whose values are to be freed. Fails for want of memory. */
MUST_USE bool wildcards_find(const struct evidence *evidence, struct hashmap *domains);
/* The domain whose wildcard stands for this site, or NULL. */
struct domain *wildcards_over(const struct hashmap *domains, const struct site *site);
