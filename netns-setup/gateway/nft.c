#include "netns-setup/gateway/nft.h"

#include "netns-setup/diagnose.h"
#include "wire/nflog.h"

#include <libnftnl/common.h>
#include <libnftnl/expr.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <netinet/in.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
#include <stdio.h>
#include <stdlib.h>

/* No element takes more than 32 bytes, and an interval is two. */
#define ELEMENTS_SIZE_MAX ((size_t)INTERVALS_MAX * 64)
#define BATCH_SIZE (3 * ELEMENTS_SIZE_MAX + 32768)
#define MESSAGE_SIZE_MAX 2048 /* without elements */

/* The numbers by which the nft command knows how to print a set's keys. */
#define KEY_TYPE_IPV4 7
#define KEY_TYPE_IPV6 8
#define KEY_TYPE_PORT 13

/* After a failure, further steps do nothing: compile freely, then check once. */
struct rule_compiler {
    struct nftnl_rule *rule;
    struct nftnl_expr *expression; /* the one being filled in */
    bool failed;
};

static void begin(struct rule_compiler *compiler, const char *name)
{
    compiler->expression = compiler->failed ? NULL : nftnl_expr_alloc(name);
    if (compiler->expression)
        nftnl_rule_add_expr(compiler->rule, compiler->expression);
    else
        compiler->failed = true;
}

static void set(struct rule_compiler *compiler, uint16_t type, const void *value, size_t size)
{
    if (!compiler->failed && nftnl_expr_set(compiler->expression, type, value, (uint32_t)size) < 0)
        compiler->failed = true;
}

static void set_u32(struct rule_compiler *compiler, uint16_t type, uint32_t value)
{
    set(compiler, type, &value, sizeof value);
}

static void set_string(struct rule_compiler *compiler, uint16_t type, const char *value)
{
    set(compiler, type, value, text_of(value).length + 1);
}

static void load_meta(struct rule_compiler *compiler, uint32_t key)
{
    begin(compiler, "meta");
    set_u32(compiler, NFTNL_EXPR_META_KEY, key);
    set_u32(compiler, NFTNL_EXPR_META_DREG, NFT_REG_1);
}

static void load_bytes(struct rule_compiler *compiler, uint32_t header, size_t offset, size_t size)
{
    begin(compiler, "payload");
    set_u32(compiler, NFTNL_EXPR_PAYLOAD_BASE, header);
    set_u32(compiler, NFTNL_EXPR_PAYLOAD_OFFSET, (uint32_t)offset);
    set_u32(compiler, NFTNL_EXPR_PAYLOAD_LEN, (uint32_t)size);
    set_u32(compiler, NFTNL_EXPR_PAYLOAD_DREG, NFT_REG_1);
}

static void compare(struct rule_compiler *compiler, uint32_t relation, const void *value,
                    size_t size)
{
    begin(compiler, "cmp");
    set_u32(compiler, NFTNL_EXPR_CMP_SREG, NFT_REG_1);
    set_u32(compiler, NFTNL_EXPR_CMP_OP, relation);
    set(compiler, NFTNL_EXPR_CMP_DATA, value, size);
}

static void compare_between(struct rule_compiler *compiler, const uint8_t *first,
                            const uint8_t *last, size_t size)
{
    if (text_equal((struct text){(const char *)first, size},
                   (struct text){(const char *)last, size})) {
        compare(compiler, NFT_CMP_EQ, first, size);
        return;
    }
    compare(compiler, NFT_CMP_GTE, first, size);
    compare(compiler, NFT_CMP_LTE, last, size);
}

static void look_up(struct rule_compiler *compiler, const struct set_info *in, uint32_t flags)
{
    begin(compiler, "lookup");
    set_u32(compiler, NFTNL_EXPR_LOOKUP_SREG, NFT_REG_1);
    set_string(compiler, NFTNL_EXPR_LOOKUP_SET, in->name);
    set_u32(compiler, NFTNL_EXPR_LOOKUP_FLAGS, flags); /* 0 too, to print as when read back */
}

