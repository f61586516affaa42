#include "netns-setup/gateway/nft_commit.h"

#include "netns-setup/diagnose.h"

#include <libnftnl/common.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <netinet/in.h>
#include <stdlib.h>

/* No element takes more than 32 bytes, and an interval is two. */
#define ELEMENTS_SIZE_MAX ((size_t)INTERVALS_MAX * 64)
#define BATCH_SIZE (3 * ELEMENTS_SIZE_MAX + 32768)
#define MESSAGE_SIZE_MAX 2048 /* without elements */

/* The numbers by which the nft command knows how to print a set's keys. */
#define KEY_TYPE_IPV4 7
#define KEY_TYPE_IPV6 8
#define KEY_TYPE_PORT 13

struct batch {
    char *bytes;
    struct nlmsghdr *last;
    bool failed;
};

static char *batch_end(const struct batch *batch, size_t room)
{
    char *end = mnl_nlmsg_get_payload_tail(batch->last);
    INVARIANT((size_t)(end - batch->bytes) + room <= BATCH_SIZE);
    return end;
}

static bool batch_open(struct batch *batch)
{
    *batch = (struct batch){.bytes = calloc(1, BATCH_SIZE)};
    if (!batch->bytes)
        return false;
    nftnl_batch_begin(batch->bytes, 0);
    batch->last = (struct nlmsghdr *)(void *)batch->bytes;
    return true;
}

static struct nlmsghdr *batch_add(struct batch *batch, uint16_t type, uint16_t flags)
{
    char *end = batch_end(batch, MESSAGE_SIZE_MAX);
    batch->last = nftnl_nlmsg_build_hdr(end, type, NFPROTO_INET, flags, 0);
    return batch->last;
}

static bool batch_send(struct batch *batch, struct mnl_socket *socket, struct error *error)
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
    return diagnose_modules(error, RULESET_MODULES);
}

/* Sends it unless it is empty, and frees it. */
static bool batch_commit(struct batch *batch, struct mnl_socket *socket, struct error *error)
{
    bool sent = batch_send(batch, socket, error);
    free(batch->bytes);
    return sent;
}

static void add_set(struct batch *batch, enum layout_set set)
{
    static const struct {
        uint32_t type, size;
    } keys[] = {[0] = {KEY_TYPE_PORT, 2}, [4] = {KEY_TYPE_IPV4, 4}, [6] = {KEY_TYPE_IPV6, 16}};
    uint8_t version = layout_sets[set].version;
    struct nlmsghdr *message = batch_add(batch, NFT_MSG_NEWSET, NLM_F_CREATE);
    mnl_attr_put_strz(message, NFTA_SET_TABLE, FILTER_TABLE);
    mnl_attr_put_strz(message, NFTA_SET_NAME, layout_sets[set].name);
    mnl_attr_put_u32(message, NFTA_SET_ID, htonl(set));
    mnl_attr_put_u32(message, NFTA_SET_FLAGS, htonl(NFT_SET_INTERVAL));
    mnl_attr_put_u32(message, NFTA_SET_KEY_TYPE, htonl(keys[version].type));
    mnl_attr_put_u32(message, NFTA_SET_KEY_LEN, htonl(keys[version].size));
}

