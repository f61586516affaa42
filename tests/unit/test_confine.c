/* Each case confines a child as a worker is confined, and has it try one thing. */
#include "netns-setup/caps.h"
#include "netns-setup/confine.h"
#include "netns-setup/confine_landlock.h"
#include "netns-setup/worker_seccomp.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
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

static char path[] = "/tmp/postern-confine-XXXXXX";
static int log_fd, other_fd;

/* 0 if `attempt` returned 0 or more, else its errno; or minus the signal that ended it. */
static int outcome(bool (*confine)(int, struct error *), long (*attempt)(void))
{
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        struct error error;
        if (!confine(log_fd, &error))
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

static void what_a_proxy_needs_works(UNUSED void **state)
{
    assert_int_equal(outcome(confine_worker, tcp_socket), 0);
    assert_int_equal(outcome(confine_worker, udp_socket), 0);
}

static void any_other_call_kills(UNUSED void **state)
{
    long (*const attempts[])(void) = {
        unix_socket, netlink_socket, raw_socket,   sctp_socket,     listen_on,
        execute,     start_process,  send_signal,  enter_namespace, make_namespace,
        make_code,   type_in,        truncate_log, punch_log,       remove_log,
    };
    for (size_t i = 0; i < ARRAY_LENGTH(attempts); i++)
        if (outcome(confine_worker, attempts[i]) != KILLED)
            fail_msg("attempt %zu was not killed", i);
}

static void the_log_can_only_grow(UNUSED void **state)
{
    char content[32] = "";
    assert_int_equal(write(log_fd, "first\n", 6), 6);
    assert_int_equal(outcome(confine_worker, stop_appending), KILLED);
    assert_int_equal(outcome(confine_worker, stop_appending_to_copy), KILLED);
    assert_int_equal(outcome(confine_worker, overwrite_log), 0);
    assert_int_equal(pread(other_fd, content, sizeof content - 1, 0), 12);
    assert_string_equal(content, "first\nlater\n");
}

static void inherited_descriptors_are_closed(UNUSED void **state)
{
    assert_int_equal(outcome(confine_worker, use_inherited), EBADF);
}

static void files_cannot_be_opened(UNUSED void **state)
{
    assert_int_equal(outcome(confine_worker, read_file), CONFINE_INSTRUMENTED ? 0 : EACCES);
}

static bool landlock_alone(UNUSED int fd, struct error *error)
{
    return privilege_bound(0, error) && landlock_confine(landlock_all_rights(), NULL, 0, error);
}

static bool landlock_with_grant(UNUSED int fd, struct error *error)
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
    other_fd = mkstemp(path);
    log_fd = open(path, O_WRONLY | O_APPEND);
    if (other_fd < 0 || log_fd < 0 || fchmod(log_fd, 0644) != 0)
        return EXIT_FAILURE;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_a_proxy_needs_works),
        cmocka_unit_test(any_other_call_kills),
        cmocka_unit_test(the_log_can_only_grow),
        cmocka_unit_test(inherited_descriptors_are_closed),
        cmocka_unit_test(files_cannot_be_opened),
        cmocka_unit_test(landlock_holds_without_seccomp),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    unlink(path);
    return failures;
}
