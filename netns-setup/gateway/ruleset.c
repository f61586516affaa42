#include "netns-setup/gateway/ruleset.h"

#include "netns-setup/gateway/nflog_reader.h"
#include "netns-setup/gateway/veth.h"
#include "rules/addr_class.h"
#include "rules/url.h"

#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>
#include <stdlib.h>
#include <string.h>

#define AUDIT_CHAIN "audit"
#define PROXY_CHAIN "to-proxy"
#define MLD_V2_LISTENER_REPORT 143 /* RFC 3810, section 5.2 */

const struct set_info ruleset_sets[SET_COUNT] = {
    [SET_METADATA4] = {"metadata4", 4}, [SET_METADATA6] = {"metadata6", 6},
    [SET_INTERNAL4] = {"internal4", 4}, [SET_INTERNAL6] = {"internal6", 6},
    [SET_NAMED4] = {"named4", 4},       [SET_NAMED6] = {"named6", 6},
    [SET_PORTS] = {"ports", 0},
};

static bool make_pair(struct intervals sets[2], struct range_list list)
{
    return intervals_of_addresses(&sets[0], 4, list.ranges, list.count) &&
           intervals_of_addresses(&sets[1], 6, list.ranges, list.count);
}

static bool make_internal(struct intervals sets[2])
{
    struct range_list reachable = ranges_reachable();
    bool made = make_pair(sets, ranges_internal());
    for (size_t i = 0; made && i < reachable.count; i++)
        made =
            intervals_remove(&sets[reachable.ranges[i].first.version == 6], &reachable.ranges[i]);
    return made;
}

static bool make_named(struct intervals sets[2], const struct policy *policy)
{
    struct address_range range;
    size_t count = 0;
    for (size_t position = 0; policy_next_range(policy, &position, &range);)
        count++;
    struct address_range *ranges = calloc(count + 1, sizeof *ranges);
    for (size_t i = 0, position = 0; ranges && i < count; i++)
        policy_next_range(policy, &position, &ranges[i]);
    bool made = ranges && make_pair(sets, (struct range_list){ranges, count});
    free(ranges);
    return made;
}

/* Does the proxy have to see TCP that no allow rule names? */
static bool passes_all_to_proxy(const struct policy *policy)
{
    return policy_mode(policy) == MODE_AUDIT || policy_asks(policy);
}

/* Port 80 is always in the set, so that the proxy can explain a denial in a 403. */
static bool make_ports(struct intervals *set, const struct policy *policy)
{
    struct port_range range = {1, UINT16_MAX};
    if (passes_all_to_proxy(policy))
        return intervals_of_ports(set, &range, 1);
    size_t count = 1;
    for (size_t position = 0; policy_next_ports(policy, &position, &range);)
        count++;
    struct port_range *ranges = calloc(count, sizeof *ranges);
    if (!ranges)
        return false;
    ranges[0] = (struct port_range){PORT_HTTP, PORT_HTTP};
    for (size_t i = 1, position = 0; i < count; i++)
        policy_next_ports(policy, &position, &ranges[i]);
    bool made = intervals_of_ports(set, ranges, count);
    free(ranges);
    return made;
}

bool ruleset_make(struct nft_ruleset *ruleset, const struct subnet *plan,
                  const struct policy *policy)
{
    *ruleset = (struct nft_ruleset){.plan = *plan, .audit = passes_all_to_proxy(policy)};
    return make_pair(&ruleset->sets[SET_METADATA4], ranges_metadata()) &&
           make_internal(&ruleset->sets[SET_INTERNAL4]) &&
           make_named(&ruleset->sets[SET_NAMED4], policy) &&
           make_ports(&ruleset->sets[SET_PORTS], policy);
}

void ruleset_free(struct nft_ruleset *ruleset)
{
    for (size_t set = 0; set < SET_COUNT; set++)
        intervals_free(&ruleset->sets[set]);
}

static void append(struct chain *chain, const struct chain_rule *rules, size_t count)
{
    INVARIANT(count <= CHAIN_RULES_MAX - chain->count);
    memcpy(&chain->rules[chain->count], rules, count * sizeof *rules);
    chain->count += count;
}

static struct chain_rule ignore_icmp(uint8_t protocol, uint8_t first_type, uint8_t last_type)
{
    return (struct chain_rule){.protocol = protocol,
                               .first_type = first_type,
                               .last_type = last_type,
                               .action = ACTION_DROP};
}

/* Packets that a network stack sends by itself are not attempts to get out, so they are not logged.
 */
