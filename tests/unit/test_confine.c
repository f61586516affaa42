/* Each case confines a child as a monitor or a proxy is confined, and has it try one thing. */
#include "ipc/child.h"
#include "monitor/confinement.h"
#include "netns-setup/caps.h"
#include "netns-setup/confine.h"
#include "netns-setup/confine_landlock.h"
#include "proxy/confinement.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#define KILLED (-SIGSYS)
#define SET_UP_FAILED 200
#define SOCKET_FD PROXY_MONITOR_CHANNEL_FD
#define DNS_FD 6

typedef bool confine_fn(struct error *error);
typedef long attempt_fn(void);

static char path[] = "/tmp/postern-confine-XXXXXX";
static int channel[2], log_fd, other_fd;

/* 0 if `attempt` returned 0 or more, else its errno; or minus the signal that ended it. */
static int outcome(confine_fn *confine, attempt_fn *attempt)
{
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        struct error error;
        if (!confine(&error))
            syscall(SYS_exit_group, SET_UP_FAILED);
        syscall(SYS_exit_group, attempt() < 0 ? errno : 0);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    return WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status);
}

#define ATTEMPT(name, expression) \
    static long name(void) \
    { \
        return (long)(expression); \
    }

ATTEMPT(tcp_socket, socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0))
ATTEMPT(udp_socket, socket(AF_INET, SOCK_DGRAM, 0))
ATTEMPT(unix_socket, socket(AF_UNIX, SOCK_STREAM, 0))
ATTEMPT(netlink_socket, socket(AF_NETLINK, SOCK_RAW, 0))
ATTEMPT(raw_socket, socket(AF_INET, SOCK_RAW, IPPROTO_ICMP))
ATTEMPT(sctp_socket, socket(AF_INET, SOCK_STREAM, IPPROTO_SCTP))
ATTEMPT(listen_on, listen(log_fd, 1))
ATTEMPT(execute, execl("/bin/true", "true", NULL))
ATTEMPT(start_process, syscall(SYS_clone, SIGCHLD, NULL, NULL, NULL, NULL))
ATTEMPT(send_signal, kill(getpid(), 0))
ATTEMPT(enter_namespace, setns(log_fd, CLONE_NEWNET))
ATTEMPT(make_namespace, unshare(CLONE_NEWUSER))
ATTEMPT(make_code, mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))
ATTEMPT(type_in, ioctl(log_fd, TIOCSTI, "x"))
ATTEMPT(truncate_log, ftruncate(log_fd, 0))
ATTEMPT(punch_log, fallocate(log_fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, 1))
ATTEMPT(remove_log, unlink(path))
ATTEMPT(stop_appending, fcntl(log_fd, F_SETFL, 0))
ATTEMPT(stop_appending_to_copy, fcntl(fcntl(log_fd, F_DUPFD_CLOEXEC, 0), F_SETFL, O_NONBLOCK))
ATTEMPT(overwrite_log, pwrite(log_fd, "later\n", 6, 0))
ATTEMPT(read_file, open(path, O_RDONLY))
ATTEMPT(use_inherited, write(other_fd, "x", 1))
ATTEMPT(connect_socket, connect(SOCKET_FD, NULL, 0))
ATTEMPT(bind_socket, bind(SOCKET_FD, NULL, 0))
ATTEMPT(make_socket_pair, socketpair(AF_UNIX, SOCK_STREAM, 0, (int[2]){0}))
ATTEMPT(send_plainly, send(SOCKET_FD, "x", 1, 0))
ATTEMPT(send_fast_open, send(SOCKET_FD, "x", 1, MSG_FASTOPEN))
ATTEMPT(send_dns_answer, sendmsg(DNS_FD, &(struct msghdr){0}, 0))
ATTEMPT(send_message_fast_open, sendmsg(DNS_FD, &(struct msghdr){0}, MSG_FASTOPEN))
ATTEMPT(message_to_supervisor, sendmsg(SUPERVISOR_CHANNEL_FD, &(struct msghdr){0}, 0))
ATTEMPT(message_to_monitor, sendmsg(SOCKET_FD, &(struct msghdr){0}, 0))
ATTEMPT(copy_descriptor, dup(SOCKET_FD))
ATTEMPT(copy_descriptor_by_fcntl, fcntl(SOCKET_FD, F_DUPFD_CLOEXEC, 0))
ATTEMPT(keep_alive, setsockopt(SOCKET_FD, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int)))
ATTEMPT(set_source_route, setsockopt(SOCKET_FD, IPPROTO_IP, IP_OPTIONS, "", 0))
ATTEMPT(set_routing_header, setsockopt(SOCKET_FD, IPPROTO_IPV6, IPV6_RTHDR, "", 0))
ATTEMPT(bind_to_device, setsockopt(SOCKET_FD, SOL_SOCKET, SO_BINDTODEVICE, "lo", 2))
ATTEMPT(make_pipe, pipe2((int[2]){0}, O_CLOEXEC))
ATTEMPT(make_ring, syscall(SYS_io_uring_setup, 0, NULL))
ATTEMPT(share_memory, mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0))
ATTEMPT(watch_in_one_loop,
        epoll_ctl(epoll_create1(0), EPOLL_CTL_ADD, SOCKET_FD, &(struct epoll_event){0}))
ATTEMPT(watch_in_two_loops, watch_in_one_loop() + watch_in_one_loop())
ATTEMPT(write_to_log, write(log_fd, "x", 1))

static bool as_monitor(struct error *error)
{
    return confine_monitor(&log_fd, 1, error);
}

/* Its channels are the two ends of one socket pair. */
static bool as_proxy(struct error *error)
{
    return dup2(channel[0], SUPERVISOR_CHANNEL_FD) >= 0 &&
           dup2(channel[1], PROXY_MONITOR_CHANNEL_FD) >= 0 && confine_proxy(error);
}

