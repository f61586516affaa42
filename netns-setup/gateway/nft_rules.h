/* What a gateway's ruleset holds. Installing it and verifying it both start from here. */
#pragma once

#include "base/subnet.h"
#include "netns-setup/gateway/interval.h"
#include "netns-setup/gateway/nft_expr.h"

#define LAYOUT_PRIORITY (-150) /* "mangle": after fragments are put together */
#define LAYOUT_FILTERS_MAX 24

enum layout_set {
    SET_METADATA4,
    SET_METADATA6,
    SET_INTERNAL4,
    SET_INTERNAL6,
    SET_NAMED4, /* from here on, they depend on the policy */
    SET_NAMED6,
    SET_PORTS,
    SET_COUNT,
};

/* Each chain comes after those that it leads to. */
enum layout_chain {
    CHAIN_METADATA,
    CHAIN_INTERNAL,
    CHAIN_OTHER,
    CHAIN_PORT,
    CHAIN_PROXY,
    CHAIN_AUDIT, /* depends on the policy */
    CHAIN_PREROUTING,
    CHAIN_COUNT,
};

struct layout {
    struct subnet plan;
    struct intervals sets[SET_COUNT];
    bool audit;
};

struct chain {
    const char *name;
    struct filter filters[LAYOUT_FILTERS_MAX];
    size_t count;
};

extern const struct filter_set layout_sets[SET_COUNT];

/* Fails only for want of memory. Free the layout either way. */
MUST_USE bool layout_make(struct layout *layout, const struct subnet *plan,
                          const struct policy *policy);
void layout_free(struct layout *layout);
struct chain layout_chain(const struct layout *layout, enum layout_chain which);
