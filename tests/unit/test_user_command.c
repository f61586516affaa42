#include "supervisor/host/user_command.h"
#include "tests/unit/expect.h"

#include <string.h>
#include <sys/socket.h>

/* Returns the output, or else the error, which lasts until the next call. */
static const char *run(const char *script, int cancel_fd, unsigned timeout_ms)
{
    static struct error result;
    CLEANUP(buffer_free) struct buffer output = BUFFER(101);
    const struct user_command command = {(const char *[]){"sh", "-c", script, NULL}, NULL,
                                         &(struct workload_user){0}, TEXT("input"), false};
    if (user_command_run(&command, timeout_ms, cancel_fd, &output, &result))
        error_set(&result, "%s", buffer_string(&output));
    return result.message;
}

static void a_command_reads_its_input_in_the_root_directory(void **state UNUSED)
{
    assert_string_equal(run("printf $(pwd); cat", -1, 60000), "/input");
    assert_string_equal(run("echo value; exit 3", -1, 60000), "the command exited with status 3");
}

static void a_command_that_hangs_or_prints_too_much_is_ended(void **state UNUSED)
{
    assert_non_null(strstr(run("echo value; exec sleep 100 >&-", -1, 50), "did not finish"));
    assert_non_null(strstr(run("yes", -1, 60000), "limit of 100 bytes"));

    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    fd_close(&ends[0]);
    assert_non_null(strstr(run("sleep 100", ends[1], 60000), "cancelled"));
    fd_close(&ends[1]);
}

static void a_process_that_it_leaves_behind_is_not_waited_for(void **state UNUSED)
{
    /* `yes` keeps the pipe open, and ends when that is closed. */
    assert_string_equal(run("printf value; (sleep 2; yes) &", -1, 60000), "value");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_command_reads_its_input_in_the_root_directory),
        cmocka_unit_test(a_command_that_hangs_or_prints_too_much_is_ended),
        cmocka_unit_test(a_process_that_it_leaves_behind_is_not_waited_for),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
