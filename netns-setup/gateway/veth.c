#include "netns-setup/gateway/veth.h"

#include "base/buffer.h"
#include "netns-setup/diagnose.h"
#include "netns-setup/gateway/ns_call.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <linux/veth.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* No packet goes beyond the gateway, so the MTU can be large. A tap's guest expects 1500. */
#define VETH_MTU 65520
#define CREATE (NLM_F_CREATE | NLM_F_EXCL)

static const struct address gateway_ipv6 = {6, {0xfd, 0x70, 0x6f, 0x73, 0x74, 0x65, [15] = 1}};
const struct address veth_sandbox_ipv6 = {6, {0xfd, 0x70, 0x6f, 0x73, 0x74, 0x65, [15] = 2}};

static bool tap_check_name(const char *name, struct error *error)
{
    size_t length = strlen(name);
    bool plain = length < IFNAMSIZ && ascii_is_letter(name[0]);
    for (size_t i = 0; plain && i < length; i++)
        plain = ascii_is_letter(name[i]) || ascii_is_digit(name[i]) || strchr("-_.", name[i]);
    if (!plain)
        return error_set(error, "a tap device's name is a letter and then up to 14 letters, "
                                "digits, '-', '_' or '.', such as tap0");
    if (!strcmp(name, "lo") || !strcmp(name, VETH_SANDBOX_NAME) || !strcmp(name, TAP_BRIDGE_NAME))
        return error_set(error, "the name %s is taken in every sandbox; try tap0", name);
    return true;
}