static void match_syn(struct rule_compiler *compiler)
{
    load_bytes(compiler, NFT_PAYLOAD_TRANSPORT_HEADER, offsetof(struct tcphdr, th_flags), 1);
    begin(compiler, "bitwise");
    set_u32(compiler, NFTNL_EXPR_BITWISE_SREG, NFT_REG_1);
    set_u32(compiler, NFTNL_EXPR_BITWISE_DREG, NFT_REG_1);
    set_u32(compiler, NFTNL_EXPR_BITWISE_LEN, 1);
    set(compiler, NFTNL_EXPR_BITWISE_MASK, &(uint8_t){TH_SYN | TH_ACK}, 1);
    set(compiler, NFTNL_EXPR_BITWISE_XOR, &(uint8_t){0}, 1);
    compare(compiler, NFT_CMP_EQ, &(uint8_t){TH_SYN}, 1);
}

static void match_version(struct rule_compiler *compiler, uint8_t version)
{
    uint8_t family = version == 4 ? NFPROTO_IPV4 : NFPROTO_IPV6;
    load_meta(compiler, NFT_META_NFPROTO);
    compare(compiler, NFT_CMP_EQ, &family, sizeof family);
}

static void load_destination(struct rule_compiler *compiler, uint8_t version)
{
    match_version(compiler, version);
    if (version == 4)
        load_bytes(compiler, NFT_PAYLOAD_NETWORK_HEADER, offsetof(struct ip, ip_dst), 4);
    else
        load_bytes(compiler, NFT_PAYLOAD_NETWORK_HEADER, offsetof(struct ip6_hdr, ip6_dst), 16);
}

static void match_network(struct rule_compiler *compiler, const struct chain_rule *spec)
{
    if (spec->not_from_link) {
        load_meta(compiler, NFT_META_IIF);
        compare(compiler, NFT_CMP_NEQ, &spec->not_from_link, sizeof spec->not_from_link);
    }
    if (spec->from.version) {
        match_version(compiler, 6);
        load_bytes(compiler, NFT_PAYLOAD_NETWORK_HEADER, offsetof(struct ip6_hdr, ip6_src), 16);
        compare(compiler, NFT_CMP_EQ, spec->from.bytes, 16);
    }
    if (spec->to.first.version) {
        struct address last = range_last(&spec->to);
        load_destination(compiler, last.version);
        compare_between(compiler, spec->to.first.bytes, last.bytes, address_size(&last));
    }
    if (spec->to_set) {
        load_destination(compiler, spec->to_set->version);
        look_up(compiler, spec->to_set, 0);
    }
}

static void match_transport(struct rule_compiler *compiler, const struct chain_rule *spec)
{
    if (spec->protocol) {
        load_meta(compiler, NFT_META_L4PROTO);
        compare(compiler, NFT_CMP_EQ, &spec->protocol, sizeof spec->protocol);
    }
    if (spec->port) {
        uint16_t port = htons(spec->port); /* TCP has it where UDP does */
        load_bytes(compiler, NFT_PAYLOAD_TRANSPORT_HEADER, offsetof(struct udphdr, uh_dport), 2);
        compare(compiler, NFT_CMP_EQ, &port, sizeof port);
    }
    if (spec->syn_not_to_set) {
        match_syn(compiler);
        load_bytes(compiler, NFT_PAYLOAD_TRANSPORT_HEADER, offsetof(struct tcphdr, th_dport), 2);
        look_up(compiler, spec->syn_not_to_set, NFT_LOOKUP_F_INV);
    }
    if (spec->last_type) {
        load_bytes(compiler, NFT_PAYLOAD_TRANSPORT_HEADER, 0, 1);
        compare_between(compiler, &spec->first_type, &spec->last_type, 1);
    }
}

static void add_verdict(struct rule_compiler *compiler, int verdict, const char *target)
{
    begin(compiler, "immediate");
    set_u32(compiler, NFTNL_EXPR_IMM_DREG, NFT_REG_VERDICT);
    set_u32(compiler, NFTNL_EXPR_IMM_VERDICT, (uint32_t)verdict);
    if (target)
        set_string(compiler, NFTNL_EXPR_IMM_CHAIN, target);
}

