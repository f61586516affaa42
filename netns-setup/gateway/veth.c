#include "netns-setup/gateway/veth.h"

#include "netns-setup/diagnose.h"
#include "netns-setup/gateway/tap.h"

#include <errno.h>
#include <linux/veth.h>
#include <stdio.h>
#include <string.h>

/* No packet goes further than the gateway, so only a guest's own default holds the size down. */
#define WIRE_MTU 65520
#define CREATE (NLM_F_CREATE | NLM_F_EXCL)

static const struct address gateway_ipv6 = {6, {0xfd, 0x70, 0x6f, 0x73, 0x74, 0x65, [15] = 1}};
const struct address wire_sandbox_ipv6 = {6, {0xfd, 0x70, 0x6f, 0x73, 0x74, 0x65, [15] = 2}};

bool veth_plan(struct veth *wire, const struct subnet *plan, const char *tap, struct error *error)
{
    *wire = (struct veth){
        .gateway = {.name = WIRE_GATEWAY_NAME,
                    .mac = {0x02, 0x70, 0x6f, 0x73, 0x74, 0x01},
                    .addresses = {plan->gateway, gateway_ipv6}},
        .sandbox = {.name = WIRE_SANDBOX_NAME,
                    .mac = {0x02, 0x70, 0x6f, 0x73, 0x74, 0x02},
                    .addresses = {plan->sandbox, wire_sandbox_ipv6}},
    };
    if (tap && !tap_check_name(tap, error))
        return false;
    (void)snprintf(wire->tap, sizeof wire->tap, "%s", tap ? tap : "");
    return true;
}

bool veth_end_matches(const struct veth_end *end, const struct rtnl_link *link)
{
    return strcmp(link->name, end->name) == 0 && strcmp(link->kind, "veth") == 0 &&
           memcmp(link->mac, end->mac, sizeof link->mac) == 0;
}

uint8_t veth_prefix(const struct address *address)
{
    return (uint8_t)(address_size(address) * 8 - 2);
}

static void put_end(struct nlmsghdr *message, const struct veth *wire, const struct veth_end *end)
{
    mnl_attr_put_strz(message, IFLA_IFNAME, end->name);
    mnl_attr_put(message, IFLA_ADDRESS, sizeof end->mac, end->mac);
    mnl_attr_put_u32(message, IFLA_MTU, wire->tap[0] ? ETH_DATA_LEN : WIRE_MTU);
    /* Otherwise the kernel makes a queue per processor, then waits for RCU to take them away. */
    mnl_attr_put_u32(message, IFLA_NUM_TX_QUEUES, 1);
    mnl_attr_put_u32(message, IFLA_NUM_RX_QUEUES, 1);
}

bool veth_create(const struct veth *wire, struct mnl_socket *gateway, int sandbox,
                 struct error *error)
{
    struct netlink_request request;
    struct ifinfomsg header = {.ifi_index = WIRE_GATEWAY_INDEX};
    struct nlmsghdr *message = netlink_begin(&request, RTM_NEWLINK, CREATE, &header, sizeof header);
    put_end(message, wire, &wire->gateway);
    struct nlattr *info = mnl_attr_nest_start(message, IFLA_LINKINFO);
    mnl_attr_put_strz(message, IFLA_INFO_KIND, "veth");
    struct nlattr *data = mnl_attr_nest_start(message, IFLA_INFO_DATA);
    struct nlattr *peer = mnl_attr_nest_start(message, VETH_INFO_PEER);
    mnl_nlmsg_put_extra_header(message, sizeof header);
    put_end(message, wire, &wire->sandbox);
    mnl_attr_put_u32(message, IFLA_NET_NS_FD, (uint32_t)sandbox);
    mnl_attr_nest_end(message, peer);
    mnl_attr_nest_end(message, data);
    mnl_attr_nest_end(message, info);
    if (netlink_tell(gateway, message))
        return true;
    error_system(error, "cannot make the link to the sandbox");
    return diagnose_modules(error, "veth");
}

