#include "netns-setup/gateway/verify.h"

#include "base/cursor.h"
#include "base/hashmap.h"
#include "netns-setup/gateway/nft.h"

#include <errno.h>
#include <libnftnl/common.h>
#include <libnftnl/expr.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>

#define INVENTORY_MAX (1024 * 1024)

/* One line of text for each link, address, route, chain, rule and set element. */
struct inventory {
    struct buffer expected, found;
};

#define INVENTORY ((struct inventory){BUFFER(INVENTORY_MAX), BUFFER(INVENTORY_MAX)})

static void inventory_free(struct inventory *inventory)
{
    buffer_free(&inventory->expected);
    buffer_free(&inventory->found);
}

static bool report_absent(struct text lines, struct text from, const char *place, const char *word,
                          struct buffer *findings)
{
    struct hashmap present = {0};
    bool indexed = true;
    while (indexed && from.length > 0)
        indexed = hashmap_put(&present, text_split(&from, '\n'), &present);
    while (indexed && lines.length > 0) {
        struct text line = text_split(&lines, '\n');
        if (!hashmap_get(&present, line))
            buffer_format(findings, "%s: %s %.*s\n", place, word, TEXT_ARGUMENTS(line));
    }
    hashmap_free(&present, NULL);
    return indexed;
}

/* Fails if either list is incomplete, or for want of memory. */
static bool inventory_compare(const struct inventory *inventory, const char *place,
                              struct buffer *findings)
{
    struct text expected = buffer_text(&inventory->expected);
    struct text found = buffer_text(&inventory->found);
    return !inventory->expected.failed && !inventory->found.failed &&
           report_absent(expected, found, place, "missing", findings) &&
           report_absent(found, expected, place, "unexpected", findings) &&
           (!findings->failed || buffer_length(findings) > 0);
}

struct link_dump {
    const struct veth *veth;
    const struct veth_end *end;
    struct buffer *lines;
};

static void list_link(struct buffer *lines, const char *name, const char *kind, bool up,
                      bool bridged)
{
    buffer_add(lines, TEXT("link "));
    buffer_add_printable(lines, text_of(name));
    buffer_format(lines, " (%s, %s%s)\n", kind, up ? "up" : "down", bridged ? ", bridged" : "");
}

static void list_address(struct buffer *lines, const struct address *address, unsigned prefix)
{
    buffer_format(lines, "address %s/%u\n", address_format(address).text, prefix);
}

static void list_route(struct buffer *lines, const struct rtmsg *route, const struct address *to,
                       const struct address *via, uint32_t index)
{
    buffer_format(lines, "IPv%d %sroute to ", route->rtm_family == AF_INET ? 4 : 6,
                  route->rtm_type == RTN_LOCAL     ? "local "
                  : route->rtm_type == RTN_UNICAST ? ""
                                                   : "special ");
    if (to->version)
        buffer_format(lines, "%s/%u", address_format(to).text, route->rtm_dst_len);
    else
        buffer_add(lines, TEXT("default"));
    if (via->version)
        buffer_format(lines, " via %s", address_format(via).text);
    buffer_format(lines, " on link %u in table %u\n", index, route->rtm_table);
}

static void on_link(const struct nlmsghdr *message, void *context)
{
    const struct link_dump *dump = context;
    struct rtnl_link link = rtnl_parse_link(message);
    bool ours = veth_end_matches(dump->end, &link) && link.index == dump->end->index;
    bool bridge = dump->veth->tap[0] && strcmp(link.name, TAP_BRIDGE_NAME) == 0;
    const char *kind = ours && link.crosses ? "gateway link" : link.kind[0] ? link.kind : "device";
    if (link_leads_out(&link) || bridge || link.index == LOOPBACK_INDEX)
        list_link(dump->lines, link.name, kind, link.flags & IFF_UP, link.master != 0);
}

static void on_address(const struct nlmsghdr *message, void *context)
{
    const struct link_dump *dump = context;
    const struct ifaddrmsg *header = mnl_nlmsg_get_payload(message);
    struct address address = rtnl_parse_address(message);
    if (address.version && (int)header->ifa_index == dump->end->index)
        list_address(dump->lines, &address, header->ifa_prefixlen);
}

