/* The layout of a compiled layer, and of the policy that stacks layers. For this folder only. */
#pragma once

#include "rules/options.h"
#include "rules/rule_set.h"
#include "rules/run_keys.h"
#include "rules/secret.h"

/* Images pass only between the processes of one build. */
#define LAYER_MAGIC "postern policy " POSTERN_VERSION

enum rule_list {
    LIST_ALLOW,
    LIST_DENY,
    LIST_INTERNAL,
    LIST_QUIET,
    LIST_ASK,
    LIST_COUNT,
};

struct layer_secret {
    image_ref name, location, prefix, query;
    bool skips_scrub;
    image_ref headers[SECRET_HEADERS_MAX + 1]; /* sorted; none means the defaults */
    image_ref to;                              /* a rule set */
    enum secret_source source;
    bool exclusive, exclusive_is_set;
};

/* The start of the image of one policy file with its flags. */
struct layer_image {
    char magic[48];
    uint32_t size;
    uint16_t header_size, rule_size; /* so that a build with another layout is refused */
    struct policy_options options;
    image_ref lists[LIST_COUNT];
    image_ref secrets, ports;            /* arrays; the port ranges are sorted and disjoint */
    image_ref run_values[RUN_KEY_COUNT]; /* strings in a row, of which the last is empty */
    uint32_t secret_count, port_count;
    image_ref internal_allow; /* a rule that opens internal addresses, if there is one */
    uint8_t apis;             /* a bit for each enum request_api that a rule has conditions on */
    bool needs_ca, has_optional_secrets;
};

/* A process's mapping of an image, shared by the policies that stack it. */
struct layer_mapping {
    size_t references;
    const struct layer_image *image;
    int fd; /* -1 unless this process compiled the image */
};

/* `approval` is 0 or an enum protocol plus 1, and may have this bit too. */
#define APPROVAL_REQUEST 4U
#define APPROVAL_COUNT 8U

/* A policy that asks is the first of APPROVAL_COUNT copies, which differ only in `approval`. */
struct policy {
    size_t references;
    struct policy_options options; /* of all layers together */
    size_t layer_count;
    size_t
        unlocked_count; /* how many layers may open internal addresses: none above a locked one */
    size_t secret_count, ask_rule_count;
    unsigned approval;
    unsigned apis; /* as in the image, of all layers */
    struct layer_mapping *layers[POLICY_LAYERS_MAX];
    const struct rule_set *lists[LIST_COUNT][POLICY_LAYERS_MAX];
};

/* A search of one list in all layers. */
static inline struct host_search policy_search(const struct policy *policy, enum rule_list list,
                                               const struct host *host, struct budget *budget)
{
    return (struct host_search){.sets = policy->lists[list],
                                .set_count = policy->layer_count,
                                .host = host,
                                .budget = budget,
                                .broad = list == LIST_DENY || list == LIST_ASK};
}

static inline struct host_search secret_search(const struct secret *secret, const struct host *host,
                                               struct budget *budget)
{
    return (struct host_search){
        .sets = &secret->to, .set_count = 1, .host = host, .budget = budget};
}

/* The definition behind policy_secret. */
const struct layer_secret *policy_layer_secret(const struct policy *policy, size_t index,
                                               unsigned *layer);