static bool add_address(struct mnl_socket *route, int index, const struct address *address)
{
    struct netlink_request request;
    struct ifaddrmsg header = {.ifa_family = (uint8_t)address_family(address),
                               .ifa_prefixlen = veth_prefix(address),
                               .ifa_flags = address->version == 6 ? IFA_F_NODAD : 0,
                               .ifa_index = (uint32_t)index};
    struct nlmsghdr *message = netlink_begin(&request, RTM_NEWADDR, CREATE, &header, sizeof header);
    netlink_put_address(message, IFA_LOCAL, address);
    return netlink_tell(route, message);
}

/* A permanent entry saves a round trip, and does not count against the machine's shared table. */
static bool add_neighbour(struct mnl_socket *route, int index, const struct address *address,
                          const uint8_t *mac)
{
    struct netlink_request request;
    struct ndmsg header = {.ndm_family = (uint8_t)address_family(address),
                           .ndm_ifindex = index,
                           .ndm_state = NUD_PERMANENT};
    struct nlmsghdr *message =
        netlink_begin(&request, RTM_NEWNEIGH, NLM_F_CREATE | NLM_F_REPLACE, &header, sizeof header);
    netlink_put_address(message, NDA_DST, address);
    mnl_attr_put(message, NDA_LLADDR, ETH_ALEN, mac);
    return netlink_tell(route, message);
}

/* On loopback, the route makes every address local. Elsewhere it leads to `peer`. */
static bool add_default_route(struct mnl_socket *route, int index, const struct address *peer)
{
    bool local = index == LOOPBACK_INDEX;
    struct netlink_request request;
    struct rtmsg header = {.rtm_family = (uint8_t)address_family(peer),
                           .rtm_table = RT_TABLE_MAIN,
                           .rtm_protocol = RTPROT_STATIC,
                           .rtm_scope = local ? RT_SCOPE_HOST : RT_SCOPE_UNIVERSE,
                           .rtm_type = local ? RTN_LOCAL : RTN_UNICAST};
    struct nlmsghdr *message =
        netlink_begin(&request, RTM_NEWROUTE, CREATE, &header, sizeof header);
    mnl_attr_put_u32(message, RTA_OIF, (uint32_t)index);
    if (!local)
        netlink_put_address(message, RTA_GATEWAY, peer);
    return netlink_tell(route, message);
}

/* How the kernel refuses an address if IPv6 is disabled on the link, or altogether. */
static bool ipv6_is_off(const struct address *address)
{
    return address->version == 6 && (errno == EACCES || errno == EOPNOTSUPP);
}

static bool address_end(struct veth *wire, struct veth_end *end, struct mnl_socket *route)
{
    bool is_gateway = end == &wire->gateway;
    const struct veth_end *peer = is_gateway ? &wire->sandbox : &wire->gateway;
    for (size_t i = 0; i < ARRAY_LENGTH(end->addresses); i++) {
        if (!add_address(route, end->index, &end->addresses[i]))
            return ipv6_is_off(&end->addresses[i]);
        /* A guest has a hardware address of its own choosing. */
        if (!wire->tap[0] && !add_neighbour(route, end->index, &peer->addresses[i], peer->mac))
            return false;
        if (!add_default_route(route, is_gateway ? LOOPBACK_INDEX : end->index,
                               &peer->addresses[i]))
            return false;
        end->address_count++;
    }
    return true;
}

static bool raise_end(const struct veth_end *end, struct mnl_socket *route)
{
    return rtnl_bring_up(route, "lo") && rtnl_bring_up(route, end->name);
}

static bool await_end(struct veth_end *end, struct mnl_socket *route)
{
    struct rtnl_link link;
    if (!rtnl_wait_running(route, end->name, &link))
        return false;
    end->index = link.index;
    return true;
}

bool veth_configure(struct veth *wire, struct veth_sockets sockets, struct error *error)
{
    if (!raise_end(&wire->gateway, sockets.gateway) ||
        !raise_end(&wire->sandbox, sockets.sandbox) ||
        !await_end(&wire->gateway, sockets.gateway) || !await_end(&wire->sandbox, sockets.sandbox))
        return error_system(error, "cannot bring up the link to the sandbox");
    if (!address_end(wire, &wire->gateway, sockets.gateway))
        return error_system(error, "cannot give the gateway its addresses and routes");
    if (!wire->tap[0] && !address_end(wire, &wire->sandbox, sockets.sandbox))
        return error_system(error, "cannot give the sandbox its addresses and routes");
    return true;
}