static void add_tproxy(struct rule_compiler *compiler)
{
    uint16_t port = htons(GATEWAY_PROXY_PORT);
    begin(compiler, "immediate");
    set_u32(compiler, NFTNL_EXPR_IMM_DREG, NFT_REG_1);
    set(compiler, NFTNL_EXPR_IMM_DATA, &port, sizeof port);
    begin(compiler, "tproxy");
    set_u32(compiler, NFTNL_EXPR_TPROXY_FAMILY, NFPROTO_UNSPEC);
    set_u32(compiler, NFTNL_EXPR_TPROXY_REG_PORT, NFT_REG_1);
    add_verdict(compiler, NF_ACCEPT, NULL);
}

static void add_log(struct rule_compiler *compiler, const char *prefix, uint16_t group)
{
    begin(compiler, "log");
    set(compiler, NFTNL_EXPR_LOG_GROUP, &group, sizeof group);
    set_string(compiler, NFTNL_EXPR_LOG_PREFIX, prefix);
}

static void add_hold(struct rule_compiler *compiler, const char *chain, uint16_t group)
{
    char prefix[32];
    (void)snprintf(prefix, sizeof prefix, "%s" REFUSAL_HELD_SUFFIX, chain);
    match_syn(compiler);
    begin(compiler, "limit");
    set(compiler, NFTNL_EXPR_LIMIT_RATE, &(uint64_t){HELD_SYNS_PER_SECOND}, sizeof(uint64_t));
    set(compiler, NFTNL_EXPR_LIMIT_UNIT, &(uint64_t){1}, sizeof(uint64_t));
    set_u32(compiler, NFTNL_EXPR_LIMIT_BURST, HELD_SYNS_BURST);
    add_log(compiler, prefix, group);
    add_verdict(compiler, NF_DROP, NULL);
}

static void add_reject(struct rule_compiler *compiler, uint32_t type, uint8_t code)
{
    begin(compiler, "reject");
    set_u32(compiler, NFTNL_EXPR_REJECT_TYPE, type);
    set(compiler, NFTNL_EXPR_REJECT_CODE, &code, sizeof code);
}

static void add_action(struct rule_compiler *compiler, const struct chain_rule *spec,
                       const char *chain)
{
    switch (spec->action) {
    case ACTION_DROP:
        add_verdict(compiler, NF_DROP, NULL);
        break;
    case ACTION_ACCEPT:
        add_verdict(compiler, NF_ACCEPT, NULL);
        break;
    case ACTION_PROXY:
        add_tproxy(compiler);
        break;
    case ACTION_JUMP:
        add_verdict(compiler, NFT_JUMP, spec->target);
        break;
    case ACTION_GOTO:
        add_verdict(compiler, NFT_GOTO, spec->target);
        break;
    case ACTION_LOG:
        add_log(compiler, chain, spec->log_group);
        break;
    case ACTION_HOLD:
        add_hold(compiler, chain, spec->log_group);
        break;
    case ACTION_RESET:
        add_reject(compiler, NFT_REJECT_TCP_RST, 0);
        break;
    case ACTION_UNREACHABLE:
        add_reject(compiler, NFT_REJECT_ICMPX_UNREACH, NFT_REJECT_ICMPX_PORT_UNREACH);
        break;
    }
}

struct nftnl_rule *nft_compile_rule(const struct chain_rule *spec, const char *chain)
{
    struct rule_compiler compiler = {.rule = nftnl_rule_alloc()};
    if (!compiler.rule)
        return NULL;
    compiler.failed = nftnl_rule_set_str(compiler.rule, NFTNL_RULE_TABLE, RULESET_TABLE) < 0 ||
                      nftnl_rule_set_str(compiler.rule, NFTNL_RULE_CHAIN, chain) < 0;
    match_network(&compiler, spec);
    match_transport(&compiler, spec);
    add_action(&compiler, spec, chain);
    if (!compiler.failed)
        return compiler.rule;
    nftnl_rule_free(compiler.rule);
    return NULL;
}

struct nft_batch {
    char *bytes;
    struct nlmsghdr *last;
    bool failed;
};

static char *batch_end(const struct nft_batch *batch, size_t room)
{
    char *end = mnl_nlmsg_get_payload_tail(batch->last);
    INVARIANT((size_t)(end - batch->bytes) + room <= BATCH_SIZE);
    return end;
}

