#include "netns-setup/gateway/link_dump.h"

#include "netns-setup/gateway/tap.h"

#include <string.h>

/*
 * Kinds of link that cannot carry a packet out while both their sides are in one namespace. The
 * tunnels are those that, once their module is loaded, the kernel puts in every namespace.
 */
static const char *const inward_kinds[] = {"veth",   "bridge", "dummy", "ipip",   "sit",    "gre",
                                           "gretap", "erspan", "vti",   "ip6tnl", "ip6gre", "vti6"};

static bool link_leads_out(const struct rtnl_link *link)
{
    if (link->index == LOOPBACK_INDEX)
        return false;
    for (size_t i = 0; i < ARRAY_LENGTH(inward_kinds); i++)
        if (strcmp(link->kind, inward_kinds[i]) == 0)
            return link->crosses;
    return true;
}

static bool link_is_tap(const struct rtnl_link *link, const struct veth *wire)
{
    return strcmp(link->name, wire->tap) == 0 && strcmp(link->kind, "tun") == 0;
}

struct seal_check {
    const struct veth *wire;
    bool adopting;
    struct rtnl_link obstacle;
};

static void check_link(const struct nlmsghdr *message, void *context)
{
    struct seal_check *check = context;
    const struct veth *wire = check->wire;
    struct rtnl_link link = rtnl_parse_link(message);
    if (check->adopting && (veth_end_matches(&wire->sandbox, &link) || link_is_tap(&link, wire)))
        return;
    if (link_leads_out(&link) || !strcmp(link.name, wire->sandbox.name) ||
        !strcmp(link.name, wire->tap))
        check->obstacle = link;
}

bool survey_check_sealed(struct mnl_socket *sandbox, const struct veth *wire, bool adopting,
                         struct error *error)
{
    struct seal_check check = {.wire = wire, .adopting = adopting};
    if (!rtnl_dump(sandbox, RTM_GETLINK, check_link, &check))
        return error_system(error, "cannot list the sandbox's links");
    if (check.obstacle.index == 0)
        return true;
    if (veth_end_matches(&wire->sandbox, &check.obstacle))
        return error_set(error, "the namespace is already attached to a gateway; detach it first");

    CLEANUP(buffer_free) struct buffer name = BUFFER(IFNAMSIZ * 4);
    buffer_add_printable(&name, text_of(check.obstacle.name));
    return error_set(error,
                     "the namespace %s the link %.*s; start the sandbox with loopback alone, as "
                     "`--network none` does",
                     link_leads_out(&check.obstacle) ? "has another way out:" : "already has",
                     TEXT_ARGUMENTS(buffer_text(&name)));
}

struct survey {
    const struct veth *wire;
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

static void find_link(const struct nlmsghdr *message, void *context)
{
    const struct survey *survey = context;
    struct rtnl_link link = rtnl_parse_link(message);
    bool ours = veth_end_matches(survey->end, &link) && link.index == survey->end->index;
    bool bridge = survey->wire->tap[0] && strcmp(link.name, TAP_BRIDGE_NAME) == 0;
    const char *kind = ours && link.crosses ? "the wire" : link.kind[0] ? link.kind : "device";
    if (link_leads_out(&link) || bridge || link.index == LOOPBACK_INDEX)
        list_link(survey->lines, link.name, kind, link.flags & IFF_UP, link.master != 0);
}

static void find_address(const struct nlmsghdr *message, void *context)
{
    const struct survey *survey = context;
    const struct ifaddrmsg *header = mnl_nlmsg_get_payload(message);
    struct address address = rtnl_parse_address(message);
    if (address.version && (int)header->ifa_index == survey->end->index)
        list_address(survey->lines, &address, header->ifa_prefixlen);
}

/* Leaves out what the kernel derives from addresses, or has learnt from traffic. */
static void find_route(const struct nlmsghdr *message, void *context)
{
    const struct survey *survey = context;
    const struct rtmsg *route = mnl_nlmsg_get_payload(message);
    if ((route->rtm_family != AF_INET && route->rtm_family != AF_INET6) ||
        route->rtm_protocol == RTPROT_KERNEL || route->rtm_type == RTN_MULTICAST ||
        (route->rtm_flags & RTM_F_CLONED))
        return;
    struct text attributes = netlink_attributes(message, sizeof *route);
    struct address to = netlink_find_address(attributes, RTA_DST);
    struct address via = netlink_find_address(attributes, RTA_GATEWAY);
    list_route(survey->lines, route, &to, &via, netlink_find_u32(attributes, RTA_OIF));
}

static void list_expected(const struct veth *wire, const struct veth_end *end, struct buffer *lines)
{
    static const struct address none;
    bool is_gateway = end == &wire->gateway;
    bool bridged = !is_gateway && wire->tap[0];
    list_link(lines, "lo", "device", true, false);
    list_link(lines, end->name, "the wire", true, bridged);
    if (bridged) {
        list_link(lines, wire->tap, "tun", true, true);
        list_link(lines, TAP_BRIDGE_NAME, "bridge", true, false);
    }
    for (size_t i = 0; i < end->address_count; i++) {
        const struct address *address = &end->addresses[i];
        struct rtmsg route = {.rtm_family = (uint8_t)address_family(address),
                              .rtm_table = RT_TABLE_MAIN,
                              .rtm_type = is_gateway ? RTN_LOCAL : RTN_UNICAST};
        list_address(lines, address, veth_prefix(address));
        list_route(lines, &route, &none, is_gateway ? &none : &wire->gateway.addresses[i],
                   (uint32_t)(is_gateway ? LOOPBACK_INDEX : end->index));
    }
}

bool survey_take_inventory(struct mnl_socket *route, const struct veth *wire,
                           const struct veth_end *end, struct inventory *inventory)
{
    struct survey survey = {wire, end, &inventory->found};
    list_expected(wire, end, &inventory->expected);
    return rtnl_dump(route, RTM_GETLINK, find_link, &survey) &&
           rtnl_dump(route, RTM_GETADDR, find_address, &survey) &&
           rtnl_dump(route, RTM_GETROUTE, find_route, &survey);
}
