#include "netns-setup/gateway/gateway.h"

#include "netns-setup/diagnose.h"
#include "netns-setup/gateway/link_dump.h"
#include "netns-setup/gateway/namespace.h"
#include "netns-setup/gateway/nflog.h"
#include "netns-setup/gateway/nft_commit.h"
#include "netns-setup/gateway/nft_dump.h"
#include "netns-setup/gateway/ns_call.h"
#include "netns-setup/gateway/sysctl.h"
#include "netns-setup/gateway/tap.h"
#include "netns-setup/gateway/tproxy.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

struct gateway {
    struct mnl_socket *route, *nftables;
    struct nflog logs[REFUSAL_QUEUE_COUNT];
    struct listeners listeners;
    struct veth wire;
    struct layout layout;
    uint64_t sandbox_identity;
    bool alone;
};

/* A hold on the sandbox's namespace, which must not outlast the call that needs it. */
struct inside {
    bool allow_ping, alone;
    struct mnl_socket *route;
    uint64_t identity;
};

static void inside_close(struct inside *inside)
{
    netlink_close(&inside->route);
}

static bool inside_job(void *context, struct error *error)
{
    struct inside *inside = context;
    if (inside->allow_ping)
        sysctl_allow_ping(inside->alone);
    inside->route = netlink_open(NETLINK_ROUTE, 0);
    return inside->route || error_system(error, "cannot open a netlink socket in the sandbox");
}

static bool inside_open(struct inside *inside, int sandbox, struct error *error)
{
    if (!ns_call(sandbox, inside_job, inside, error))
        return false;
    socklen_t size = sizeof inside->identity;
    if (getsockopt(mnl_socket_get_fd(inside->route), SOL_SOCKET, SO_NETNS_COOKIE, &inside->identity,
                   &size) == 0)
        return true;
    /* Before Linux 5.14 there is only the inode number, which a later namespace may get again. */
    struct stat status;
    if (fstat(sandbox, &status) < 0)
        return error_system(error, "cannot identify the sandbox's namespace");
    inside->identity = status.st_ino;
    return true;
}

static bool inside_is(const struct inside *inside, uint64_t identity, struct error *error)
{
    if (inside->identity == identity)
        return true;
    error_set(error, "the namespace is not the one that was attached");
    error->number = ESTALE;
    return false;
}

/* Runs in the gateway's new namespace. */
static bool open_sockets(void *context, struct error *error)
{
    struct gateway *gateway = context;
    sysctl_answer_every_refusal(gateway->alone);
    if (!(gateway->route = netlink_open(NETLINK_ROUTE, 0)) ||
        !(gateway->nftables = netlink_open(NETLINK_NETFILTER, 0)) ||
        !(gateway->logs[REFUSAL_QUEUE_METADATA].socket = netlink_open(NETLINK_NETFILTER, 0)) ||
        !(gateway->logs[REFUSAL_QUEUE_REST].socket = netlink_open(NETLINK_NETFILTER, 0))) {
        error_system(error, "cannot open a netlink socket in the gateway");
        return diagnose_modules(error, RULESET_MODULES);
    }
    return tproxy_open(&gateway->listeners, error);
}

static bool make_namespace(struct gateway *gateway, const struct gateway_options *options,
                           struct error *error)
{
    if (!layout_make(&gateway->layout, &options->plan, options->policy))
        return error_memory(error);
    if (!ns_call_new(false, open_sockets, gateway, error))
        return false;
    for (enum refusal_queue queue = 0; queue < REFUSAL_QUEUE_COUNT; queue++)
        if (!nflog_subscribe(&gateway->logs[queue], queue, error))
            return false;
    return ruleset_install(gateway->nftables, &gateway->layout, error);
}

static bool plug_in(struct gateway *gateway, int sandbox, const struct inside *inside,
                    const struct gateway_options *options, struct error *error)
{
    struct veth *wire = &gateway->wire;
    bool adopting = options->adopt != 0;
    /* Connections that are still closing can keep a lost gateway, and its link, for minutes. */
    if (adopting && !rtnl_delete_link(inside->route, wire->sandbox.name))
        return error_system(error, "cannot remove the link to the sandbox's former gateway");
    if (!veth_create(wire, gateway->route, sandbox, error))
        return false;
    if ((!wire->tap[0] ||
         tap_connect(wire->tap, options->tap_user, sandbox, inside->route, error)) &&
        veth_configure(wire, (struct veth_sockets){gateway->route, inside->route}, error))
        return true;
    gateway_unplug(gateway, adopting ? -1 : sandbox);
    return false;
}

static bool build(struct gateway *gateway, int sandbox, const struct gateway_options *options,
                  struct error *error)
{
    CLEANUP(inside_close)
    struct inside inside = {.allow_ping = options->allow_ping, .alone = options->alone};
    bool adopting = options->adopt != 0;
    if (!veth_plan(&gateway->wire, &options->plan, options->tap, error) ||
        !inside_open(&inside, sandbox, error) ||
        (adopting && !inside_is(&inside, options->adopt, error)) ||
        !survey_check_sealed(inside.route, &gateway->wire, adopting, error))
        return false;
    gateway->sandbox_identity = inside.identity;
    /* The rules come first, so that no packet ever arrives without them. */
    return make_namespace(gateway, options, error) &&
           plug_in(gateway, sandbox, &inside, options, error);
}

