#include "netns-setup/gateway/nft_dump.h"

#include "base/cursor.h"

#include <errno.h>
#include <libnftnl/common.h>
#include <libnftnl/expr.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>

struct reading {
    struct buffer *lines;
    char chain[NFT_CHAIN_MAXNAMELEN]; /* of the last rule */
    size_t position;                  /* of that rule in its chain */
};

static void list_name(struct buffer *lines, const char *what, struct text name)
{
    buffer_format(lines, "%s ", what);
    buffer_add_printable(lines, name);
}

static void list_table(struct buffer *lines, struct text name, unsigned family, uint32_t flags)
{
    list_name(lines, "table", name);
    buffer_format(lines, " (family %u, flags %u)\n", family, flags);
}

static void list_hook(struct buffer *lines, uint32_t hook, int32_t priority, uint32_t policy)
{
    buffer_format(lines, " (hook %u, priority %d, policy %s)", hook, priority,
                  policy == NF_DROP ? "drop" : "accept");
}

static void list_element(struct buffer *lines, struct text set, struct text key, bool is_end)
{
    struct cursor cursor = cursor_over(key);
    uint16_t port;
    list_name(lines, "in set", set);
    buffer_format(lines, ": %s ", is_end ? "end before" : "start at");
    if (key.length == 4 || key.length == 16) {
        struct address address = address_from_bytes(key.length == 4 ? AF_INET : AF_INET6, key.data);
        buffer_add(lines, text_of(address_format(&address).text));
    } else if (cursor_u16(&cursor, &port)) {
        buffer_format(lines, "%u", port);
    }
    buffer_add_byte(lines, '\n');
}

static int list_expression(struct nftnl_expr *expression, void *lines)
{
    char text[512] = "";
    (void)nftnl_expr_snprintf(text, sizeof text, expression, NFTNL_OUTPUT_DEFAULT, 0);
    buffer_format(lines, " [%s ", nftnl_expr_get_str(expression, NFTNL_EXPR_NAME));
    buffer_add_printable(lines, text_trim(text_of(text)));
    buffer_add_byte(lines, ']');
    return 0;
}

/* Frees the rule. NULL stands for one that memory did not suffice for. */
static void list_rule(struct reading *reading, struct nftnl_rule *rule)
{
    if (!rule) {
        reading->lines->failed = true;
        return;
    }
    const char *chain = nftnl_rule_get_str(rule, NFTNL_RULE_CHAIN);
    reading->position = strcmp(chain, reading->chain) == 0 ? reading->position + 1 : 1;
    (void)snprintf(reading->chain, sizeof reading->chain, "%s", chain);
    buffer_format(reading->lines, "rule %zu", reading->position);
    list_name(reading->lines, " of", text_of(chain));
    buffer_add_byte(reading->lines, ':');
    (void)nftnl_expr_foreach(rule, list_expression, reading->lines);
    buffer_add_byte(reading->lines, '\n');
    nftnl_rule_free(rule);
}

static void expect_set(const struct layout *layout, enum layout_set set, struct buffer *lines)
{
    struct text name = text_of(layout_sets[set].name);
    for (size_t i = 0; i < layout->sets[set].count; i++) {
        const struct set_key *key = &layout->sets[set].bounds[i];
        list_element(lines, name, (struct text){(const char *)key->bytes, key->size}, i % 2);
    }
}

static void expect_all(const struct layout *layout, struct buffer *lines)
{
    struct reading reading = {.lines = lines};
    list_table(lines, TEXT(FILTER_TABLE), NFPROTO_INET, 0);
    for (enum layout_chain which = 0; which < CHAIN_COUNT; which++) {
        struct chain chain = layout_chain(layout, which);
        list_name(lines, "chain", text_of(chain.name));
        if (which == CHAIN_PREROUTING)
            list_hook(lines, NF_INET_PRE_ROUTING, LAYOUT_PRIORITY, NF_DROP);
        buffer_add_byte(lines, '\n');
        for (size_t i = 0; i < chain.count; i++)
            list_rule(&reading, filter_compile(&chain.filters[i], chain.name));
    }
    for (enum layout_set set = 0; set < SET_COUNT; set++)
        expect_set(layout, set, lines);
}