static bool batch_open(struct nft_batch *batch)
{
    *batch = (struct nft_batch){.bytes = calloc(1, BATCH_SIZE)};
    if (!batch->bytes)
        return false;
    nftnl_batch_begin(batch->bytes, 0);
    batch->last = (struct nlmsghdr *)(void *)batch->bytes;
    return true;
}

static struct nlmsghdr *batch_add(struct nft_batch *batch, uint16_t type, uint16_t flags)
{
    char *end = batch_end(batch, MESSAGE_SIZE_MAX);
    batch->last = nftnl_nlmsg_build_hdr(end, type, NFPROTO_INET, flags, 0);
    return batch->last;
}

static bool batch_send(struct nft_batch *batch, struct mnl_socket *socket, struct error *error)
{
    char *bytes = batch->bytes;
    if (batch->failed)
        return error_memory(error);
    if ((char *)batch->last == bytes)
        return true;
    batch->last->nlmsg_flags |= NLM_F_ACK;
    char *end = batch_end(batch, MESSAGE_SIZE_MAX);
    nftnl_batch_end(end, 0);
    batch->last = (struct nlmsghdr *)(void *)end;
    struct text whole = {bytes, (size_t)(batch_end(batch, 0) - bytes)};
    if (netlink_exchange(socket, whole, NULL, NULL))
        return true;
    error_system(error, "cannot install the gateway's nftables rules");
    return diagnose_modules(error, NFT_MODULES);
}

/* Sends it unless it is empty, and frees it. */
static bool batch_commit(struct nft_batch *batch, struct mnl_socket *socket, struct error *error)
{
    bool sent = batch_send(batch, socket, error);
    free(batch->bytes);
    return sent;
}

static void add_set(struct nft_batch *batch, enum set_id set)
{
    static const struct {
        uint32_t type, size;
    } keys[] = {[0] = {KEY_TYPE_PORT, 2}, [4] = {KEY_TYPE_IPV4, 4}, [6] = {KEY_TYPE_IPV6, 16}};
    uint8_t version = ruleset_sets[set].version;
    struct nlmsghdr *message = batch_add(batch, NFT_MSG_NEWSET, NLM_F_CREATE);
    mnl_attr_put_strz(message, NFTA_SET_TABLE, RULESET_TABLE);
    mnl_attr_put_strz(message, NFTA_SET_NAME, ruleset_sets[set].name);
    mnl_attr_put_u32(message, NFTA_SET_ID, htonl(set));
    mnl_attr_put_u32(message, NFTA_SET_FLAGS, htonl(NFT_SET_INTERVAL));
    mnl_attr_put_u32(message, NFTA_SET_KEY_TYPE, htonl(keys[version].type));
    mnl_attr_put_u32(message, NFTA_SET_KEY_LEN, htonl(keys[version].size));
}

static struct nlmsghdr *begin_elements(struct nft_batch *batch, uint16_t type, enum set_id set)
{
    struct nlmsghdr *message = batch_add(batch, type, 0);
    mnl_attr_put_strz(message, NFTA_SET_ELEM_LIST_TABLE, RULESET_TABLE);
    mnl_attr_put_strz(message, NFTA_SET_ELEM_LIST_SET, ruleset_sets[set].name);
    return message;
}

static void put_element(struct nlmsghdr *message, const struct set_key *bound, bool is_end)
{
    struct nlattr *element = mnl_attr_nest_start(message, NFTA_LIST_ELEM);
    struct nlattr *key = mnl_attr_nest_start(message, NFTA_SET_ELEM_KEY);
    mnl_attr_put(message, NFTA_DATA_VALUE, bound->size, bound->bytes);
    mnl_attr_nest_end(message, key);
    if (is_end)
        mnl_attr_put_u32(message, NFTA_SET_ELEM_FLAGS, htonl(NFT_SET_ELEM_INTERVAL_END));
    mnl_attr_nest_end(message, element);
}

