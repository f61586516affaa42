/*
 * Gateways in the real kernel, as root if possible and then without privilege. Packets pass only
 * between a new namespace and its gateway, neither of which has another link.
 */
#include "netns-setup/gateway/gateway.h"
#include "netns-setup/gateway/host_addresses.h"
#include "netns-setup/gateway/interval.h"
#include "netns-setup/gateway/namespace.h"
#include "netns-setup/gateway/netns_persist.h"
#include "netns-setup/gateway/ns_call.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/if_tun.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cmocka.h>

#define NOBODY 65534
#define PATIENCE_MS 10000
#define PUBLIC "192.175.48.9"
#define PUBLIC6 "[2620:4f:8000::9]"

static struct error error;
static struct gateway_options options;
static struct gateway *gateway;
static int sandbox;

#define must(condition) _assert_true((condition) != 0, error.message, __FILE__, __LINE__)

static void choose_policy(const char *yaml)
{
    policy_release(options.policy);
    must(options.policy = policy_parse(text_of(yaml), &error));
}

static int make_sandbox(UNUSED void **state)
{
    options = (struct gateway_options){0};
    choose_policy("allow: [a.test, 'a.test:22']");
    must(subnet_parse(TEXT(ADDRESS_PLAN_DEFAULT), &options.plan));
    must((sandbox = namespace_make(&error)) >= 0);
    return 0;
}

static void attach(void)
{
    must(gateway = gateway_open(sandbox, &options, &error));
}

static void detach(void)
{
    gateway_close(gateway);
    gateway = NULL;
}

static int remove_sandbox(UNUSED void **state)
{
    detach();
    fd_close(&sandbox);
    policy_release(options.policy);
    return 0;
}

static void attach_fails(const char *words)
{
    assert_null(gateway_open(sandbox, &options, &error));
    must(strstr(error.message, words));
}

static int served(size_t which)
{
    struct gateway_socket sockets[GATEWAY_SOCKETS_MAX];
    assert_true(which < gateway_sockets(gateway, sockets));
    return sockets[which].fd;
}

static bool becomes(int fd, short events)
{
    return poll(&(struct pollfd){fd, events, 0}, 1, PATIENCE_MS) == 1;
}

static bool run_with_capability(void *command, struct error *failure)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[2];
    if (syscall(SYS_capget, &header, sets) < 0)
        return error_system(failure, "capget");
    /* `ip` drops its capabilities unless it is root or has inherited CAP_NET_ADMIN. */
    sets[0].inheritable = 1U << CAP_NET_ADMIN;
    if (syscall(SYS_capset, &header, sets) < 0 ||
        prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, CAP_NET_ADMIN, 0, 0) < 0)
        return error_system(failure, "capset");
    /* NOLINTNEXTLINE(cert-env33-c): the tests' own commands */
    return system(command) == 0 || error_set(failure, "`%s` failed", (char *)command);
}

static void in_sandbox(const char *command)
{
    must(ns_call(sandbox, run_with_capability, (void *)command, &error));
}

static void in_gateway(const char *command)
{
    CLEANUP(fd_close) int namespace = ioctl(served(0), SIOCGSKNS);
    must(ns_call(namespace, run_with_capability, (void *)command, &error));
}

struct call {
    struct endpoint to;
    int type;
    int fd;
};

