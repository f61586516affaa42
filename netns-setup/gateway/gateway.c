#include "netns-setup/gateway/gateway.h"

#include "base/file.h"
#include "netns-setup/diagnose.h"
#include "netns-setup/gateway/namespace.h"
#include "netns-setup/gateway/nft.h"
#include "netns-setup/gateway/ns_call.h"
#include "netns-setup/gateway/verify.h"
#include "wire/tcp_reset.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/mount.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A burst of look-ups waits here, and a lost one costs seconds. net.core.rmem_max caps it. */
#define DNS_QUEUE_BYTES (2 * 1024 * 1024)

/* The transparent sockets that the ruleset leads to. They accept packets for any address. */
struct tproxy_sockets {
    int tcp; /* both IP versions */
    int dns4;
    int dns6; /* -1 on a kernel without IPv6 */
};

struct gateway {
    struct mnl_socket *route, *nftables;
    struct nflog_reader logs[REFUSAL_QUEUE_COUNT];
    struct tproxy_sockets listeners;
    int raw4, raw6; /* for resets, if the ruleset holds SYNs; they receive nothing */
    struct veth veth;
    struct nft_ruleset ruleset;
    uint64_t sandbox_identity;
    bool alone;
};

static bool set_option(int fd, int level, int name, int value)
{
    return setsockopt(fd, level, name, &value, sizeof value) == 0;
}

static bool tproxy_set_options(int fd, uint8_t version, int type)
{
    bool dns = type == SOCK_DGRAM;
    if (dns && !set_option(fd, SOL_SOCKET, SO_RCVBUF, DNS_QUEUE_BYTES))
        return false;
    if (version == 4)
        return set_option(fd, SOL_IP, IP_TRANSPARENT, 1) && set_option(fd, SOL_IP, IP_PKTINFO, dns);
    return set_option(fd, SOL_IPV6, IPV6_TRANSPARENT, 1) &&
           set_option(fd, SOL_IPV6, IPV6_V6ONLY, dns) &&
           set_option(fd, SOL_IPV6, IPV6_RECVPKTINFO, dns);
}

static int tproxy_socket(uint8_t version, int type, uint16_t port)
{
    struct endpoint any = {{.version = version}, port};
    struct sockaddr_storage storage;
    socklen_t length = endpoint_to_socket(&any, &storage);
    CLEANUP(fd_close) int fd = socket(storage.ss_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || !tproxy_set_options(fd, version, type) ||
        bind(fd, (struct sockaddr *)&storage, length) < 0 ||
        (type == SOCK_STREAM && listen(fd, SOMAXCONN) < 0))
        return -1;
    return fd_take(&fd);
}

static bool tproxy_open_sockets(struct tproxy_sockets *listeners)
{
    listeners->dns4 = tproxy_socket(4, SOCK_DGRAM, GATEWAY_DNS_PORT);
    if (listeners->dns4 < 0)
        return false;
    listeners->dns6 = tproxy_socket(6, SOCK_DGRAM, GATEWAY_DNS_PORT);
    if (listeners->dns6 < 0 && errno != EAFNOSUPPORT)
        return false;
    listeners->tcp = tproxy_socket(listeners->dns6 < 0 ? 4 : 6, SOCK_STREAM, GATEWAY_PROXY_PORT);
    return listeners->tcp >= 0;
}

static bool tproxy_open(struct tproxy_sockets *listeners, struct error *error)
{
    if (tproxy_open_sockets(listeners))
        return true;
    error_system(error, "cannot open the gateway's transparent sockets");
    return diagnose_namespaces(error);
}

static void tproxy_close(struct tproxy_sockets *listeners)
{
    fd_close(&listeners->tcp);
    fd_close(&listeners->dns4);
    fd_close(&listeners->dns6);
}

/*
 * In a shared /proc, the kernel's cache keeps every namespace's sys/net/ipv4 on one hash chain,
 * so each look-up is slower than the last. Root can instead use a detached mount of /proc,
 * whose cache is freed with it, at a cost of a millisecond each time.
 */
