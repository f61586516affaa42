#include "netns-setup/gateway/nft_expr.h"

#include "base/subnet.h"

#include <libnftnl/expr.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>

/* After a failure, further steps do nothing: compile freely, then check once. */
struct compiler {
    struct nftnl_rule *rule;
    struct nftnl_expr *expression; /* the one being filled in */
    bool failed;
};

static void begin(struct compiler *compiler, const char *name)
{
    compiler->expression = compiler->failed ? NULL : nftnl_expr_alloc(name);
    if (compiler->expression)
        nftnl_rule_add_expr(compiler->rule, compiler->expression);
    else
        compiler->failed = true;
}

static void set(struct compiler *compiler, uint16_t type, const void *value, size_t size)
{
    if (!compiler->failed && nftnl_expr_set(compiler->expression, type, value, (uint32_t)size) < 0)
        compiler->failed = true;
}

static void set_u32(struct compiler *compiler, uint16_t type, uint32_t value)
{
    set(compiler, type, &value, sizeof value);
}

static void set_string(struct compiler *compiler, uint16_t type, const char *value)
{
    set(compiler, type, value, text_of(value).length + 1);
}

static void load_meta(struct compiler *compiler, uint32_t key)
{
    begin(compiler, "meta");
    set_u32(compiler, NFTNL_EXPR_META_KEY, key);
    set_u32(compiler, NFTNL_EXPR_META_DREG, NFT_REG_1);
}

static void load_bytes(struct compiler *compiler, uint32_t header, size_t offset, size_t size)
{
    begin(compiler, "payload");
    set_u32(compiler, NFTNL_EXPR_PAYLOAD_BASE, header);
    set_u32(compiler, NFTNL_EXPR_PAYLOAD_OFFSET, (uint32_t)offset);
    set_u32(compiler, NFTNL_EXPR_PAYLOAD_LEN, (uint32_t)size);
    set_u32(compiler, NFTNL_EXPR_PAYLOAD_DREG, NFT_REG_1);
}

static void compare(struct compiler *compiler, uint32_t relation, const void *value, size_t size)
{
    begin(compiler, "cmp");
    set_u32(compiler, NFTNL_EXPR_CMP_SREG, NFT_REG_1);
    set_u32(compiler, NFTNL_EXPR_CMP_OP, relation);
    set(compiler, NFTNL_EXPR_CMP_DATA, value, size);
}

static void compare_between(struct compiler *compiler, const uint8_t *first, const uint8_t *last,
                            size_t size)
{
    if (text_equal((struct text){(const char *)first, size},
                   (struct text){(const char *)last, size})) {
        compare(compiler, NFT_CMP_EQ, first, size);
        return;
    }
    compare(compiler, NFT_CMP_GTE, first, size);
    compare(compiler, NFT_CMP_LTE, last, size);
}

static void look_up(struct compiler *compiler, const struct filter_set *in, uint32_t flags)
{
    begin(compiler, "lookup");
    set_u32(compiler, NFTNL_EXPR_LOOKUP_SREG, NFT_REG_1);
    set_string(compiler, NFTNL_EXPR_LOOKUP_SET, in->name);
    set_u32(compiler, NFTNL_EXPR_LOOKUP_FLAGS, flags); /* 0 too, to print as when read back */
}

static void match_syn(struct compiler *compiler)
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

static void match_version(struct compiler *compiler, uint8_t version)
{
    uint8_t family = version == 4 ? NFPROTO_IPV4 : NFPROTO_IPV6;
    load_meta(compiler, NFT_META_NFPROTO);
    compare(compiler, NFT_CMP_EQ, &family, sizeof family);
}

static void load_destination(struct compiler *compiler, uint8_t version)
{
    match_version(compiler, version);
    if (version == 4)
        load_bytes(compiler, NFT_PAYLOAD_NETWORK_HEADER, offsetof(struct ip, ip_dst), 4);
    else
        load_bytes(compiler, NFT_PAYLOAD_NETWORK_HEADER, offsetof(struct ip6_hdr, ip6_dst), 16);
}

static void match_network(struct compiler *compiler, const struct filter *filter)
{
    if (filter->not_from_link) {
        load_meta(compiler, NFT_META_IIF);
        compare(compiler, NFT_CMP_NEQ, &filter->not_from_link, sizeof filter->not_from_link);
    }
    if (filter->from.version) {
        match_version(compiler, 6);
        load_bytes(compiler, NFT_PAYLOAD_NETWORK_HEADER, offsetof(struct ip6_hdr, ip6_src), 16);
        compare(compiler, NFT_CMP_EQ, filter->from.bytes, 16);
    }
    if (filter->to.first.version) {
        struct address last = range_last(&filter->to);
        load_destination(compiler, last.version);
        compare_between(compiler, filter->to.first.bytes, last.bytes, address_size(&last));
    }
    if (filter->to_set) {
        load_destination(compiler, filter->to_set->version);
        look_up(compiler, filter->to_set, 0);
    }
}