/* Leaves out what the kernel derives from addresses, or has learnt from traffic. */
static void on_route(const struct nlmsghdr *message, void *context)
{
    const struct link_dump *dump = context;
    const struct rtmsg *route = mnl_nlmsg_get_payload(message);
    if ((route->rtm_family != AF_INET && route->rtm_family != AF_INET6) ||
        route->rtm_protocol == RTPROT_KERNEL || route->rtm_type == RTN_MULTICAST ||
        (route->rtm_flags & RTM_F_CLONED))
        return;
    struct text attributes = netlink_attributes(message, sizeof *route);
    struct address to = netlink_find_address(attributes, RTA_DST);
    struct address via = netlink_find_address(attributes, RTA_GATEWAY);
    list_route(dump->lines, route, &to, &via, netlink_find_u32(attributes, RTA_OIF));
}

static void list_expected(const struct veth *veth, const struct veth_end *end, struct buffer *lines)
{
    static const struct address none;
    bool is_gateway = end == &veth->gateway;
    bool bridged = !is_gateway && veth->tap[0];
    list_link(lines, "lo", "device", true, false);
    list_link(lines, end->name, "gateway link", true, bridged);
    if (bridged) {
        list_link(lines, veth->tap, "tun", true, true);
        list_link(lines, TAP_BRIDGE_NAME, "bridge", true, false);
    }
    for (size_t i = 0; i < end->address_count; i++) {
        const struct address *address = &end->addresses[i];
        struct rtmsg route = {.rtm_family = (uint8_t)address_family(address),
                              .rtm_table = RT_TABLE_MAIN,
                              .rtm_type = is_gateway ? RTN_LOCAL : RTN_UNICAST};
        list_address(lines, address, veth_prefix(address));
        list_route(lines, &route, &none, is_gateway ? &none : &veth->gateway.addresses[i],
                   (uint32_t)(is_gateway ? LOOPBACK_INDEX : end->index));
    }
}

static bool list_links(struct mnl_socket *route, const struct veth *veth,
                       const struct veth_end *end, struct inventory *inventory)
{
    struct link_dump dump = {veth, end, &inventory->found};
    list_expected(veth, end, &inventory->expected);
    return rtnl_dump(route, RTM_GETLINK, on_link, &dump) &&
           rtnl_dump(route, RTM_GETADDR, on_address, &dump) &&
           rtnl_dump(route, RTM_GETROUTE, on_route, &dump);
}