static void append_unlogged(struct chain *chain)
{
    const struct chain_rule rules[] = {
        /* Each sender would get an entry in the neighbour table that the whole machine shares. */
        {.from = veth_sandbox_ipv6,
         .protocol = IPPROTO_ICMPV6,
         .first_type = ND_NEIGHBOR_SOLICIT,
         .last_type = ND_NEIGHBOR_ADVERT,
         .action = ACTION_ACCEPT},
        ignore_icmp(IPPROTO_ICMPV6, MLD_LISTENER_QUERY, ND_NEIGHBOR_ADVERT),
        ignore_icmp(IPPROTO_ICMPV6, MLD_V2_LISTENER_REPORT, MLD_V2_LISTENER_REPORT),
        {.protocol = IPPROTO_IGMP, .action = ACTION_DROP},
        /* Sent when a DNS answer arrives after the client has closed its socket. */
        ignore_icmp(IPPROTO_ICMPV6, ICMP6_DST_UNREACH, ICMP6_DST_UNREACH),
        ignore_icmp(IPPROTO_ICMP, ICMP_DEST_UNREACH, ICMP_DEST_UNREACH),
    };
    append(chain, rules, ARRAY_LENGTH(rules));
}

static struct chain_rule refuse(enum set_id set, enum refusal_set as)
{
    return (struct chain_rule){
        .to_set = &ruleset_sets[set], .action = ACTION_GOTO, .target = refusal_set_name(as)};
}

static struct chain prerouting_chain(const struct subnet *plan)
{
    const char *other = refusal_set_name(REFUSAL_OTHER);
    const struct address_range gateway = {plan->gateway, 32};
    const struct chain_rule rules[] = {
        {.protocol = IPPROTO_UDP, .port = GATEWAY_DNS_PORT, .action = ACTION_ACCEPT},
        {.protocol = IPPROTO_TCP, .port = GATEWAY_DNS_PORT, .action = ACTION_PROXY},
        refuse(SET_METADATA4, REFUSAL_METADATA),
        refuse(SET_METADATA6, REFUSAL_METADATA),
        {.to = plan->stand_ins, .action = ACTION_JUMP, .target = PROXY_CHAIN},
        {.to = plan->stand_ins, .action = ACTION_GOTO, .target = other},
        {.to = gateway,
         .protocol = IPPROTO_TCP,
         .port = GATEWAY_PROXY_PORT,
         .action = ACTION_PROXY},
        {.to_set = &ruleset_sets[SET_NAMED4], .action = ACTION_JUMP, .target = PROXY_CHAIN},
        {.to_set = &ruleset_sets[SET_NAMED6], .action = ACTION_JUMP, .target = PROXY_CHAIN},
        refuse(SET_INTERNAL4, REFUSAL_INTERNAL),
        refuse(SET_INTERNAL6, REFUSAL_INTERNAL),
        {.action = ACTION_JUMP, .target = AUDIT_CHAIN},
        {.action = ACTION_GOTO, .target = other},
    };
    struct chain chain = {
        "prerouting", {{.not_from_link = VETH_GATEWAY_INDEX, .action = ACTION_DROP}}, 1};
    append_unlogged(&chain);
    append(&chain, rules, ARRAY_LENGTH(rules));
    return chain;
}

/* Only a SYN is refused here: the proxy itself ends a flow whose rule has been removed. */
static struct chain proxy_chain(void)
{
    const struct chain_rule rules[] = {
        {.protocol = IPPROTO_TCP,
         .syn_not_to_set = &ruleset_sets[SET_PORTS],
         .action = ACTION_GOTO,
         .target = refusal_set_name(REFUSAL_PORT)},
        {.protocol = IPPROTO_TCP, .action = ACTION_PROXY},
    };
    struct chain chain = {.name = PROXY_CHAIN};
    append(&chain, rules, ARRAY_LENGTH(rules));
    return chain;
}

static struct chain refusing_chain(const struct nft_ruleset *ruleset, enum refusal_set set)
{
    const struct chain_rule rules[] = {
        {.action = ACTION_LOG,
         .log_group = set == REFUSAL_METADATA ? REFUSAL_QUEUE_METADATA : REFUSAL_QUEUE_REST},
        {.protocol = IPPROTO_TCP, .action = ACTION_RESET},
        {.action = ACTION_UNREACHABLE},
    };
    struct chain chain = {.name = refusal_set_name(set)};
    const struct chain_rule hold = {.protocol = IPPROTO_TCP,
                                    .action = ACTION_HOLD,
                                    .log_group = set == REFUSAL_METADATA ? REFUSAL_QUEUE_METADATA
                                                                         : REFUSAL_QUEUE_HELD};
    append(&chain, &hold, ruleset->holds_syns);
    append(&chain, rules, ARRAY_LENGTH(rules));
    return chain;
}

struct chain ruleset_chain(const struct nft_ruleset *ruleset, enum chain_id which)
{
    switch (which) {
    case CHAIN_METADATA:
        return refusing_chain(ruleset, REFUSAL_METADATA);
    case CHAIN_INTERNAL:
        return refusing_chain(ruleset, REFUSAL_INTERNAL);
    case CHAIN_OTHER:
        return refusing_chain(ruleset, REFUSAL_OTHER);
    case CHAIN_PORT:
        return refusing_chain(ruleset, REFUSAL_PORT);
    case CHAIN_PROXY:
        return proxy_chain();
    case CHAIN_AUDIT:
        return (struct chain){
            AUDIT_CHAIN, {{.protocol = IPPROTO_TCP, .action = ACTION_PROXY}}, ruleset->audit};
    default:
        return prerouting_chain(&ruleset->plan);
    }
}