static bool start_call(void *context, struct error *failure)
{
    struct call *call = context;
    struct sockaddr_storage storage;
    socklen_t length = endpoint_to_socket(&call->to, &storage);
    call->fd = socket(storage.ss_family, call->type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    return connect(call->fd, (struct sockaddr *)&storage, length) == 0 || errno == EINPROGRESS ||
           error_system(failure, "connect");
}

static struct call call_from_sandbox(const char *to, int type)
{
    struct call call = {.type = type};
    assert_true(endpoint_parse(text_of(to), 0, &call.to));
    must(ns_call(sandbox, start_call, &call, &error));
    return call;
}

static int outcome(int fd, short events)
{
    int number;
    assert_true(becomes(fd, events));
    assert_return_code(getsockopt(fd, SOL_SOCKET, SO_ERROR, &number, &(socklen_t){4}), errno);
    return number;
}

static void assert_nothing_logged(void)
{
    struct refusal_batch batch;
    assert_false(gateway_read_refusals(gateway, &batch));
    assert_int_equal(batch.count + batch.lost, 0);
}

static void assert_reaches(int listener, const char *to)
{
    struct call call = call_from_sandbox(to, SOCK_STREAM);
    assert_int_equal(outcome(call.fd, POLLOUT), 0);
    assert_true(becomes(listener, POLLIN));
    CLEANUP(fd_close) int accepted = accept(listener, NULL, NULL);
    struct sockaddr_storage storage;
    struct endpoint dialled;
    assert_return_code(getsockname(accepted, (void *)&storage, &(socklen_t){sizeof storage}), 0);
    assert_true(endpoint_from_socket(&storage, &dialled));
    assert_string_equal(endpoint_format(&dialled).text, to);
    /* A reset leaves nothing behind that could keep either namespace alive. */
    setsockopt(call.fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    fd_close(&call.fd);
}

static void assert_proxied(const char *to)
{
    assert_reaches(served(0), to);
    assert_nothing_logged();
}

static void assert_refused(const char *to, int type, enum refusal_set set)
{
    struct call call = call_from_sandbox(to, type);
    if (type == SOCK_DGRAM)
        assert_int_equal(send(call.fd, "x", 1, 0), 1);
    assert_int_equal(outcome(call.fd, type == SOCK_DGRAM ? POLLIN : POLLOUT), ECONNREFUSED);
    fd_close(&call.fd);

    struct refusal_batch batch;
    assert_false(gateway_read_refusals(gateway, &batch));
    assert_int_equal(batch.count, 1);
    assert_string_equal(endpoint_format(&batch.items[0].to).text, to);
    assert_string_equal(refusal_protocol_name(batch.items).text,
                        type == SOCK_DGRAM ? "udp" : "tcp");
    assert_int_equal(batch.items[0].set, set);
}

/* NULL for no findings at all. */
static void assert_finding(const char *words)
{
    CLEANUP(buffer_free) struct buffer findings = BUFFER(65536);
    must(gateway_verify(gateway, sandbox, &findings, &error));
    const char *text = buffer_string(&findings);
    if (words ? !strstr(text, words) : text[0] != '\0')
        fail_msg("expected \"%s\" in:\n%s", words ? words : "", text);
}

static void set_policy(const char *yaml)
{
    choose_policy(yaml);
    must(gateway_set_policy(gateway, options.policy, &error));
    assert_finding(NULL);
}

static void names_and_the_proxys_ports_reach_the_proxy(UNUSED void **state)
{
    attach();
    assert_proxied("198.19.0.1:443");
    assert_proxied("198.19.255.255:22");
    assert_proxied("198.18.0.1:3128");
    assert_proxied(PUBLIC ":53");
    assert_proxied(PUBLIC6 ":53");
    const char *servers[] = {"10.77.0.9:53", PUBLIC6 ":53"};
    for (size_t i = 0; i < ARRAY_LENGTH(servers); i++) {
        CLEANUP(fd_close) int fd = call_from_sandbox(servers[i], SOCK_DGRAM).fd;
        assert_int_equal(send(fd, "x", 1, 0), 1);
        assert_true(becomes(served(1 + i), POLLIN));
    }
}

static void the_rest_is_refused_and_logged_every_time(UNUSED void **state)
{
    attach();
    for (int i = 0; i < 60; i++) {
        int type = i % 4 ? SOCK_DGRAM : SOCK_STREAM;
        assert_refused(PUBLIC ":443", type, REFUSAL_OTHER);
        assert_refused(PUBLIC6 ":443", type, REFUSAL_OTHER);
        assert_refused("10.77.0.9:80", type, REFUSAL_INTERNAL);
        assert_refused("[fd77::9]:80", type, REFUSAL_INTERNAL);
        assert_refused("169.254.77.7:80", type, REFUSAL_METADATA);
    }
    assert_refused("198.19.0.1:443", SOCK_DGRAM, REFUSAL_OTHER);
    assert_refused("198.18.0.1:22", SOCK_STREAM, REFUSAL_INTERNAL);
    assert_refused(PUBLIC ":3128", SOCK_STREAM, REFUSAL_OTHER);
}

static void the_policy_opens_named_ranges_but_never_metadata(UNUSED void **state)
{
    attach();
    set_policy("allow: 10.77.0.8/31");
    assert_proxied("10.77.0.9:80");
    assert_refused("10.77.0.10:80", SOCK_STREAM, REFUSAL_INTERNAL);
    assert_refused("10.77.0.9:80", SOCK_DGRAM, REFUSAL_INTERNAL);
    set_policy("allow: '[::]/0'");
    assert_proxied(PUBLIC6 ":443");
    assert_refused("10.77.0.9:80", SOCK_STREAM, REFUSAL_INTERNAL);
    set_policy("{allow: 0.0.0.0/0, mode: audit}");
    assert_refused("169.254.77.7:80", SOCK_STREAM, REFUSAL_METADATA);
    set_policy("mode: audit");
    assert_proxied(PUBLIC ":443");
    assert_refused("10.77.0.9:80", SOCK_STREAM, REFUSAL_INTERNAL);
    set_policy("");
    assert_refused(PUBLIC ":443", SOCK_STREAM, REFUSAL_OTHER);
}

static void only_the_ports_that_rules_name_reach_the_proxy(UNUSED void **state)
{
    attach();
    assert_refused("198.19.0.1:23", SOCK_STREAM, REFUSAL_PORT);
    set_policy("allow: ['10.77.0.9:23', '[fd77::9]:65535']");
    assert_proxied("198.19.0.1:23");
    assert_proxied("198.19.0.1:80");
    assert_proxied("[fd77::9]:65535");
    assert_refused("198.19.0.1:443", SOCK_STREAM, REFUSAL_PORT);
    assert_refused("10.77.0.9:22", SOCK_STREAM, REFUSAL_PORT);
    assert_refused("[fd77::9]:65534", SOCK_STREAM, REFUSAL_PORT);
    set_policy("mode: audit");
    assert_proxied("198.19.0.1:22");
    set_policy("");
    assert_refused("198.19.0.1:22", SOCK_STREAM, REFUSAL_PORT);
}

static void more_ranges_than_a_set_holds_all_reach_the_proxy(UNUSED void **state)
{
    CLEANUP(buffer_free) struct buffer yaml = BUFFER(POLICY_TEXT_MAX);
    buffer_add(&yaml, TEXT("allow:\n"));
    for (unsigned i = 0; i < 4 * INTERVALS_MAX; i += 2)
        buffer_format(&yaml, "- '[fd77::%x]:%u'\n- 10.77.%u.%u\n", i, 1000 + i, i >> 8, i & 255);
    choose_policy(buffer_string(&yaml));
    attach();
    assert_finding(NULL);
    assert_proxied("[fd77::f9e]:4998");
    assert_refused("[fd77::f9e]:4999", SOCK_STREAM, REFUSAL_PORT);
    assert_refused("[fd77::1]:80", SOCK_STREAM, REFUSAL_INTERNAL);
    assert_refused("[fd77::f9f]:80", SOCK_STREAM, REFUSAL_INTERNAL);
}

static void every_refusal_of_a_flood_is_described_or_counted(UNUSED void **state)
{
    enum {
        SENT = 20000
    };
    attach();
    CLEANUP(fd_close) int fd = call_from_sandbox(PUBLIC ":9", SOCK_DGRAM).fd;
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < SENT; i++) {
            assert_int_equal(send(fd, "x", 1, 0), 1);
            assert_int_equal(outcome(fd, POLLIN), ECONNREFUSED);
        }
        uint64_t described = 0;
        uint64_t lost = 0;
        for (bool more = true; more;) {
            struct refusal_batch batch;
            more = gateway_read_refusals(gateway, &batch);
            assert_in_range(batch.count, 0, 1);
            described += batch.count ? batch.items[0].count : 0;
            lost += batch.lost;
        }
        assert_true(described > 0 && lost > 0);
        assert_int_equal(described + lost, SENT);
    }
}