bool veth_plan(struct veth *veth, const struct subnet *plan, const char *tap, struct error *error)
{
    *veth = (struct veth){
        .gateway = {.name = VETH_GATEWAY_NAME,
                    .mac = {0x02, 0x70, 0x6f, 0x73, 0x74, 0x01},
                    .addresses = {plan->gateway, gateway_ipv6}},
        .sandbox = {.name = VETH_SANDBOX_NAME,
                    .mac = {0x02, 0x70, 0x6f, 0x73, 0x74, 0x02},
                    .addresses = {plan->sandbox, veth_sandbox_ipv6}},
    };
    if (tap && !tap_check_name(tap, error))
        return false;
    (void)snprintf(veth->tap, sizeof veth->tap, "%s", tap ? tap : "");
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

static void put_end(struct nlmsghdr *message, const struct veth *veth, const struct veth_end *end)
{
    mnl_attr_put_strz(message, IFLA_IFNAME, end->name);
    mnl_attr_put(message, IFLA_ADDRESS, sizeof end->mac, end->mac);
    mnl_attr_put_u32(message, IFLA_MTU, veth->tap[0] ? ETH_DATA_LEN : VETH_MTU);
    /* Otherwise the kernel makes a queue per processor, then waits for RCU to take them away. */
    mnl_attr_put_u32(message, IFLA_NUM_TX_QUEUES, 1);
    mnl_attr_put_u32(message, IFLA_NUM_RX_QUEUES, 1);
}

bool veth_create(const struct veth *veth, struct mnl_socket *gateway, int sandbox,
                 struct error *error)
{
    struct netlink_request request;
    struct ifinfomsg header = {.ifi_index = VETH_GATEWAY_INDEX};
    struct nlmsghdr *message = netlink_begin(&request, RTM_NEWLINK, CREATE, &header, sizeof header);
    put_end(message, veth, &veth->gateway);
    struct nlattr *info = mnl_attr_nest_start(message, IFLA_LINKINFO);
    mnl_attr_put_strz(message, IFLA_INFO_KIND, "veth");
    struct nlattr *data = mnl_attr_nest_start(message, IFLA_INFO_DATA);
    struct nlattr *peer = mnl_attr_nest_start(message, VETH_INFO_PEER);
    mnl_nlmsg_put_extra_header(message, sizeof header);
    put_end(message, veth, &veth->sandbox);
    mnl_attr_put_u32(message, IFLA_NET_NS_FD, (uint32_t)sandbox);
    mnl_attr_nest_end(message, peer);
    mnl_attr_nest_end(message, data);
    mnl_attr_nest_end(message, info);
    if (netlink_command(gateway, message))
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
    return netlink_command(route, message);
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
    return netlink_command(route, message);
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
    return netlink_command(route, message);
}

/*
 * The kernel adds this route for an IPv6 address too, but from a work queue that all namespaces
 * share. On a busy machine, the replies to the sandbox's first packets would be dropped meanwhile.
 */
static bool add_local_route(struct mnl_socket *route, int index, const struct address *address)
{
    struct netlink_request request;
    struct rtmsg header = {.rtm_family = AF_INET6,
                           .rtm_dst_len = 128,
                           .rtm_table = RT_TABLE_LOCAL,
                           .rtm_protocol = RTPROT_KERNEL, /* so that `verify` passes over it */
                           .rtm_type = RTN_LOCAL};
    struct nlmsghdr *message =
        netlink_begin(&request, RTM_NEWROUTE, CREATE, &header, sizeof header);
    mnl_attr_put_u32(message, RTA_OIF, (uint32_t)index);
    netlink_put_address(message, RTA_DST, address);
    return netlink_command(route, message);
}

/* How the kernel refuses an address if IPv6 is disabled on the link, or altogether. */
static bool ipv6_is_off(const struct address *address)
{
    return address->version == 6 && (errno == EACCES || errno == EOPNOTSUPP);
}

static bool add_addresses(struct veth *veth, struct veth_end *end, struct mnl_socket *route)
{
    bool is_gateway = end == &veth->gateway;
    const struct veth_end *peer = is_gateway ? &veth->sandbox : &veth->gateway;
    for (size_t i = 0; i < ARRAY_LENGTH(end->addresses); i++) {
        if (!add_address(route, end->index, &end->addresses[i]))
            return ipv6_is_off(&end->addresses[i]);
        if (veth->adds_local_route && !is_gateway && end->addresses[i].version == 6 &&
            !add_local_route(route, end->index, &end->addresses[i]))
            return false;
        /* A guest has a hardware address of its own choosing. */
        if (!veth->tap[0] && !add_neighbour(route, end->index, &peer->addresses[i], peer->mac))
            return false;
        if (!add_default_route(route, is_gateway ? LOOPBACK_INDEX : end->index,
                               &peer->addresses[i]))
            return false;
        end->address_count++;
    }
    return true;
}

static bool bring_up_end(const struct veth_end *end, struct mnl_socket *route)
{
    return rtnl_bring_up(route, "lo") && rtnl_bring_up(route, end->name);
}

static bool wait_for_end(struct veth_end *end, struct mnl_socket *route)
{
    struct rtnl_link link;
    if (!rtnl_wait_running(route, end->name, &link))
        return false;
    end->index = link.index;
    return true;
}

bool veth_configure(struct veth *veth, struct veth_sockets sockets, struct error *error)
{
    if (!bring_up_end(&veth->gateway, sockets.gateway) ||
        !bring_up_end(&veth->sandbox, sockets.sandbox) ||
        !wait_for_end(&veth->gateway, sockets.gateway) ||
        !wait_for_end(&veth->sandbox, sockets.sandbox))
        return error_system(error, "cannot bring up the link to the sandbox");
    if (!add_addresses(veth, &veth->gateway, sockets.gateway))
        return error_system(error, "cannot give the gateway its addresses and routes");
    if (!veth->tap[0] && !add_addresses(veth, &veth->sandbox, sockets.sandbox))
        return error_system(error, "cannot give the sandbox its addresses and routes");
    return true;
}

struct tap_device {
    struct ifreq request;
    uid_t user;
};

/* It always has an owner, because kernels differ over who may open a device that has none. */
static bool make_device(void *context, struct error *error)
{
    struct tap_device *device = context;
    uid_t user = device->user ? device->user : geteuid();
    CLEANUP(fd_close) int fd = open("/dev/net/tun", O_RDWR | O_CLOEXEC);
    if (fd < 0) {
        error_system(error, "cannot open /dev/net/tun");
        return error_remedy(error, "run `modprobe tun`, and let this user read and write it");
    }
    if (ioctl(fd, TUNSETIFF, &device->request) < 0)
        return error_system(error, "cannot make the tap device");
    if (ioctl(fd, TUNSETOWNER, (unsigned long)user) < 0) {
        error_system(error, "cannot give the tap device to uid %u", user);
        return error_remedy(error, "--tap-user needs a uid that the sandbox's user namespace maps");
    }
    return ioctl(fd, TUNSETPERSIST, 1) == 0 || error_system(error, "cannot keep the tap device");
}

static bool make_bridge(struct mnl_socket *route)
{
    struct netlink_request request;
    struct nlmsghdr *message =
        rtnl_begin_link(&request, RTM_NEWLINK, NLM_F_CREATE, TAP_BRIDGE_NAME);
    struct nlattr *info = mnl_attr_nest_start(message, IFLA_LINKINFO);
    mnl_attr_put_strz(message, IFLA_INFO_KIND, "bridge");
    struct nlattr *data = mnl_attr_nest_start(message, IFLA_INFO_DATA);
    mnl_attr_put_u8(message, IFLA_BR_MCAST_SNOOPING, 0);
    mnl_attr_nest_end(message, data);
    mnl_attr_nest_end(message, info);
    return netlink_command(route, message) && rtnl_bring_up(route, TAP_BRIDGE_NAME);
}

static bool add_port(struct mnl_socket *route, const struct rtnl_link *bridge, const char *name)
{
    struct netlink_request request;
    struct nlmsghdr *message = rtnl_begin_link(&request, RTM_SETLINK, 0, name);
    mnl_attr_put_u32(message, IFLA_MASTER, (uint32_t)bridge->index);
    return netlink_command(route, message);
}

bool tap_connect(const char *name, uid_t user, int sandbox, struct mnl_socket *route,
                 struct error *error)
{
    struct rtnl_link link;
    struct tap_device device = {.request.ifr_flags = IFF_TAP | IFF_NO_PI, .user = user};
    (void)snprintf(device.request.ifr_name, sizeof device.request.ifr_name, "%s", name);
    if (!rtnl_get_link(route, name, &link) && !ns_call(sandbox, make_device, &device, error))
        return false;
    if (make_bridge(route) && rtnl_get_link(route, TAP_BRIDGE_NAME, &link) &&
        add_port(route, &link, VETH_SANDBOX_NAME) && add_port(route, &link, name) &&
        rtnl_bring_up(route, name))
        return true;
    error_system(error, "cannot bridge the tap device to the gateway");
    return diagnose_modules(error, "bridge");
}

void tap_remove(const char *name, struct mnl_socket *route)
{
    rtnl_delete_link(route, name);
    rtnl_delete_link(route, TAP_BRIDGE_NAME);
}

/*
 * Kinds of link that cannot carry a packet out while both their sides are in one namespace. The
 * tunnels are those that, once their module is loaded, the kernel puts in every namespace.
 */
static const char *const inward_kinds[] = {"veth",   "bridge", "dummy", "ipip",   "sit",    "gre",
                                           "gretap", "erspan", "vti",   "ip6tnl", "ip6gre", "vti6"};

bool link_leads_out(const struct rtnl_link *link)
{
    if (link->index == LOOPBACK_INDEX)
        return false;
    for (size_t i = 0; i < ARRAY_LENGTH(inward_kinds); i++)
        if (strcmp(link->kind, inward_kinds[i]) == 0)
            return link->crosses;
    return true;
}

static bool link_is_tap(const struct rtnl_link *link, const struct veth *veth)
{
    return strcmp(link->name, veth->tap) == 0 && strcmp(link->kind, "tun") == 0;
}

struct isolation_check {
    const struct veth *veth;
    bool adopting;
    struct rtnl_link obstacle;
};

static void check_link(const struct nlmsghdr *message, void *context)
{
    struct isolation_check *check = context;
    const struct veth *veth = check->veth;
    struct rtnl_link link = rtnl_parse_link(message);
    if (check->adopting && (veth_end_matches(&veth->sandbox, &link) || link_is_tap(&link, veth)))
        return;
    if (link_leads_out(&link) || !strcmp(link.name, veth->sandbox.name) ||
        !strcmp(link.name, veth->tap))
        check->obstacle = link;
}

bool veth_check_isolated(struct mnl_socket *sandbox, const struct veth *veth, bool adopting,
                         struct error *error)
{
    struct isolation_check check = {.veth = veth, .adopting = adopting};
    if (!rtnl_dump(sandbox, RTM_GETLINK, check_link, &check))
        return error_system(error, "cannot list the sandbox's links");
    if (check.obstacle.index == 0)
        return true;
    if (veth_end_matches(&veth->sandbox, &check.obstacle))
        return error_set(error, "the namespace is already attached to a gateway; detach it first");

    CLEANUP(buffer_free) struct buffer name = BUFFER(IFNAMSIZ * 4);
    buffer_add_printable(&name, text_of(check.obstacle.name));
    return error_set(error,
                     "the namespace %s the link %.*s; start the sandbox with loopback alone, as "
                     "`--network none` does",
                     link_leads_out(&check.obstacle) ? "has another way out:" : "already has",
                     TEXT_ARGUMENTS(buffer_text(&name)));
}