struct gateway *gateway_open(int sandbox, const struct gateway_options *options,
                             struct error *error)
{
    struct gateway *gateway = calloc(1, sizeof *gateway);
    if (!gateway) {
        error_memory(error);
        return NULL;
    }
    gateway->listeners = LISTENERS_NONE;
    gateway->alone = options->alone;
    if (build(gateway, sandbox, options, error))
        return gateway;
    gateway_close(gateway);
    return NULL;
}

void gateway_close(struct gateway *gateway)
{
    if (!gateway)
        return;
    tproxy_close(&gateway->listeners);
    for (enum refusal_queue queue = 0; queue < REFUSAL_QUEUE_COUNT; queue++)
        netlink_close(&gateway->logs[queue].socket);
    netlink_close(&gateway->nftables);
    netlink_close(&gateway->route);
    layout_free(&gateway->layout);
    free(gateway);
}

void gateway_unplug(struct gateway *gateway, int sandbox)
{
    CLEANUP(inside_close) struct inside inside = {0};
    struct error ignored;
    rtnl_delete_link(gateway->route, gateway->wire.gateway.name);
    if (gateway->wire.tap[0] && sandbox >= 0 && inside_open(&inside, sandbox, &ignored) &&
        inside.identity == gateway->sandbox_identity)
        tap_remove(gateway->wire.tap, inside.route);
}

size_t gateway_sockets(const struct gateway *gateway,
                       struct gateway_socket sockets[GATEWAY_SOCKETS_MAX])
{
    sockets[0] = (struct gateway_socket){"gateway", gateway->listeners.tcp};
    sockets[1] = (struct gateway_socket){"dns", gateway->listeners.dns4};
    sockets[2] = (struct gateway_socket){"dns", gateway->listeners.dns6};
    return gateway->listeners.dns6 < 0 ? 2 : 3;
}

bool gateway_set_policy(struct gateway *gateway, const struct policy *policy, struct error *error)
{
    CLEANUP(layout_free) struct layout other;
    if (!layout_make(&other, &gateway->layout.plan, policy))
        return error_memory(error);
    if (!ruleset_update(gateway->nftables, &gateway->layout, &other, error))
        return false;
    struct layout replaced = gateway->layout;
    gateway->layout = other;
    other = replaced;
    return true;
}

int gateway_refusal_fd(const struct gateway *gateway, enum refusal_queue queue)
{
    return mnl_socket_get_fd(gateway->logs[queue].socket);
}

bool gateway_read_refusals(struct gateway *gateway, struct refusal_batch *batch)
{
    bool more = false;
    batch->count = batch->lost = 0;
    for (enum refusal_queue queue = 0; queue < REFUSAL_QUEUE_COUNT; queue++)
        more |= nflog_read(&gateway->logs[queue], batch);
    return more;
}

bool gateway_sandbox_gone(const struct gateway *gateway)
{
    struct ifreq link = {.ifr_ifindex = WIRE_GATEWAY_INDEX};
    return ioctl(mnl_socket_get_fd(gateway->route), SIOCGIFNAME, &link) < 0 && errno == ENODEV;
}

uint64_t gateway_sandbox_identity(const struct gateway *gateway)
{
    return gateway->sandbox_identity;
}

bool gateway_verify(struct gateway *gateway, int sandbox, struct buffer *findings,
                    struct error *error)
{
    CLEANUP(inside_close) struct inside inside = {0};
    if (!inside_open(&inside, sandbox, error) ||
        !inside_is(&inside, gateway->sandbox_identity, error))
        return false;

    const struct veth *wire = &gateway->wire;
    CLEANUP(inventory_free) struct inventory far = INVENTORY;
    CLEANUP(inventory_free) struct inventory near = INVENTORY;
    if (!survey_take_inventory(inside.route, wire, &wire->sandbox, &far) ||
        !survey_take_inventory(gateway->route, wire, &wire->gateway, &near) ||
        !readback_take_inventory(gateway->nftables, &gateway->layout, &near))
        return error_system(error, "cannot read the links, routes and rules");
    if (!inventory_compare(&near, "gateway", findings) ||
        !inventory_compare(&far, "sandbox", findings))
        return error_set(error, "there are too many links, routes or rules to compare");
    return true;
}

bool gateway_probe(struct error *error)
{
    CLEANUP(policy_cleanup) struct policy *policy = policy_parse(TEXT(""), error);
    if (!policy)
        return false;
    struct gateway_options options = {.policy = policy};
    INVARIANT(subnet_parse(TEXT(ADDRESS_PLAN_DEFAULT), &options.plan));
    CLEANUP(fd_close) int sandbox = namespace_make(error);
    struct gateway *gateway = sandbox < 0 ? NULL : gateway_open(sandbox, &options, error);
    bool works = gateway != NULL;
    gateway_close(gateway);
    return works;
}