static void housekeeping_works_and_is_not_logged(UNUSED void **state)
{
    attach();
    /* Going down forgets neighbours, addresses and routes; coming up reports multicast groups. */
    in_sandbox("ip link set eth0 down && ip link set eth0 addrgenmode eui64 up && "
               "ip address add fd70:6f73:7465::2/126 dev eth0 nodad && "
               "ip route add default via fd70:6f73:7465::1 && "
               "ip route add default via 198.18.0.1 && "
               "ip address add 224.0.0.251/32 dev eth0 autojoin");
    assert_proxied(PUBLIC6 ":53");
    assert_proxied(PUBLIC ":53");
    usleep(50000);
    assert_nothing_logged();
}

static void other_addresses_do_not_become_neighbours(UNUSED void **state)
{
    attach();
    in_sandbox("ip neighbour flush dev eth0 nud permanent && "
               "ip address add 10.77.0.9 dev eth0 && ip address add fd77::9 dev eth0 nodad && "
               "ip route change default via 198.18.0.1 src 10.77.0.9 && "
               "ip route change default via fd70:6f73:7465::1 src fd77::9");
    CLEANUP(fd_close) int four UNUSED = call_from_sandbox(PUBLIC ":53", SOCK_STREAM).fd;
    CLEANUP(fd_close) int six UNUSED = call_from_sandbox(PUBLIC6 ":53", SOCK_STREAM).fd;
    in_gateway("test $(ip neighbour | grep -c -v PERMANENT) = 0");
}

