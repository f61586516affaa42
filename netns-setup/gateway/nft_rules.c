#include "netns-setup/gateway/nft_rules.h"

#include "netns-setup/gateway/veth.h"
#include "rules/addr_class.h"

#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>
#include <string.h>

#define AUDIT_CHAIN "audit"
#define MLD_V2_LISTENER_REPORT 143 /* RFC 3810, section 5.2 */

const struct filter_set layout_sets[SET_COUNT] = {
    [SET_METADATA4] = {"metadata4", 4}, [SET_METADATA6] = {"metadata6", 6},
    [SET_INTERNAL4] = {"internal4", 4}, [SET_INTERNAL6] = {"internal6", 6},
    [SET_NAMED4] = {"named4", 4},       [SET_NAMED6] = {"named6", 6},
};

bool layout_make(struct layout *layout, const struct subnet *plan,
                 const struct gateway_policy *policy)
{
    *layout = (struct layout){.plan = *plan, .audit = policy->audit};
    for (size_t set = 0; set < SET_COUNT; set++) {
        struct range_list list = {policy->named, policy->named_count};
        if (set < SET_NAMED4)
            list = set < SET_INTERNAL4 ? ranges_metadata() : ranges_internal();
        if (!intervals_make(&layout->sets[set], layout_sets[set].version, list.ranges, list.count))
            return false;
    }
    return true;
}

void layout_free(struct layout *layout)
{
    for (size_t set = 0; set < SET_COUNT; set++)
        intervals_free(&layout->sets[set]);
}

static void append(struct chain *chain, const struct filter *filters, size_t count)
{
    INVARIANT(count <= LAYOUT_FILTERS_MAX - chain->count);
    memcpy(&chain->filters[chain->count], filters, count * sizeof *filters);
    chain->count += count;
}

static struct filter ignore_icmp(uint8_t protocol, uint8_t first_type, uint8_t last_type)
{
    return (struct filter){.protocol = protocol,
                           .first_type = first_type,
                           .last_type = last_type,
                           .action = FILTER_DROP};
}

/* What a network stack sends of its own accord is no attempt to get out, and is not logged. */
static void append_housekeeping(struct chain *chain)
{
    const struct filter filters[] = {
        /* Each sender would get an entry in the neighbour table that the whole machine shares. */
        {.from = wire_sandbox_ipv6,
         .protocol = IPPROTO_ICMPV6,
         .first_type = ND_NEIGHBOR_SOLICIT,
         .last_type = ND_NEIGHBOR_ADVERT,
         .action = FILTER_ACCEPT},
        ignore_icmp(IPPROTO_ICMPV6, MLD_LISTENER_QUERY, ND_NEIGHBOR_ADVERT),
        ignore_icmp(IPPROTO_ICMPV6, MLD_V2_LISTENER_REPORT, MLD_V2_LISTENER_REPORT),
        {.protocol = IPPROTO_IGMP, .action = FILTER_DROP},
        /* Sent when a DNS answer finds that the asker has given up. */
        ignore_icmp(IPPROTO_ICMPV6, ICMP6_DST_UNREACH, ICMP6_DST_UNREACH),
        ignore_icmp(IPPROTO_ICMP, ICMP_DEST_UNREACH, ICMP_DEST_UNREACH),
    };
    append(chain, filters, ARRAY_LENGTH(filters));
}

static struct filter refuse(enum layout_set set, enum refusal_set as)
{
    return (struct filter){
        .to_set = &layout_sets[set], .action = FILTER_GOTO, .target = refusal_set_name(as)};
}

static struct chain prerouting_chain(const struct subnet *plan)
{
    const char *other = refusal_set_name(REFUSAL_OTHER);
    const struct address_range gateway = {plan->gateway, 32};
    const struct filter filters[] = {
        {.protocol = IPPROTO_UDP, .port = GATEWAY_DNS_PORT, .action = FILTER_ACCEPT},
        {.protocol = IPPROTO_TCP, .port = GATEWAY_DNS_PORT, .action = FILTER_PROXY},
        refuse(SET_METADATA4, REFUSAL_METADATA),
        refuse(SET_METADATA6, REFUSAL_METADATA),
        {.to = plan->stand_ins, .protocol = IPPROTO_TCP, .action = FILTER_PROXY},
        {.to = plan->stand_ins, .action = FILTER_GOTO, .target = other},
        {.to = gateway,
         .protocol = IPPROTO_TCP,
         .port = GATEWAY_PROXY_PORT,
         .action = FILTER_PROXY},
        {.to_set = &layout_sets[SET_NAMED4], .protocol = IPPROTO_TCP, .action = FILTER_PROXY},
        {.to_set = &layout_sets[SET_NAMED6], .protocol = IPPROTO_TCP, .action = FILTER_PROXY},
        refuse(SET_INTERNAL4, REFUSAL_INTERNAL),
        refuse(SET_INTERNAL6, REFUSAL_INTERNAL),
        {.action = FILTER_JUMP, .target = AUDIT_CHAIN},
        {.action = FILTER_GOTO, .target = other},
    };
    struct chain chain = {
        "prerouting", {{.not_from_link = WIRE_GATEWAY_INDEX, .action = FILTER_DROP}}, 1};
    append_housekeeping(&chain);
    append(&chain, filters, ARRAY_LENGTH(filters));
    return chain;
}

static struct chain refusing_chain(enum refusal_set set)
{
    const struct filter filters[] = {
        {.action = FILTER_LOG,
         .log_group = set == REFUSAL_METADATA ? REFUSAL_QUEUE_METADATA : REFUSAL_QUEUE_REST},
        {.protocol = IPPROTO_TCP, .action = FILTER_RESET},
        {.action = FILTER_UNREACHABLE},
    };
    struct chain chain = {.name = refusal_set_name(set)};
    append(&chain, filters, ARRAY_LENGTH(filters));
    return chain;
}

struct chain layout_chain(const struct layout *layout, enum layout_chain which)
{
    switch (which) {
    case CHAIN_METADATA:
        return refusing_chain(REFUSAL_METADATA);
    case CHAIN_INTERNAL:
        return refusing_chain(REFUSAL_INTERNAL);
    case CHAIN_OTHER:
        return refusing_chain(REFUSAL_OTHER);
    case CHAIN_AUDIT:
        return (struct chain){
            AUDIT_CHAIN, {{.protocol = IPPROTO_TCP, .action = FILTER_PROXY}}, layout->audit};
    default:
        return prerouting_chain(&layout->plan);
    }
}