static struct nlmsghdr *begin_elements(struct batch *batch, uint16_t type, enum layout_set set)
{
    struct nlmsghdr *message = batch_add(batch, type, 0);
    mnl_attr_put_strz(message, NFTA_SET_ELEM_LIST_TABLE, FILTER_TABLE);
    mnl_attr_put_strz(message, NFTA_SET_ELEM_LIST_SET, layout_sets[set].name);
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

static void add_elements(struct batch *batch, const struct layout *layout, enum layout_set set)
{
    const struct intervals *intervals = &layout->sets[set];
    if (intervals->count == 0)
        return;
    struct nlmsghdr *message = begin_elements(batch, NFT_MSG_NEWSETELEM, set);
    (void)batch_end(batch, ELEMENTS_SIZE_MAX + MESSAGE_SIZE_MAX);
    struct nlattr *list = mnl_attr_nest_start(message, NFTA_SET_ELEM_LIST_ELEMENTS);
    for (size_t i = 0; i < intervals->count; i++)
        put_element(message, &intervals->bounds[i], i % 2);
    mnl_attr_nest_end(message, list);
}

static void add_chain(struct batch *batch, const char *name, bool hooked)
{
    struct nlmsghdr *message = batch_add(batch, NFT_MSG_NEWCHAIN, NLM_F_CREATE);
    mnl_attr_put_strz(message, NFTA_CHAIN_TABLE, FILTER_TABLE);
    mnl_attr_put_strz(message, NFTA_CHAIN_NAME, name);
    if (!hooked)
        return;
    mnl_attr_put_strz(message, NFTA_CHAIN_TYPE, "filter");
    mnl_attr_put_u32(message, NFTA_CHAIN_POLICY, htonl(NF_DROP));
    struct nlattr *hook = mnl_attr_nest_start(message, NFTA_CHAIN_HOOK);
    mnl_attr_put_u32(message, NFTA_HOOK_HOOKNUM, htonl(NF_INET_PRE_ROUTING));
    mnl_attr_put_u32(message, NFTA_HOOK_PRIORITY, htonl((uint32_t)LAYOUT_PRIORITY));
    mnl_attr_nest_end(message, hook);
}

static void add_rules(struct batch *batch, const struct chain *chain)
{
    for (size_t i = 0; i < chain->count; i++) {
        struct nftnl_rule *rule = filter_compile(&chain->filters[i], chain->name);
        if (!rule) {
            batch->failed = true;
            return;
        }
        nftnl_rule_nlmsg_build_payload(
            batch_add(batch, NFT_MSG_NEWRULE, NLM_F_CREATE | NLM_F_APPEND), rule);
        nftnl_rule_free(rule);
    }
}

bool ruleset_install(struct mnl_socket *socket, const struct layout *layout, struct error *error)
{
    struct batch batch;
    if (!batch_open(&batch))
        return error_memory(error);
    mnl_attr_put_strz(batch_add(&batch, NFT_MSG_NEWTABLE, NLM_F_CREATE), NFTA_TABLE_NAME,
                      FILTER_TABLE);
    for (enum layout_set set = 0; set < SET_COUNT; set++) {
        add_set(&batch, set);
        add_elements(&batch, layout, set);
    }
    for (enum layout_chain which = 0; which < CHAIN_COUNT; which++) {
        struct chain chain = layout_chain(layout, which);
        add_chain(&batch, chain.name, which == CHAIN_PREROUTING);
        add_rules(&batch, &chain);
    }
    return batch_commit(&batch, socket, error);
}

bool ruleset_update(struct mnl_socket *socket, const struct layout *from, const struct layout *to,
                    struct error *error)
{
    struct batch batch;
    if (!batch_open(&batch))
        return error_memory(error);
    /* A deletion that names no element, or no rule, deletes all. */
    for (enum layout_set set = SET_NAMED4; set < SET_COUNT; set++) {
        if (intervals_equal(&from->sets[set], &to->sets[set]))
            continue;
        begin_elements(&batch, NFT_MSG_DELSETELEM, set);
        add_elements(&batch, to, set);
    }
    if (from->audit != to->audit) {
        struct chain chain = layout_chain(to, CHAIN_AUDIT);
        struct nlmsghdr *message = batch_add(&batch, NFT_MSG_DELRULE, 0);
        mnl_attr_put_strz(message, NFTA_RULE_TABLE, FILTER_TABLE);
        mnl_attr_put_strz(message, NFTA_RULE_CHAIN, chain.name);
        add_rules(&batch, &chain);
    }
    return batch_commit(&batch, socket, error);
}