static void a_sandbox_may_have_ipv6_disabled(UNUSED void **state)
{
    in_sandbox("echo 1 > /proc/sys/net/ipv6/conf/all/disable_ipv6");
    attach();
    assert_finding(NULL);
    assert_proxied("198.19.0.1:443");
    int listeners[2];
    must(namespace_listen(sandbox, 8080, listeners, &error));
    assert_int_equal(listeners[1], -1);
    fd_close(&listeners[0]);
}

static void verify_names_each_change(UNUSED void **state)
{
    static const char *const changes[][2] = {
        {"nft insert rule inet postern prerouting accept", "unexpected rule 1 of prerouting"},
        {"nft flush chain inet postern metadata", "missing rule 1 of metadata"},
        {"nft 'chain inet postern prerouting { policy accept; }'", "policy accept"},
        {"nft flush set inet postern metadata4", "missing in set metadata4"},
        {"nft add element inet postern named4 { 10.77.0.9 }", "named4: start at 10.77.0.9"},
        {"nft add element inet postern ports { 25 }", "ports: start at 25"},
        {"nft 'table inet postern { flags dormant; }'", "unexpected table postern"},
        {"nft flush ruleset", "missing table postern"},
        {"ip route del local default table main", "gateway: missing IPv4 local route to default"},
    };
    attach();
    assert_finding(NULL);
    for (size_t i = 0; i < ARRAY_LENGTH(changes); i++) {
        in_gateway(changes[i][0]);
        assert_finding(changes[i][1]);
    }
    in_sandbox("ip route add 10.77.0.0/24 dev lo && ip link set eth0 down");
    assert_finding("sandbox: unexpected IPv4 route to 10.77.0.0/24");
    assert_finding("sandbox: unexpected link eth0 (gateway link, down)");
}

static void a_namespace_with_another_way_out_is_refused(UNUSED void **state)
{
    attach();
    attach_fails("already attached");
    in_sandbox("ip link set eth0 down && ip link set eth0 name uplink");
    attach_fails("another way out: the link uplink");
    gateway_unplug(gateway, -1);
    detach();
    in_sandbox("ip link add inner type bridge");
    attach();
    assert_finding(NULL);
}