static void match_transport(struct compiler *compiler, const struct filter *filter)
{
    if (filter->protocol) {
        load_meta(compiler, NFT_META_L4PROTO);
        compare(compiler, NFT_CMP_EQ, &filter->protocol, sizeof filter->protocol);
    }
    if (filter->port) {
        uint16_t port = htons(filter->port); /* TCP has it where UDP does */
        load_bytes(compiler, NFT_PAYLOAD_TRANSPORT_HEADER, offsetof(struct udphdr, uh_dport), 2);
        compare(compiler, NFT_CMP_EQ, &port, sizeof port);
    }
    if (filter->syn_not_to_set) {
        match_syn(compiler);
        load_bytes(compiler, NFT_PAYLOAD_TRANSPORT_HEADER, offsetof(struct tcphdr, th_dport), 2);
        look_up(compiler, filter->syn_not_to_set, NFT_LOOKUP_F_INV);
    }
    if (filter->last_type) {
        load_bytes(compiler, NFT_PAYLOAD_TRANSPORT_HEADER, 0, 1);
        compare_between(compiler, &filter->first_type, &filter->last_type, 1);
    }
}

static void decide(struct compiler *compiler, int verdict, const char *target)
{
    begin(compiler, "immediate");
    set_u32(compiler, NFTNL_EXPR_IMM_DREG, NFT_REG_VERDICT);
    set_u32(compiler, NFTNL_EXPR_IMM_VERDICT, (uint32_t)verdict);
    if (target)
        set_string(compiler, NFTNL_EXPR_IMM_CHAIN, target);
}

static void divert(struct compiler *compiler)
{
    uint16_t port = htons(GATEWAY_PROXY_PORT);
    begin(compiler, "immediate");
    set_u32(compiler, NFTNL_EXPR_IMM_DREG, NFT_REG_1);
    set(compiler, NFTNL_EXPR_IMM_DATA, &port, sizeof port);
    begin(compiler, "tproxy");
    set_u32(compiler, NFTNL_EXPR_TPROXY_FAMILY, NFPROTO_UNSPEC);
    set_u32(compiler, NFTNL_EXPR_TPROXY_REG_PORT, NFT_REG_1);
    decide(compiler, NF_ACCEPT, NULL);
}

static void record(struct compiler *compiler, const char *prefix, uint16_t group)
{
    begin(compiler, "log");
    set(compiler, NFTNL_EXPR_LOG_GROUP, &group, sizeof group);
    set_string(compiler, NFTNL_EXPR_LOG_PREFIX, prefix);
}

static void reject(struct compiler *compiler, uint32_t type, uint8_t code)
{
    begin(compiler, "reject");
    set_u32(compiler, NFTNL_EXPR_REJECT_TYPE, type);
    set(compiler, NFTNL_EXPR_REJECT_CODE, &code, sizeof code);
}

static void act(struct compiler *compiler, const struct filter *filter, const char *chain)
{
    switch (filter->action) {
    case FILTER_DROP:
        decide(compiler, NF_DROP, NULL);
        break;
    case FILTER_ACCEPT:
        decide(compiler, NF_ACCEPT, NULL);
        break;
    case FILTER_PROXY:
        divert(compiler);
        break;
    case FILTER_JUMP:
        decide(compiler, NFT_JUMP, filter->target);
        break;
    case FILTER_GOTO:
        decide(compiler, NFT_GOTO, filter->target);
        break;
    case FILTER_LOG:
        record(compiler, chain, filter->log_group);
        break;
    case FILTER_RESET:
        reject(compiler, NFT_REJECT_TCP_RST, 0);
        break;
    case FILTER_UNREACHABLE:
        reject(compiler, NFT_REJECT_ICMPX_UNREACH, NFT_REJECT_ICMPX_PORT_UNREACH);
        break;
    }
}

struct nftnl_rule *filter_compile(const struct filter *filter, const char *chain)
{
    struct compiler compiler = {.rule = nftnl_rule_alloc()};
    if (!compiler.rule)
        return NULL;
    compiler.failed = nftnl_rule_set_str(compiler.rule, NFTNL_RULE_TABLE, FILTER_TABLE) < 0 ||
                      nftnl_rule_set_str(compiler.rule, NFTNL_RULE_CHAIN, chain) < 0;
    match_network(&compiler, filter);
    match_transport(&compiler, filter);
    act(&compiler, filter, chain);
    if (!compiler.failed)
        return compiler.rule;
    nftnl_rule_free(compiler.rule);
    return NULL;
}