static void add_elements(struct nft_batch *batch, const struct nft_ruleset *ruleset,
                         enum set_id set)
{
    const struct intervals *intervals = &ruleset->sets[set];
    if (intervals->count == 0)
        return;
    struct nlmsghdr *message = begin_elements(batch, NFT_MSG_NEWSETELEM, set);
    (void)batch_end(batch, ELEMENTS_SIZE_MAX + MESSAGE_SIZE_MAX);
    struct nlattr *list = mnl_attr_nest_start(message, NFTA_SET_ELEM_LIST_ELEMENTS);
    for (size_t i = 0; i < intervals->count; i++)
        put_element(message, &intervals->bounds[i], i % 2);
    mnl_attr_nest_end(message, list);
}

static void add_chain(struct nft_batch *batch, const char *name, bool hooked)
{
    struct nlmsghdr *message = batch_add(batch, NFT_MSG_NEWCHAIN, NLM_F_CREATE);
    mnl_attr_put_strz(message, NFTA_CHAIN_TABLE, RULESET_TABLE);
    mnl_attr_put_strz(message, NFTA_CHAIN_NAME, name);
    if (!hooked)
        return;
    mnl_attr_put_strz(message, NFTA_CHAIN_TYPE, "filter");
    mnl_attr_put_u32(message, NFTA_CHAIN_POLICY, htonl(NF_DROP));
    struct nlattr *hook = mnl_attr_nest_start(message, NFTA_CHAIN_HOOK);
    mnl_attr_put_u32(message, NFTA_HOOK_HOOKNUM, htonl(NF_INET_PRE_ROUTING));
    mnl_attr_put_u32(message, NFTA_HOOK_PRIORITY, htonl((uint32_t)RULESET_PRIORITY));
    mnl_attr_nest_end(message, hook);
}

static void add_rules(struct nft_batch *batch, const struct chain *chain)
{
    for (size_t i = 0; i < chain->count; i++) {
        struct nftnl_rule *rule = nft_compile_rule(&chain->rules[i], chain->name);
        if (!rule) {
            batch->failed = true;
            return;
        }
        nftnl_rule_nlmsg_build_payload(
            batch_add(batch, NFT_MSG_NEWRULE, NLM_F_CREATE | NLM_F_APPEND), rule);
        nftnl_rule_free(rule);
    }
}

bool nft_install(struct mnl_socket *socket, const struct nft_ruleset *ruleset, struct error *error)
{
    struct nft_batch batch;
    if (!batch_open(&batch))
        return error_memory(error);
    mnl_attr_put_strz(batch_add(&batch, NFT_MSG_NEWTABLE, NLM_F_CREATE), NFTA_TABLE_NAME,
                      RULESET_TABLE);
    for (enum set_id set = 0; set < SET_COUNT; set++) {
        add_set(&batch, set);
        add_elements(&batch, ruleset, set);
    }
    for (enum chain_id which = 0; which < CHAIN_COUNT; which++) {
        struct chain chain = ruleset_chain(ruleset, which);
        add_chain(&batch, chain.name, which == CHAIN_PREROUTING);
        add_rules(&batch, &chain);
    }
    return batch_commit(&batch, socket, error);
}

bool nft_update(struct mnl_socket *socket, const struct nft_ruleset *from,
                const struct nft_ruleset *to, struct error *error)
{
    struct nft_batch batch;
    if (!batch_open(&batch))
        return error_memory(error);
    /* A deletion that names no element, or no rule, deletes all. */
    for (enum set_id set = SET_NAMED4; set < SET_COUNT; set++) {
        if (intervals_equal(&from->sets[set], &to->sets[set]))
            continue;
        begin_elements(&batch, NFT_MSG_DELSETELEM, set);
        add_elements(&batch, to, set);
    }
    if (from->audit != to->audit) {
        struct chain chain = ruleset_chain(to, CHAIN_AUDIT);
        struct nlmsghdr *message = batch_add(&batch, NFT_MSG_DELRULE, 0);
        mnl_attr_put_strz(message, NFTA_RULE_TABLE, RULESET_TABLE);
        mnl_attr_put_strz(message, NFTA_RULE_CHAIN, chain.name);
        add_rules(&batch, &chain);
    }
    return batch_commit(&batch, socket, error);
}