static void only_another_network_namespace_can_be_opened(UNUSED void **state)
{
    static const char *const paths[][2] = {
        {"/proc/self/ns/net", "Postern's own"},
        {"/proc/self/ns/uts", "not a network namespace"},
        {"/dev/null", "not a namespace"},
        {"/nonexistent", "No such file"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(paths); i++) {
        assert_int_equal(namespace_open(paths[i][0], &error), -1);
        must(strstr(error.message, paths[i][1]));
    }
}

static void a_lost_gateway_is_rebuilt_for_the_same_namespace_only(UNUSED void **state)
{
    attach();
    options.adopt = gateway_sandbox_identity(gateway) + 1;
    CLEANUP(fd_close) int lingering UNUSED = dup(served(0));
    detach();
    attach_fails("not the one that was attached");
    assert_int_equal(error.number, ESTALE);
    options.adopt--;
    attach();
    assert_finding(NULL);
    assert_proxied("198.19.0.1:443");
}

static void await_gone(void)
{
    for (int waited_ms = 0; !gateway_sandbox_gone(gateway); waited_ms++) {
        assert_true(waited_ms < PATIENCE_MS);
        usleep(1000);
    }
}

static void a_pin_keeps_a_namespace_and_a_gateway_does_not(UNUSED void **state)
{
    char folder[] = "/tmp/postern-pin-XXXXXX";
    char path[64];
    assert_non_null(mkdtemp(folder));
    snprintf(path, sizeof path, "%s/" NETNS_FILE, folder);
    attach();
    must(netns_persist(sandbox, folder, &error));
    fd_close(&sandbox);
    must((sandbox = namespace_open(path, &error)) >= 0);
    assert_finding(NULL);
    fd_close(&sandbox);
    assert_false(gateway_sandbox_gone(gateway));
    netns_unpersist(folder);
    assert_return_code(rmdir(folder), errno);
    await_gone();
}

static void listeners_inside_are_on_its_loopback(UNUSED void **state)
{
    int listeners[2];
    int again[2];
    attach();
    must(namespace_listen(sandbox, 80, listeners, &error));
    assert_reaches(listeners[0], "127.0.0.1:80");
    assert_reaches(listeners[1], "[::1]:80");
    assert_false(namespace_listen(sandbox, 80, again, &error));
    assert_int_equal(error.number, EADDRINUSE);
    fd_close(&listeners[0]);
    fd_close(&listeners[1]);
}

static bool open_tap(void *fd, struct error *failure)
{
    struct ifreq device = {.ifr_name = "tap0", .ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR};
    *(int *)fd = open("/dev/net/tun", O_RDWR | O_CLOEXEC);
    return ioctl(*(int *)fd, TUNSETIFF, &device) == 0 || error_system(failure, "TUNSETIFF");
}

/* Plays a guest that asks who has the gateway's address. A bridge's port opens a moment late. */
static void assert_tap_leads_to_gateway(void)
{
    static const char ask[] = "\0\0\0\0\0\0\0\0\0\0" /* virtio's header */
                              "\xff\xff\xff\xff\xff\xff\2\0\0\0\0\7\x08\x06\0\1\x08\0\6\4\0\1"
                              "\2\0\0\0\0\7\xc6\x12\0\2\0\0\0\0\0\0\xc6\x12\0\1";
    CLEANUP(fd_close) int fd = -1;
    must(ns_call(sandbox, open_tap, &fd, &error));
    for (int waited_ms = 0; waited_ms < PATIENCE_MS; waited_ms += 10) {
        char frame[2048];
        assert_int_equal(write(fd, ask, sizeof ask), sizeof ask);
        if (poll(&(struct pollfd){fd, POLLIN, 0}, 1, 10) == 1 &&
            memmem(frame, (size_t)read(fd, frame, sizeof frame), "\0\2\2post\1\xc6\x12\0\1", 12))
            return;
    }
    fail_msg("the gateway did not answer on the tap device");
}

static void a_tap_device_is_made_kept_and_removed(UNUSED void **state)
{
    static const char *const bad_names[] = {"", "tap%d", "a/b", "sixteen-letters-", "eth0"};
    for (size_t i = 0; i < ARRAY_LENGTH(bad_names); i++) {
        options.tap = bad_names[i];
        attach_fails("name");
    }
    options.tap = "tap0";
    attach();
    assert_finding(NULL);
    options.adopt = gateway_sandbox_identity(gateway);
    detach();
    attach();
    assert_finding(NULL);
    assert_tap_leads_to_gateway();
    gateway_unplug(gateway, sandbox);
    in_sandbox("test $(ip -o link | grep -c -e tap0 -e eth0 -e postern0) = 0");
}

static bool follow_addresses(UNUSED void *context, struct error *failure)
{
    CLEANUP(fd_close) int watch = host_addresses_watch(failure);
    CLEANUP(pointer_free) struct address *list = NULL;
    size_t count;
    if (watch < 0 || !host_addresses_read(watch, &list, &count, failure) || count != 0 ||
        !run_with_capability("ip address add 10.77.0.1 peer 10.77.0.2 dev lo && "
                             "ip address add 10.77.0.1/24 dev lo",
                             failure) ||
        !becomes(watch, POLLIN) || !host_addresses_read(watch, &list, &count, failure))
        return false;
    return count == 1 && strcmp(address_format(list).text, "10.77.0.1") == 0;
}

static void the_hosts_addresses_are_followed(UNUSED void **state)
{
    must(ns_call(sandbox, follow_addresses, NULL, &error));
}

static int run_all(const char *as)
{
#define TEST(function) cmocka_unit_test_setup_teardown(function, make_sandbox, remove_sandbox)
    const struct CMUnitTest tests[] = {
        TEST(names_and_the_proxys_ports_reach_the_proxy),
        TEST(the_rest_is_refused_and_logged_every_time),
        TEST(the_policy_opens_named_ranges_but_never_metadata),
        TEST(only_the_ports_that_rules_name_reach_the_proxy),
        TEST(more_ranges_than_a_set_holds_all_reach_the_proxy),
        TEST(every_refusal_of_a_flood_is_described_or_counted),
        TEST(housekeeping_works_and_is_not_logged),
        TEST(other_addresses_do_not_become_neighbours),
        TEST(a_sandbox_may_have_ipv6_disabled),
        TEST(verify_names_each_change),
        TEST(a_namespace_with_another_way_out_is_refused),
        TEST(only_another_network_namespace_can_be_opened),
        TEST(a_lost_gateway_is_rebuilt_for_the_same_namespace_only),
        TEST(a_pin_keeps_a_namespace_and_a_gateway_does_not),
        TEST(listeners_inside_are_on_its_loopback),
        TEST(a_tap_device_is_made_kept_and_removed),
        TEST(the_hosts_addresses_are_followed),
    };
    return cmocka_run_group_tests_name(as, tests, NULL, NULL);
}

/* Open to every user, as udev makes it, but only in this process's mount namespace. */
static void make_own_tun_device(void)
{
    struct stat device;
    INVARIANT(stat("/dev/net/tun", &device) == 0);
    INVARIANT(mount("tmpfs", "/dev/net", "tmpfs", 0, "mode=755") == 0);
    INVARIANT(mknod("/dev/net/tun", S_IFCHR, device.st_rdev) == 0);
    INVARIANT(chmod("/dev/net/tun", 0666) == 0);
}

int main(void)
{
    int failed = 0;
    INVARIANT(setenv("PATH", "/usr/sbin:/usr/bin:/sbin:/bin", 1) == 0);
    if (geteuid() == 0) {
        INVARIANT(unshare(CLONE_NEWNET | CLONE_NEWNS) == 0);
        INVARIANT(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0);
        make_own_tun_device();
        failed = run_all("as root");
        INVARIANT(setgroups(0, NULL) == 0 && setgid(NOBODY) == 0 && setuid(NOBODY) == 0);
        INVARIANT(prctl(PR_SET_DUMPABLE, 1) == 0); /* LeakSanitizer traces this process */
    }
    return failed + run_all("without privilege");
}