static void expect_killed(confine_fn *confine, attempt_fn *const *attempts, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (outcome(confine, attempts[i]) != KILLED)
            fail_msg("attempt %zu was not killed", i);
}

static void what_a_monitor_needs_works(UNUSED void **state)
{
    assert_int_equal(outcome(as_monitor, tcp_socket), 0);
    assert_int_equal(outcome(as_monitor, udp_socket), 0);
}

static void what_a_proxy_needs_works(UNUSED void **state)
{
    assert_int_equal(outcome(as_proxy, send_plainly), 0);
    assert_int_equal(outcome(as_proxy, keep_alive), 0);
    assert_int_equal(outcome(as_proxy, make_pipe), 0);
    assert_int_equal(outcome(as_proxy, send_dns_answer), EBADF);
}

static void any_other_call_kills_both(UNUSED void **state)
{
    attempt_fn *const attempts[] = {
        unix_socket,
        netlink_socket,
        raw_socket,
        sctp_socket,
        listen_on,
        execute,
        start_process,
        send_signal,
        enter_namespace,
        make_namespace,
        make_code,
        type_in,
        truncate_log,
        punch_log,
        remove_log,
        make_socket_pair,
        make_ring,
        stop_appending,
        stop_appending_to_copy,
    };
    expect_killed(as_monitor, attempts, ARRAY_LENGTH(attempts));
    expect_killed(as_proxy, attempts, ARRAY_LENGTH(attempts));
}

static void a_proxy_cannot_make_or_aim_a_socket(UNUSED void **state)
{
    attempt_fn *const attempts[] = {
        tcp_socket,       udp_socket,         connect_socket,
        bind_socket,      send_fast_open,     send_message_fast_open,
        set_source_route, set_routing_header, bind_to_device,
    };
    expect_killed(as_proxy, attempts, ARRAY_LENGTH(attempts));
}

static void a_proxy_cannot_pass_a_descriptor(UNUSED void **state)
{
    attempt_fn *const attempts[] = {message_to_supervisor, message_to_monitor, copy_descriptor,
                                    copy_descriptor_by_fcntl};
    expect_killed(as_proxy, attempts, ARRAY_LENGTH(attempts));
}

/* RLIMIT_DATA counts neither shared memory nor the kernel's for watches. */
static void a_proxy_cannot_map_around_its_memory_limit(UNUSED void **state)
{
    assert_int_equal(outcome(as_proxy, share_memory), CONFINE_INSTRUMENTED ? 0 : KILLED);
    assert_int_equal(outcome(as_proxy, watch_in_one_loop), 0);
    assert_int_equal(outcome(as_proxy, watch_in_two_loops), KILLED);
}

static void the_log_can_only_grow(UNUSED void **state)
{
    char content[32] = "";
    assert_int_equal(write(log_fd, "first\n", 6), 6);
    assert_int_equal(outcome(as_monitor, overwrite_log), 0);
    assert_int_equal(outcome(as_proxy, write_to_log), EBADF);
    assert_int_equal(pread(other_fd, content, sizeof content - 1, 0), 12);
    assert_string_equal(content, "first\nlater\n");
}

static void inherited_descriptors_are_closed(UNUSED void **state)
{
    assert_int_equal(outcome(as_monitor, use_inherited), EBADF);
    assert_int_equal(outcome(as_proxy, use_inherited), EBADF);
}

static void files_cannot_be_opened(UNUSED void **state)
{
    assert_int_equal(outcome(as_monitor, read_file), CONFINE_INSTRUMENTED ? 0 : EACCES);
    assert_int_equal(outcome(as_proxy, read_file), CONFINE_INSTRUMENTED ? 0 : EACCES);
}

static bool landlock_alone(struct error *error)
{
    return privilege_bound(0, error) && landlock_confine(landlock_all_rights(), NULL, 0, error);
}

static bool landlock_with_grant(struct error *error)
{
    const struct landlock_grant grant = {"/tmp", LANDLOCK_RIGHT_READ};
    return privilege_bound(0, error) && landlock_confine(landlock_all_rights(), &grant, 1, error);
}

static void landlock_holds_without_seccomp(UNUSED void **state)
{
    if (landlock_abi() == 0) {
        print_error("NOT RUN: this kernel has no Landlock\n");
        skip();
    }
    assert_int_equal(outcome(landlock_alone, read_file), EACCES);
    assert_int_equal(outcome(landlock_alone, remove_log), EACCES);
    assert_int_equal(outcome(landlock_with_grant, read_file), 0);
    assert_int_equal(outcome(landlock_with_grant, remove_log), EACCES);
}

int main(void)
{
    /* First, so that the files are not given the numbers of a proxy's channels. */
    if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, channel) != 0)
        return EXIT_FAILURE;
    other_fd = mkstemp(path);
    log_fd = open(path, O_WRONLY | O_APPEND);
    if (other_fd < 0 || log_fd < 0 || fchmod(log_fd, 0644) != 0)
        return EXIT_FAILURE;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_a_proxy_needs_works),
        cmocka_unit_test(what_a_monitor_needs_works),
        cmocka_unit_test(any_other_call_kills_both),
        cmocka_unit_test(a_proxy_cannot_make_or_aim_a_socket),
        cmocka_unit_test(a_proxy_cannot_pass_a_descriptor),
        cmocka_unit_test(a_proxy_cannot_map_around_its_memory_limit),
        cmocka_unit_test(the_log_can_only_grow),
        cmocka_unit_test(inherited_descriptors_are_closed),
        cmocka_unit_test(files_cannot_be_opened),
        cmocka_unit_test(landlock_holds_without_seccomp),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    unlink(path);
    return failures;
}
