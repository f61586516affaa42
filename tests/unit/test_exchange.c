/* An exchange's states: the usual paths written out, then random ones, the same in every run. */
#include "tests/unit/exchange_model.h"
#include "tests/unit/scripts.h"

#define RUN(...) property_exchange(SCRIPT(__VA_ARGS__))
#define CONNECT DO_ANSWER, ANSWER_PASS
#define LOG DO_ANSWER, ANSWER_PASS
#define SEND CONNECT, LOG, DO_RELEASE, 0
#define RESPOND DO_RESPOND, RESPONSE_FINAL

static void a_request_is_sent_only_after_its_record_is_written(void **state UNUSED)
{
    assert_false(RUN(DO_BEGIN, GET, DO_RELEASE, 0));
    assert_false(RUN(DO_BEGIN, GET, CONNECT, DO_RELEASE, 0));
    assert_string_equal(fixture.response_error, "abandoned");
    assert_true(RUN(DO_BEGIN, GET, SEND, DO_RESPOND, RESPONSE_INTERIM, RESPOND, DO_FINISH, 0));
    assert_true(fixture.request_passes == 1 && model.interims == 1);
    assert_int_equal(fixture.response_status, 200);
    assert_string_equal(fixture.response_error, "");
}

static void a_denial_at_any_step_is_a_403(void **state UNUSED)
{
    assert_false(RUN(DO_BEGIN, UNLISTED_GET, SEND));
    assert_true(model.status == 403 && fixture.responses == 0);
    assert_false(RUN(DO_BEGIN, GET, DO_ANSWER, ANSWER_DENY, SEND));
    assert_int_equal(model.status, 403);
    assert_false(RUN(DO_BEGIN, GET, CONNECT, DO_ANSWER, ANSWER_DENY, DO_RELEASE, 0));
    assert_int_equal(model.status, 403);
    assert_false(
        RUN(DO_BEGIN, GET, CONNECT, LOG, DO_SET_POLICY, POLICY_DENIES_PATHS, DO_RELEASE, 0));
    assert_int_equal(model.status, 403);
}

static void a_failure_of_the_origin_is_a_502(void **state UNUSED)
{
    assert_false(RUN(DO_BEGIN, GET, DO_ANSWER, ANSWER_ERROR));
    assert_true(model.status == 502 && fixture.request_denials == 0);
    assert_true(RUN(DO_BEGIN, GET, SEND, DO_RESPOND, RESPONSE_UPGRADE));
    assert_int_equal(model.status, 502);
    assert_string_equal(fixture.response_error, "bad-response");
}

static void a_response_that_has_begun_is_broken_and_never_replaced(void **state UNUSED)
{
    assert_true(RUN(DO_BEGIN, GET, SEND, RESPOND, DO_SET_POLICY, POLICY_DENIES_PATHS));
    assert_int_equal(model.status, 200);
    assert_string_equal(fixture.response_error, "policy");
    assert_true(RUN(DO_SET_POLICY, POLICY_LIMITS_UPLOAD, DO_BEGIN, POST, SEND, RESPOND, DO_CHARGE,
                    UPLOAD_LIMIT + 1));
    assert_string_equal(fixture.response_error, "limit");
}

static void only_a_repeatable_request_is_sent_again_and_never_by_a_mirror(void **state UNUSED)
{
    assert_true(RUN(DO_BEGIN, GET, SEND, DO_LOSE, 0, SEND));
    assert_true(model.releases == 1 && model.final_heads == 0);
    assert_true(RUN(DO_BEGIN, GET | NOT_MIRRORED, SEND, DO_LOSE, 0, CONNECT, DO_RELEASE, 0));
    assert_true(model.releases == 2 && fixture.request_passes == 1);
    assert_true(RUN(DO_BEGIN, GET | NOT_MIRRORED, SEND, DO_LOSE, 0, DO_ANSWER, ANSWER_OTHER_ADDRESS,
                    DO_RELEASE, 0));
    assert_true(model.releases == 1 && fixture.request_passes == 2); /* logged again first */
    assert_true(RUN(DO_BEGIN, POST | NOT_MIRRORED, SEND, DO_LOSE, 0, SEND));
    assert_true(model.releases == 1 && model.status == 502);
}

static void a_get_with_an_open_stream_waits_to_see_its_body(void **state UNUSED)
{
    assert_false(RUN(DO_BEGIN, OPEN_GET, SEND));
    assert_true(RUN(DO_BEGIN, OPEN_GET, DO_UPLOAD, UPLOAD_END, SEND));
    assert_false(RUN(DO_BEGIN, OPEN_GET, DO_WAIT, 1, SEND));
    assert_int_equal(model.status, 403);
}

static void a_body_that_a_rule_reads_is_judged_before_any_dial(void **state UNUSED)
{
    assert_false(RUN(DO_BEGIN, MCP_CALL, DO_UPLOAD, UPLOAD_ALLOWED_CALL, SEND, DO_WAIT, 30));
    assert_true(fixture.dials == 0 && model.status == 408);
    assert_false(
        RUN(DO_BEGIN, MCP_CALL, DO_UPLOAD, UPLOAD_DENIED_CALL, DO_UPLOAD, UPLOAD_END, SEND));
    assert_true(fixture.dials == 0 && fixture.request_denials == 1);
    assert_true(
        RUN(DO_BEGIN, MCP_CALL, DO_UPLOAD, UPLOAD_ALLOWED_CALL, DO_UPLOAD, UPLOAD_END, SEND));
    assert_false(RUN(DO_SET_POLICY, POLICY_READS_NO_BODY, DO_BEGIN, MCP_CALL, DO_SET_POLICY,
                     POLICY_ALLOWS, SEND));
    assert_int_equal(model.status, 403);
}

static void no_order_of_events_breaks_an_invariant(void **state UNUSED)
{
    run_random_scripts(property_exchange,
                       SCRIPT(DO_BEGIN, GET | NOT_MIRRORED, SEND, DO_LOSE, 0, SEND, RESPOND), 2500);
    run_random_scripts(property_exchange,
                       SCRIPT(DO_BEGIN, MCP_CALL, DO_UPLOAD, UPLOAD_ALLOWED_CALL, DO_UPLOAD,
                              UPLOAD_END, SEND, RESPOND),
                       2500);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_request_is_sent_only_after_its_record_is_written),
        cmocka_unit_test(a_denial_at_any_step_is_a_403),
        cmocka_unit_test(a_failure_of_the_origin_is_a_502),
        cmocka_unit_test(a_response_that_has_begun_is_broken_and_never_replaced),
        cmocka_unit_test(only_a_repeatable_request_is_sent_again_and_never_by_a_mirror),
        cmocka_unit_test(a_get_with_an_open_stream_waits_to_see_its_body),
        cmocka_unit_test(a_body_that_a_rule_reads_is_judged_before_any_dial),
        cmocka_unit_test(no_order_of_events_breaks_an_invariant),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