struct ruleset_dump {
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

/* Frees the rule. NULL means that its allocation failed. */
static void list_rule(struct ruleset_dump *listing, struct nftnl_rule *rule)
{
    if (!rule) {
        listing->lines->failed = true;
        return;
    }
    const char *chain = nftnl_rule_get_str(rule, NFTNL_RULE_CHAIN);
    listing->position = strcmp(chain, listing->chain) == 0 ? listing->position + 1 : 1;
    (void)snprintf(listing->chain, sizeof listing->chain, "%s", chain);
    buffer_format(listing->lines, "rule %zu", listing->position);
    list_name(listing->lines, " of", text_of(chain));
    buffer_add_byte(listing->lines, ':');
    (void)nftnl_expr_foreach(rule, list_expression, listing->lines);
    buffer_add_byte(listing->lines, '\n');
    nftnl_rule_free(rule);
}

static void expect_set(const struct nft_ruleset *ruleset, enum set_id set, struct buffer *lines)
{
    struct text name = text_of(ruleset_sets[set].name);
    for (size_t i = 0; i < ruleset->sets[set].count; i++) {
        const struct set_key *key = &ruleset->sets[set].bounds[i];
        list_element(lines, name, (struct text){(const char *)key->bytes, key->size}, i % 2);
    }
}

static void expect_all(const struct nft_ruleset *ruleset, struct buffer *lines)
{
    struct ruleset_dump listing = {.lines = lines};
    list_table(lines, TEXT(RULESET_TABLE), NFPROTO_INET, 0);
    for (enum chain_id which = 0; which < CHAIN_COUNT; which++) {
        struct chain chain = ruleset_chain(ruleset, which);
        list_name(lines, "chain", text_of(chain.name));
        if (which == CHAIN_PREROUTING)
            list_hook(lines, NF_INET_PRE_ROUTING, RULESET_PRIORITY, NF_DROP);
        buffer_add_byte(lines, '\n');
        for (size_t i = 0; i < chain.count; i++)
            list_rule(&listing, nft_compile_rule(&chain.rules[i], chain.name));
    }
    for (enum set_id set = 0; set < SET_COUNT; set++)
        expect_set(ruleset, set, lines);
}

static struct text attributes_of(const struct nlmsghdr *message)
{
    return netlink_attributes(message, sizeof(struct nfgenmsg));
}

static uint32_t find_number(struct text attributes, uint16_t type)
{
    return ntohl(netlink_find_u32(attributes, type));
}

static void on_table(const struct nlmsghdr *message, void *context)
{
    const struct ruleset_dump *listing = context;
    const struct nfgenmsg *header = mnl_nlmsg_get_payload(message);
    list_table(listing->lines, netlink_find_string(attributes_of(message), NFTA_TABLE_NAME),
               header->nfgen_family, find_number(attributes_of(message), NFTA_TABLE_FLAGS));
}

static void on_chain(const struct nlmsghdr *message, void *context)
{
    const struct ruleset_dump *listing = context;
    struct text attributes = attributes_of(message);
    struct text hook = netlink_find(attributes, NFTA_CHAIN_HOOK);
    list_name(listing->lines, "chain", netlink_find_string(attributes, NFTA_CHAIN_NAME));
    if (hook.data)
        list_hook(listing->lines, find_number(hook, NFTA_HOOK_HOOKNUM),
                  (int32_t)find_number(hook, NFTA_HOOK_PRIORITY),
                  find_number(attributes, NFTA_CHAIN_POLICY));
    buffer_add_byte(listing->lines, '\n');
}

static void on_rule(const struct nlmsghdr *message, void *context)
{
    struct ruleset_dump *listing = context;
    struct nftnl_rule *rule = nftnl_rule_alloc();
    if (rule && nftnl_rule_nlmsg_parse(message, rule) < 0) {
        buffer_add(listing->lines, TEXT("rule that cannot be read\n"));
        nftnl_rule_free(rule);
        return;
    }
    list_rule(listing, rule);
}

static void on_elements(const struct nlmsghdr *message, void *context)
{
    const struct ruleset_dump *listing = context;
    struct text set = netlink_find_string(attributes_of(message), NFTA_SET_ELEM_LIST_SET);
    struct text list = netlink_find(attributes_of(message), NFTA_SET_ELEM_LIST_ELEMENTS);
    struct text element;
    while ((element = netlink_find(list, NFTA_LIST_ELEM)).data) {
        struct text key = netlink_find(netlink_find(element, NFTA_SET_ELEM_KEY), NFTA_DATA_VALUE);
        list_element(listing->lines, set, key,
                     find_number(element, NFTA_SET_ELEM_FLAGS) & NFT_SET_ELEM_INTERVAL_END);
        list = text_skip(list, (size_t)(element.data - list.data) + NLA_ALIGN(element.length));
    }
}

/* Dumps objects of that type from every table, or the elements of the set that `set` names. */
static bool dump(struct mnl_socket *socket, uint16_t type, const char *set, netlink_reader *reader,
                 struct ruleset_dump *listing)
{
    struct netlink_request request = {0};
    struct nlmsghdr *message = nftnl_nlmsg_build_hdr(
        request.bytes, type, set ? NFPROTO_INET : NFPROTO_UNSPEC, NLM_F_DUMP, 0);
    if (set) {
        mnl_attr_put_strz(message, NFTA_SET_ELEM_LIST_TABLE, RULESET_TABLE);
        mnl_attr_put_strz(message, NFTA_SET_ELEM_LIST_SET, set);
    }
    return netlink_query(socket, message, reader, listing) || errno == ENOENT;
}

static bool list_ruleset(struct mnl_socket *socket, const struct nft_ruleset *ruleset,
                         struct inventory *inventory)
{
    struct ruleset_dump listing = {.lines = &inventory->found};
    expect_all(ruleset, &inventory->expected);
    for (enum set_id set = 0; set < SET_COUNT; set++)
        if (!dump(socket, NFT_MSG_GETSETELEM, ruleset_sets[set].name, on_elements, &listing))
            return false;
    return dump(socket, NFT_MSG_GETTABLE, NULL, on_table, &listing) &&
           dump(socket, NFT_MSG_GETCHAIN, NULL, on_chain, &listing) &&
           dump(socket, NFT_MSG_GETRULE, NULL, on_rule, &listing);
}

bool verify_gateway(const struct veth *veth, struct veth_sockets routes,
                    const struct nft_ruleset *ruleset, struct mnl_socket *nftables,
                    struct buffer *findings, struct error *error)
{
    CLEANUP(inventory_free) struct inventory sandbox = INVENTORY;
    CLEANUP(inventory_free) struct inventory gateway = INVENTORY;
    if (!list_links(routes.sandbox, veth, &veth->sandbox, &sandbox) ||
        !list_links(routes.gateway, veth, &veth->gateway, &gateway) ||
        !list_ruleset(nftables, ruleset, &gateway))
        return error_system(error, "cannot read the links, routes and rules");
    return (inventory_compare(&gateway, "gateway", findings) &&
            inventory_compare(&sandbox, "sandbox", findings)) ||
           error_set(error, "there are too many links, routes or rules to compare");
}
