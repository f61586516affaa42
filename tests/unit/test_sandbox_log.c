/* How far past limits.log each kind of denial is still logged. */
#include "monitor/sandbox_log.h"
#include "tests/unit/expect.h"

#include <sys/mman.h>

#define DAILY_BYTES 20000
#define KIB UINT64_C(1024)

/* Logs one denial for a sandbox that has already logged `excess` bytes more than limits.log. */
static enum log_outcome deny_past_quota(enum reason reason, uint64_t excess)
{
    struct scheduler scheduler;
    struct log_writer writer;
    struct sandbox_log log;
    struct task window;
    scheduler_start(&scheduler, ev_loop_new(0), NULL);
    task_init(&window, &scheduler, NULL);
    log_writer_init(&writer, &scheduler);
    log_writer_open(&writer, memfd_create("log", 0), false);
    assert_true(sandbox_log_init(&log, &writer, TEXT(""), &window));
    log.daily_bytes = DAILY_BYTES;
    assert_null(sandbox_log_refusal(&log)); /* starts the 24 hours */
    log.ledger.log_bytes = DAILY_BYTES + excess;

    enum log_outcome outcome = sandbox_log_decision(
        &log, &(struct log_decision){.event = EVENT_CONNECT, .verdict = verdict_deny(reason)});
    assert_int_equal(buffer_length(&log.queue->lines) > 0, outcome == RECORD_QUEUED);
    assert_int_equal(log.lost, outcome == RECORD_LOST);
    assert_int_equal(log.ledger.denied_for[reason], 1);

    log_writer_run(&writer);
    sandbox_log_free(&log);
    log_writer_close(&writer);
    ev_loop_destroy(scheduler.loop);
    return outcome;
}

static void denials_are_logged_for_64_kib_past_the_quota(void **state UNUSED)
{
    assert_int_equal(deny_past_quota(REASON_NO_RULE, 64 * KIB - 1), RECORD_QUEUED);
    assert_int_equal(deny_past_quota(REASON_NO_RULE, 64 * KIB), RECORD_LOST);
}

static void metadata_denials_are_logged_for_8_mib_past_the_quota(void **state UNUSED)
{
    assert_int_equal(deny_past_quota(REASON_METADATA, 8 * KIB * KIB - 1), RECORD_QUEUED);
    assert_int_equal(deny_past_quota(REASON_METADATA, 8 * KIB * KIB), RECORD_LOST);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(denials_are_logged_for_64_kib_past_the_quota),
        cmocka_unit_test(metadata_denials_are_logged_for_8_mib_past_the_quota),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
