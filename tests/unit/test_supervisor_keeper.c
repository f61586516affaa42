/* The supervisor against a stand-in worker that gives one scripted answer. */
#include "supervisor/workers/worker_handle.h"
#include "tests/unit/expect.h"

#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

static void on_ended(void *killed, struct keeper *keeper UNUSED, const char *why UNUSED)
{
    *(bool *)killed = true;
}

static void on_message(void *owner UNUSED, struct keeper *keeper UNUSED,
                       const struct channel_message *message)
{
    fail_msg("%s was passed on", message->type);
}

/* It ignores its channel from then on, so only SIGKILL ends it before its sleep does. */
static struct worker_process impostor(const char *answer)
{
    int ends[2];
    struct error error;
    assert_true(channel_pair(ends, &error));
    assert_int_equal(send(ends[1], answer, strlen(answer), 0), strlen(answer));
    pid_t pid = fork();
    if (pid == 0) {
        sleep(30);
        _exit(0);
    }
    close(ends[1]);
    return (struct worker_process){pid, (int)syscall(SYS_pidfd_open, pid, 0), ends[0]};
}

/* Returns whether the process was gone by the time that the order's job was finished. */
static bool is_killed_for(const char *answer, enum answer wanted, struct waitgroup *job)
{
    static const struct keeper_handlers handlers = {NULL, on_ended, on_message};
    struct ev_loop *loop = ev_loop_new(EVFLAG_NOENV);
    struct worker_process process = impostor(answer);
    bool killed = false;
    struct keeper *keeper = keeper_new(loop, &process, &handlers, &killed);
    waitgroup_begin(job, NULL);
    keeper_send(keeper,
                (struct order){json_pack("{ss}", "type", "cut"), .answer = wanted, .job = job});
    waitgroup_done(job);
    while (job->holds)
        ev_run(loop, EVRUN_ONCE);
    keeper_kill(keeper, "the test is over");
    keeper_free(keeper);
    ev_loop_destroy(loop);
    return killed;
}

static void a_worker_that_talks_nonsense_or_disobeys_is_killed(void **state UNUSED)
{
    static const char *const answers[] = {
        "\xff",
        "[]",
        "{\"ticket\":1}",
        "{\"type\":\"done\"}",
        "{\"type\":\"done\",\"ticket\":2}",
        "{\"type\":\"done\",\"ticket\":-1}",
        "{\"type\":\"done\",\"ticket\":\"1\"}",
        "{\"type\":\"done\",\"ticket\":1,\"error\":\"no\"}",
    };
    for (size_t i = 0; i < ARRAY_LENGTH(answers); i++) {
        struct waitgroup job;
        assert_true(is_killed_for(answers[i], ANSWER_OBEY, &job));
        assert_true(job.interrupted);
    }
}

static void a_proper_answer_finishes_the_job(void **state UNUSED)
{
    struct waitgroup job;
    assert_false(is_killed_for("{\"type\":\"done\",\"ticket\":1}", ANSWER_OBEY, &job));
    assert_false(job.failed || job.interrupted);
    assert_false(
        is_killed_for("{\"type\":\"done\",\"ticket\":1,\"error\":\"no\"}", ANSWER_SOON, &job));
    assert_true(job.failed);
    assert_string_equal(job.error.message, "no");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_worker_that_talks_nonsense_or_disobeys_is_killed),
        cmocka_unit_test(a_proper_answer_finishes_the_job),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
