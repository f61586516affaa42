/* The supervisor against a child that sends one scripted datagram. This program is that child. */
#include "ipc/child.h"
#include "supervisor/process/child.h"
#include "tests/unit/expect.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define CHILD_NAME "test_supervisor_child"
#define SCRIPT_FD 4

struct datagram {
    char bytes[256];
    size_t length;
};

struct run {
    struct child *child;
    bool killed;
};

/* The child then ignores its channel, so only SIGKILL ends it before its sleep does. */
static int child_main(void)
{
    struct datagram answer;
    ssize_t length = read(SCRIPT_FD, answer.bytes, sizeof answer.bytes);
    if (length <= 0 || write(SUPERVISOR_CHANNEL_FD, answer.bytes, (size_t)length) != length)
        return EXIT_FAILURE;
    sleep(30);
    return EXIT_SUCCESS;
}

static bool refuse_report(void *owner UNUSED, const struct ipc_report *report)
{
    assert_int_equal(report->type, REPORT_CUT);
    return false;
}

static void on_child_exit(void *owner, const char *why)
{
    struct run *run = owner;
    assert_non_null(why);
    assert_null(strstr(why, "exit status"));
    assert_null(strstr(why, "in time"));
    run->killed = true;
    child_free(run->child, 0);
    run->child = NULL;
}

static struct datagram encoded(struct ipc_report report)
{
    static const struct channel_options options = {.queue_max = CHANNEL_MESSAGE_MAX};
    struct ev_loop *loop = ev_loop_new(EVFLAG_NOENV);
    struct datagram datagram;
    struct error error;
    int ends[2];
    assert_true(channel_pair(ends, &error));
    struct channel *channel = channel_new(loop, ends[0], &options, NULL);
    assert_true(ipc_report_send(channel, &report));
    datagram.length = (size_t)read(ends[1], datagram.bytes, sizeof datagram.bytes);
    channel_free(channel);
    close(ends[1]);
    ev_loop_destroy(loop);
    return datagram;
}

/* Makes the one message in a datagram longer or shorter. */
static struct datagram resized(struct datagram datagram, int by)
{
    datagram.bytes[datagram.length] = 0;
    datagram.length += (size_t)by;
    uint32_t length = htonl((uint32_t)(datagram.length - sizeof length));
    memcpy(datagram.bytes, &length, sizeof length);
    return datagram;
}

/* Returns whether the process was gone by the time that the command's waitgroup finished. */
static bool is_killed_for(struct datagram answer, enum answer_mode mode, struct waitgroup *wait)
{
    static const struct child_handlers handlers = {.on_report = refuse_report,
                                                   .on_exit = on_child_exit};
    struct ev_loop *loop = ev_loop_new(EVFLAG_NOENV);
    struct program program;
    struct error error;
    struct run run = {0};
    int script[2] = {-1, -1};
    assert_true(program_open(&program, CHILD_NAME, &error) && channel_pair(script, &error));
    assert_int_equal(write(script[0], answer.bytes, answer.length), answer.length);
    run.child = child_start(loop, &program, script[1], &handlers, &run, &error);
    assert_non_null(run.child);
    waitgroup_begin(wait, NULL);
    child_send(run.child, &(struct ipc_command){.type = COMMAND_CUT, .cut = true},
               (struct child_call){.answer = mode, .waitgroup = wait});
    waitgroup_done(wait);
    while (wait->holds)
        ev_run(loop, EVRUN_ONCE);
    child_free(run.child, 0);
    close(script[0]);
    close(script[1]);
    close(program.fd);
    ev_loop_destroy(loop);
    return run.killed;
}

static void a_child_that_breaks_the_protocol_or_refuses_is_killed(void **state UNUSED)
{
    const struct datagram done = encoded((struct ipc_report){.type = REPORT_DONE, .ticket = 1});
    const struct datagram answers[] = {
        {"\xff", 1},
        {"\xff\xff\xff\xff", 4},
        resized(done, -1),
        resized(done, 1),
        encoded((struct ipc_report){.type = REPORT_TYPE_COUNT, .ticket = 1}),
        encoded((struct ipc_report){.type = REPORT_CUT, .ticket = 1}),
        encoded((struct ipc_report){.type = REPORT_DONE}),
        encoded((struct ipc_report){.type = REPORT_DONE, .ticket = 2}),
        encoded((struct ipc_report){.type = REPORT_DONE, .ticket = UINT64_MAX}),
        encoded((struct ipc_report){.type = REPORT_DONE, .ticket = 1, .error = "no"}),
    };
    for (size_t i = 0; i < ARRAY_LENGTH(answers); i++) {
        struct waitgroup wait;
        if (!is_killed_for(answers[i], ANSWER_REQUIRED, &wait))
            fail_msg("answer %zu was accepted", i);
        assert_true(wait.interrupted);
    }
}

static void a_proper_answer_finishes_the_waitgroup(void **state UNUSED)
{
    struct ipc_report report = {.type = REPORT_DONE, .ticket = 1};
    struct waitgroup wait;
    assert_false(is_killed_for(resized(encoded(report), 0), ANSWER_REQUIRED, &wait));
    assert_false(wait.failed || wait.interrupted);
    report.error = "no";
    assert_false(is_killed_for(encoded(report), ANSWER_CHECKED, &wait));
    assert_true(wait.failed);
    assert_string_equal(wait.error.message, "no");
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], POSTERN_VERSION) == 0)
        return child_main();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_child_that_breaks_the_protocol_or_refuses_is_killed),
        cmocka_unit_test(a_proper_answer_finishes_the_waitgroup),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