static struct text attributes_of(const struct nlmsghdr *message)
{
    return netlink_attributes(message, sizeof(struct nfgenmsg));
}

static uint32_t find_number(struct text attributes, uint16_t type)
{
    return ntohl(netlink_find_u32(attributes, type));
}

static void find_table(const struct nlmsghdr *message, void *context)
{
    const struct reading *reading = context;
    const struct nfgenmsg *header = mnl_nlmsg_get_payload(message);
    list_table(reading->lines, netlink_find_string(attributes_of(message), NFTA_TABLE_NAME),
               header->nfgen_family, find_number(attributes_of(message), NFTA_TABLE_FLAGS));
}

static void find_chain(const struct nlmsghdr *message, void *context)
{
    const struct reading *reading = context;
    struct text attributes = attributes_of(message);
    struct text hook = netlink_find(attributes, NFTA_CHAIN_HOOK);
    list_name(reading->lines, "chain", netlink_find_string(attributes, NFTA_CHAIN_NAME));
    if (hook.data)
        list_hook(reading->lines, find_number(hook, NFTA_HOOK_HOOKNUM),
                  (int32_t)find_number(hook, NFTA_HOOK_PRIORITY),
                  find_number(attributes, NFTA_CHAIN_POLICY));
    buffer_add_byte(reading->lines, '\n');
}

static void find_rule(const struct nlmsghdr *message, void *context)
{
    struct reading *reading = context;
    struct nftnl_rule *rule = nftnl_rule_alloc();
    if (rule && nftnl_rule_nlmsg_parse(message, rule) < 0) {
        buffer_add(reading->lines, TEXT("rule that cannot be read\n"));
        nftnl_rule_free(rule);
        return;
    }
    list_rule(reading, rule);
}

static void find_elements(const struct nlmsghdr *message, void *context)
{
    const struct reading *reading = context;
    struct text set = netlink_find_string(attributes_of(message), NFTA_SET_ELEM_LIST_SET);
    struct text list = netlink_find(attributes_of(message), NFTA_SET_ELEM_LIST_ELEMENTS);
    struct text element;
    while ((element = netlink_find(list, NFTA_LIST_ELEM)).data) {
        struct text key = netlink_find(netlink_find(element, NFTA_SET_ELEM_KEY), NFTA_DATA_VALUE);
        list_element(reading->lines, set, key,
                     find_number(element, NFTA_SET_ELEM_FLAGS) & NFT_SET_ELEM_INTERVAL_END);
        list = text_skip(list, (size_t)(element.data - list.data) + NLA_ALIGN(element.length));
    }
}

/* Of every table, or, for elements, of one of our sets. */
static bool dump(struct mnl_socket *socket, uint16_t type, const char *set, netlink_reader *reader,
                 struct reading *reading)
{
    struct netlink_request request = {0};
    struct nlmsghdr *message = nftnl_nlmsg_build_hdr(
        request.bytes, type, set ? NFPROTO_INET : NFPROTO_UNSPEC, NLM_F_DUMP, 0);
    if (set) {
        mnl_attr_put_strz(message, NFTA_SET_ELEM_LIST_TABLE, FILTER_TABLE);
        mnl_attr_put_strz(message, NFTA_SET_ELEM_LIST_SET, set);
    }
    return netlink_ask(socket, message, reader, reading) || errno == ENOENT;
}

bool readback_take_inventory(struct mnl_socket *socket, const struct layout *layout,
                             struct inventory *inventory)
{
    struct reading reading = {.lines = &inventory->found};
    expect_all(layout, &inventory->expected);
    for (enum layout_set set = 0; set < SET_COUNT; set++)
        if (!dump(socket, NFT_MSG_GETSETELEM, layout_sets[set].name, find_elements, &reading))
            return false;
    return dump(socket, NFT_MSG_GETTABLE, NULL, find_table, &reading) &&
           dump(socket, NFT_MSG_GETCHAIN, NULL, find_chain, &reading) &&
           dump(socket, NFT_MSG_GETRULE, NULL, find_rule, &reading);
}
