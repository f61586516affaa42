/* A flow's states: the usual paths written out, then random ones, the same in every run. */
#include "tests/unit/flow_model.h"
#include "tests/unit/scripts.h"

#define RUN(...) property_flow(SCRIPT(__VA_ARGS__))
#define NAMED DO_ACCEPT, 0, DO_NAME, 0
#define DIALING NAMED, DO_DIAL, 0
#define OPEN DIALING, DO_ANSWER, ANSWER_PASS

static void expect_records(uint64_t flow, unsigned connects, unsigned passes, const char *why)
{
    assert_int_equal(fixture.flows[flow].connects, connects);
    assert_int_equal(fixture.flows[flow].passes, passes);
    assert_string_equal(fixture.flows[flow].why, why);
}

static void a_flow_that_passes_has_one_connect_and_one_close(void **state UNUSED)
{
    assert_true(RUN(OPEN, DO_BYTES, 10, DO_BYTES, 21, DO_END, END_CLOSE));
    expect_records(1, 1, 1, "done");
    assert_true(fixture.flows[1].bytes[UPLOAD] == 10 && fixture.flows[1].bytes[DOWNLOAD] == 21);
}

static void a_denied_flow_has_no_close(void **state UNUSED)
{
    assert_false(RUN(DO_ACCEPT, 0, DO_NAME, 1, DO_DIAL, 0));
    expect_records(1, 1, 0, "");
    assert_int_equal(fixture.dials, 0);
    assert_false(RUN(DIALING, DO_ANSWER, ANSWER_DENY, DO_BYTES, 10));
    expect_records(1, 1, 0, "");
}

static void a_flow_that_ends_early_is_logged_once(void **state UNUSED)
{
    assert_false(RUN(DO_ACCEPT, 0, DO_END, END_CLOSE));
    expect_records(1, 0, 0, "");
    assert_false(RUN(NAMED, DO_END, END_CLOSE));
    expect_records(1, 1, 1, "done");
    assert_false(RUN(DIALING, DO_END, END_ABORT));
    expect_records(1, 1, 1, "client-reset");
    assert_false(RUN(NAMED, DO_DIAL, 1, DO_ANSWER, ANSWER_PASS, DO_WAIT, STAGE_SECONDS));
    expect_records(1, 1, 1, "timeout");
}

static void the_client_learns_of_a_refusal_after_the_monitor_or_a_second(void **state UNUSED)
{
    RUN(DO_ACCEPT, 0, DO_NAME, 1);
    assert_true(model.client_was_open);
    RUN(DO_ACCEPT, 0, DO_NAME, 1, DO_ANSWER, 0);
    assert_false(model.client_was_open);
    RUN(DO_ACCEPT, 0, DO_NAME, 1, DO_WAIT, 1);
    assert_false(model.client_was_open);
}

static void a_new_policy_holds_for_open_flows_and_for_replies_under_way(void **state UNUSED)
{
    assert_false(RUN(OPEN, DO_SET_POLICY, POLICY_DENIES, DO_BYTES, 10));
    expect_records(1, 1, 1, "policy");
    assert_false(
        RUN(DIALING, DO_SET_POLICY, POLICY_DENIES_ADDRESS, DO_ANSWER, ANSWER_PASS, DO_BYTES, 10));
    assert_int_equal(fixture.flows[1].connects, 2);
    assert_true(RUN(DIALING, DO_SET_POLICY, POLICY_DENIES_ADDRESS, DO_ANSWER, ANSWER_OTHER_ADDRESS,
                    DO_BYTES, 10));
}

static void a_cut_or_a_quota_stops_the_next_byte(void **state UNUSED)
{
    assert_false(RUN(OPEN, DO_CUT | AT_ONCE, 0, DO_BYTES, 10));
    expect_records(1, 1, 1, "cut");
    assert_false(RUN(DO_SET_POLICY, POLICY_CUTS, DO_ACCEPT, 0, DO_NAME, 1, OPEN, DO_BYTES, 10));
    assert_true(RUN(DO_SET_POLICY, POLICY_LIMITS_UPLOAD, OPEN, DO_BYTES, UPLOAD_LIMIT, DO_BYTES, 2,
                    DO_ANSWER, 0));
    expect_records(1, 2, 1, "limit");
    assert_int_equal(fixture.flows[1].bytes[UPLOAD], UPLOAD_LIMIT);
}

static void a_monitor_that_does_not_answer_means_a_denial(void **state UNUSED)
{
    assert_false(RUN(DIALING, DO_WAIT, DIAL_SECONDS + 1, DO_ANSWER, ANSWER_PASS, DO_BYTES, 10));
    assert_false(model.client_was_open);
}

static void a_restart_is_a_new_flow_in_the_log(void **state UNUSED)
{
    assert_true(RUN(OPEN, DO_BYTES, 10, DO_RESTART, 0, DO_NAME, 1));
    expect_records(1, 1, 1, "done");
    expect_records(2, 1, 0, "");
}

static void no_order_of_events_breaks_an_invariant(void **state UNUSED)
{
    run_random_scripts(property_flow, SCRIPT(OPEN, DO_BYTES, 60), 5000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_flow_that_passes_has_one_connect_and_one_close),
        cmocka_unit_test(a_denied_flow_has_no_close),
        cmocka_unit_test(a_flow_that_ends_early_is_logged_once),
        cmocka_unit_test(the_client_learns_of_a_refusal_after_the_monitor_or_a_second),
        cmocka_unit_test(a_new_policy_holds_for_open_flows_and_for_replies_under_way),
        cmocka_unit_test(a_cut_or_a_quota_stops_the_next_byte),
        cmocka_unit_test(a_monitor_that_does_not_answer_means_a_denial),
        cmocka_unit_test(a_restart_is_a_new_flow_in_the_log),
        cmocka_unit_test(no_order_of_events_breaks_an_invariant),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