static int open_proc(bool alone)
{
    CLEANUP(fd_close) int context = alone ? -1 : (int)syscall(SYS_fsopen, "proc", FSOPEN_CLOEXEC);
    int own = -1;
    if (context >= 0 && syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0)
        own = (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, 0);
    return own >= 0 ? own : open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static bool sysctl_set(int proc, const char *path, const char *value)
{
    CLEANUP(fd_close) int fd = openat(proc, path, O_WRONLY | O_CLOEXEC);
    return fd >= 0 && file_write_fd(fd, text_of(value));
}

/*
 * By default only a few refusals a second are answered by ICMP, and the rest seem to hang. Neither
 * this setting nor the next affects what can leave, so a read-only /proc/sys is not an error.
 */
static void sysctl_answer_every_refusal(bool alone)
{
    CLEANUP(fd_close) int proc = open_proc(alone);
    sysctl_set(proc, "sys/net/ipv4/icmp_ratemask", "0");
    sysctl_set(proc, "sys/net/ipv6/icmp/ratemask", "\n");
}

/* Pings never pass, but without this they would fail before they could be logged. */
static void sysctl_allow_ping(bool alone)
{
    static const char path[] = "sys/net/ipv4/ping_group_range";
    CLEANUP(fd_close) int proc = open_proc(alone);
    char own_group[32];
    (void)snprintf(own_group, sizeof own_group, "%u %u", getegid(), getegid());
    /* Both ends of the range must be mapped in the writer's user namespace. */
    if (!sysctl_set(proc, path, "0 2147483647"))
        sysctl_set(proc, path, own_group);
}

/* A socket in the sandbox's namespace. It keeps the namespace alive, so it is closed after each
 * call. */
struct sandbox_ns {
    bool allow_ping, alone;
    struct mnl_socket *route;
    uint64_t identity;
};

static void sandbox_ns_close(struct sandbox_ns *inside)
{
    netlink_close(&inside->route);
}

static bool sandbox_ns_open_socket(void *context, struct error *error)
{
    struct sandbox_ns *inside = context;
    if (inside->allow_ping)
        sysctl_allow_ping(inside->alone);
    inside->route = netlink_open(NETLINK_ROUTE, 0);
    return inside->route || error_system(error, "cannot open a netlink socket in the sandbox");
}

static bool sandbox_ns_open(struct sandbox_ns *inside, int sandbox, struct error *error)
{
    if (!ns_call(sandbox, sandbox_ns_open_socket, inside, error))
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

static bool sandbox_ns_check_identity(const struct sandbox_ns *inside, uint64_t identity,
                                      struct error *error)
{
    if (inside->identity == identity)
        return true;
    error_set(error, "the namespace is not the one that was attached");
    error->number = ESTALE;
    return false;
}

/* Root in a container may lack CAP_NET_RAW. Its refusals then name no program. */
static bool open_raw_sockets(struct gateway *gateway)
{
    const int type = SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC;
    return (gateway->raw4 = socket(AF_INET, type, IPPROTO_RAW)) >= 0 &&
           ((gateway->raw6 = socket(AF_INET6, type, IPPROTO_RAW)) >= 0 || errno == EAFNOSUPPORT);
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
        return diagnose_modules(error, NFT_MODULES);
    }
    gateway->ruleset.holds_syns =
        gateway->ruleset.holds_syns && open_raw_sockets(gateway) &&
        (gateway->logs[REFUSAL_QUEUE_HELD].socket = netlink_open(NETLINK_NETFILTER, 0));
    return tproxy_open(&gateway->listeners, error);
}

static bool make_namespace(struct gateway *gateway, const struct gateway_options *options,
                           struct error *error)
{
    if (!ruleset_make(&gateway->ruleset, &options->plan, options->policy))
        return error_memory(error);
    gateway->ruleset.holds_syns = options->holds_syns;
    if (!ns_call_new(false, open_sockets, gateway, error))
        return false;
    for (enum refusal_queue queue = 0; queue < REFUSAL_QUEUE_COUNT; queue++)
        if (gateway->logs[queue].socket && !nflog_subscribe(&gateway->logs[queue], queue, error))
            return false;
    return nft_install(gateway->nftables, &gateway->ruleset, error);
}

static bool connect_sandbox(struct gateway *gateway, int sandbox, const struct sandbox_ns *inside,
                            const struct gateway_options *options, struct error *error)
{
    struct veth *veth = &gateway->veth;
    bool adopting = options->adopt != 0;
    /* Connections that are still closing can keep a lost gateway, and its link, for minutes. */
    if (adopting && !rtnl_delete_link(inside->route, veth->sandbox.name))
        return error_system(error, "cannot remove the link to the sandbox's former gateway");
    if (!veth_create(veth, gateway->route, sandbox, error))
        return false;
    if ((!veth->tap[0] ||
         tap_connect(veth->tap, options->tap_user, sandbox, inside->route, error)) &&
        veth_configure(veth, (struct veth_sockets){gateway->route, inside->route}, error))
        return true;
    gateway_unplug(gateway, adopting ? -1 : sandbox);
    return false;
}

static bool build(struct gateway *gateway, int sandbox, const struct gateway_options *options,
                  struct error *error)
{
    CLEANUP(sandbox_ns_close)
    struct sandbox_ns inside = {.allow_ping = options->allow_ping, .alone = options->alone};
    bool adopting = options->adopt != 0;
    if (!veth_plan(&gateway->veth, &options->plan, options->tap, error) ||
        !sandbox_ns_open(&inside, sandbox, error) ||
        (adopting && !sandbox_ns_check_identity(&inside, options->adopt, error)) ||
        !veth_check_isolated(inside.route, &gateway->veth, adopting, error))
        return false;
    gateway->sandbox_identity = inside.identity;
    gateway->veth.adds_local_route = options->keeps_addresses;
    /* The rules come first, so that no packet ever arrives without them. */
    return make_namespace(gateway, options, error) &&
           connect_sandbox(gateway, sandbox, &inside, options, error);
}

struct gateway *gateway_open(int sandbox, const struct gateway_options *options,
                             struct error *error)
{
    struct gateway *gateway = calloc(1, sizeof *gateway);
    if (!gateway) {
        error_memory(error);
        return NULL;
    }
    gateway->listeners = (struct tproxy_sockets){-1, -1, -1};
    gateway->raw4 = gateway->raw6 = -1;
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
    fd_close(&gateway->raw4);
    fd_close(&gateway->raw6);
    for (enum refusal_queue queue = 0; queue < REFUSAL_QUEUE_COUNT; queue++)
        netlink_close(&gateway->logs[queue].socket);
    netlink_close(&gateway->nftables);
    netlink_close(&gateway->route);
    ruleset_free(&gateway->ruleset);
    free(gateway);
}

void gateway_unplug(struct gateway *gateway, int sandbox)
{
    CLEANUP(sandbox_ns_close) struct sandbox_ns inside = {0};
    struct error ignored;
    rtnl_delete_link(gateway->route, gateway->veth.gateway.name);
    if (gateway->veth.tap[0] && sandbox >= 0 && sandbox_ns_open(&inside, sandbox, &ignored) &&
        inside.identity == gateway->sandbox_identity)
        tap_remove(gateway->veth.tap, inside.route);
}

size_t gateway_sockets(const struct gateway *gateway,
                       struct gateway_socket sockets[GATEWAY_SOCKETS_MAX])
{
    sockets[0] = (struct gateway_socket){false, gateway->listeners.tcp};
    sockets[1] = (struct gateway_socket){true, gateway->listeners.dns4};
    sockets[2] = (struct gateway_socket){true, gateway->listeners.dns6};
    return gateway->listeners.dns6 < 0 ? 2 : 3;
}

bool gateway_set_policy(struct gateway *gateway, const struct policy *policy, struct error *error)
{
    CLEANUP(ruleset_free) struct nft_ruleset other;
    if (!ruleset_make(&other, &gateway->ruleset.plan, policy))
        return error_memory(error);
    other.holds_syns = gateway->ruleset.holds_syns;
    if (!nft_update(gateway->nftables, &gateway->ruleset, &other, error))
        return false;
    struct nft_ruleset replaced = gateway->ruleset;
    gateway->ruleset = other;
    other = replaced;
    return true;
}

int gateway_refusal_fd(const struct gateway *gateway, enum refusal_queue queue)
{
    return gateway->logs[queue].socket ? mnl_socket_get_fd(gateway->logs[queue].socket) : -1;
}

bool gateway_read_refusals(struct gateway *gateway, struct refusal_batch *batch)
{
    static const enum refusal_queue order[] = {REFUSAL_QUEUE_METADATA, REFUSAL_QUEUE_HELD,
                                               REFUSAL_QUEUE_REST};
    bool more = false;
    batch->count = batch->lost = 0;
    for (size_t i = 0; i < ARRAY_LENGTH(order); i++)
        if (gateway->logs[order[i]].socket)
            more |= nflog_read(&gateway->logs[order[i]], batch);
    return more;
}

void gateway_reset(const struct gateway *gateway, const struct refused_packet *syn)
{
    CLEANUP(buffer_free) struct buffer reset = BUFFER(TCP_RESET_SIZE_MAX);
    struct sockaddr_storage to;
    socklen_t size = endpoint_to_socket(&(struct endpoint){.address = syn->from.address}, &to);
    tcp_reset_write(syn, &reset);
    if (!reset.failed)
        (void)sendto(to.ss_family == AF_INET ? gateway->raw4 : gateway->raw6,
                     buffer_text(&reset).data, buffer_length(&reset), 0, (struct sockaddr *)&to,
                     size);
}

bool gateway_sandbox_gone(const struct gateway *gateway)
{
    struct ifreq link = {.ifr_ifindex = VETH_GATEWAY_INDEX};
    return ioctl(mnl_socket_get_fd(gateway->route), SIOCGIFNAME, &link) < 0 && errno == ENODEV;
}

uint64_t gateway_sandbox_identity(const struct gateway *gateway)
{
    return gateway->sandbox_identity;
}

bool gateway_verify(struct gateway *gateway, int sandbox, struct buffer *findings,
                    struct error *error)
{
    CLEANUP(sandbox_ns_close) struct sandbox_ns inside = {0};
    if (!sandbox_ns_open(&inside, sandbox, error) ||
        !sandbox_ns_check_identity(&inside, gateway->sandbox_identity, error))
        return false;
    return verify_gateway(&gateway->veth, (struct veth_sockets){gateway->route, inside.route},
                          &gateway->ruleset, gateway->nftables, findings, error);
}

bool gateway_probe(struct error *error)
{
    CLEANUP(policy_cleanup) struct policy *policy = policy_parse(TEXT(""), error);
    if (!policy)
        return false;
    struct gateway_options options = {.policy = policy, .holds_syns = true};
    INVARIANT(subnet_parse(TEXT(ADDRESS_PLAN_DEFAULT), &options.plan));
    CLEANUP(fd_close) int sandbox = namespace_make(error);
    struct gateway *gateway = sandbox < 0 ? NULL : gateway_open(sandbox, &options, error);
    bool works = gateway != NULL;
    gateway_close(gateway);
    return works;
}
