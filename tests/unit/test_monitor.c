/* What a proxy can get from its monitor: the usual paths, then random ones from a fixed seed. */
#include "tests/unit/monitor_model.h"
#include "tests/unit/scripts.h"

#define RUN(...) property_monitor(SCRIPT(__VA_ARGS__))
#define STREAM(target, port) DO_DIAL, DIAL(target, port, DIAL_STREAM)
#define ALLOWED STREAM(TARGET_ALLOWED, AT_HTTPS)
#define RESOLVE DO_RESOLVE, 0
#define CONNECT DO_CONNECT, 0

static void expect_refusal(bool got_socket, enum reason reason)
{
    assert_false(got_socket || verdict_passes(model.reply.verdict));
    assert_string_equal(reason_name(model.reply.verdict.reason), reason_name(reason));
}

static void an_allowed_dial_gets_a_socket_to_the_public_address(void **state UNUSED)
{
    assert_true(RUN(ALLOWED, RESOLVE, CONNECT));
    assert_int_equal(address_to_u32(&model.reply.address), PUBLIC_ADDRESS);
    assert_true(model.logged_connects == 1 && model.logged_denials == 1); /* the internal one */
}

static void the_monitor_judges_each_dial_itself(void **state UNUSED)
{
    expect_refusal(RUN(STREAM(TARGET_UNLISTED, AT_HTTPS)), REASON_NO_RULE);
    assert_true(model.queries_made == 0 && model.logged_denials == 1);
    expect_refusal(RUN(STREAM(TARGET_ALLOWED, AT_OTHER_PORT)), REASON_NO_RULE);
    expect_refusal(RUN(STREAM(TARGET_ADDRESS, AT_HTTPS)), REASON_NO_RULE);
    expect_refusal(RUN(STREAM(TARGET_INTERNAL, AT_HTTPS), RESOLVE), REASON_INTERNAL);
    expect_refusal(RUN(DO_LOOKUP, TARGET_UNLISTED), REASON_NO_RULE);
}

static void only_an_opened_port_of_the_host_is_reached(void **state UNUSED)
{
    assert_true(RUN(DO_DIAL, DIAL(TARGET_LOCALHOST, AT_HOST_PORT, DIAL_HOST_PORT), CONNECT));
    expect_refusal(RUN(DO_DIAL, DIAL(TARGET_LOCALHOST, AT_OTHER_PORT, DIAL_HOST_PORT)),
                   REASON_NO_RULE);
    expect_refusal(RUN(DO_DIAL, DIAL(TARGET_ALLOWED, AT_HOST_PORT, DIAL_HOST_PORT)),
                   REASON_NO_RULE);
}

static void a_cut_or_a_new_policy_stops_a_dial_at_any_step(void **state UNUSED)
{
    expect_refusal(RUN(ALLOWED, DO_CUT, 0, RESOLVE), REASON_CUT);
    expect_refusal(RUN(ALLOWED, RESOLVE, DO_CUT, 0, CONNECT), REASON_CUT);
    expect_refusal(RUN(ALLOWED, RESOLVE, DO_SET_POLICY, 1, CONNECT), REASON_NO_RULE);
    expect_refusal(RUN(ALLOWED, RESOLVE, DO_SET_LOG, LOG_STALLS, CONNECT, DO_SET_POLICY, 1,
                       DO_SET_LOG, LOG_WORKS),
                   REASON_NO_RULE);
}

static void nothing_is_allowed_ahead_of_the_log(void **state UNUSED)
{
    assert_false(RUN(DO_SET_LOG, LOG_STALLS, DO_RECORD, 0, DO_LOOKUP, TARGET_ALLOWED));
    assert_int_equal(model.reply.id, 0);
    expect_refusal(RUN(DO_SET_LOG, LOG_HAS_NO_READER, DO_RECORD, 0), REASON_LIMIT);
    expect_refusal(RUN(ALLOWED, RESOLVE, DO_SET_LOG, LOG_STALLS, CONNECT, DO_WAIT, DIAL_SECONDS),
                   REASON_LIMIT);
    assert_true(RUN(ALLOWED, RESOLVE, DO_SET_LOG, LOG_STALLS, CONNECT, DO_SET_LOG, LOG_WORKS));
}

static void a_stalled_log_does_not_delay_a_denial(void **state UNUSED)
{
    RUN(DO_SET_LOG, LOG_STALLS, DO_RECORD, 1);
    assert_int_equal(model.reply.id, 1);
}

static void a_socket_to_a_parent_comes_only_after_a_request_line(void **state UNUSED)
{
#define PLAIN DO_USE_PARENT, 0, DO_DIAL, DIAL(TARGET_ALLOWED, AT_HTTP, DIAL_HTTP), RESOLVE, CONNECT
    assert_false(RUN(PLAIN));
    assert_true(RUN(PLAIN, DO_LINE, 0));
    expect_refusal(RUN(PLAIN, DO_LINE, 1), REASON_BAD_REQUEST);
    assert_true(RUN(DO_USE_PARENT, 0, ALLOWED, RESOLVE, CONNECT));
}

static void
a_proxy_that_breaks_the_protocol_is_dropped_and_its_successor_served(void **state UNUSED)
{
    const struct text scripts[] = {
        SCRIPT(DO_RAW, 1, 0xff),
        SCRIPT(DO_DIAL, SAME_ID), /* a call without an id */
        SCRIPT(ALLOWED, DO_DIAL, SAME_ID),
        SCRIPT(ALLOWED, DO_LINE, 0),
    };
    for (size_t i = 0; i < ARRAY_LENGTH(scripts); i++) {
        assert_false(property_monitor(scripts[i]));
        assert_int_equal(model.bad_proxies, 1);
    }
    assert_true(RUN(DO_RAW, 1, 0xff, DO_NEW_PROXY, 0, ALLOWED, RESOLVE, CONNECT));
}

static void open_in_ask_mode(void)
{
    CLEANUP(policy_cleanup)
    struct policy *policy = policy_parse(TEXT("{mode: ask, deny: inner.test}"), &(struct error){0});
    model_open(policy);
}

static void ask_about(uint64_t flow, const char *host)
{
    call((struct proxy_request){
        REQUEST_ASK, ++model.last_id,
        .ask = {.flow = flow, .to = {host_of(host), PORT_HTTPS, PROTOCOL_TLS}}});
    model_run();
}

static void answer(enum wait_outcome outcome)
{
    command((struct ipc_command){COMMAND_ANSWER, .answer = {model.last_wait, outcome, NULL}}, NULL,
            0);
    model_run();
}

/* The model dials as flow 1. Returns how many sockets the dials got. */
static unsigned dial_times(unsigned count, uint8_t argument)
{
    unsigned before = model.sockets;
    for (unsigned i = 0; i < count; i++)
        model_dial(argument);
    for (model_run(); model.query_count || model.race_count; model_run())
        (model.query_count ? model_resolve : model_connect)(false);
    return model.sockets - before;
}

static void only_the_supervisors_yes_opens_and_only_one_socket(void **state UNUSED)
{
    const uint8_t asked = DIAL(TARGET_ALLOWED, AT_HTTPS, DIAL_STREAM);
    open_in_ask_mode();
    ask_about(1, "a.test");
    assert_int_equal(dial_times(1, asked), 0);
    answer(WAIT_JUDGE_AGAIN);
    assert_int_equal(dial_times(1, asked), 0);
    ask_about(2, "a.test");
    answer(WAIT_APPROVED);
    assert_int_equal(dial_times(1, asked) + model.queries_made, 0);

    ask_about(1, "a.test");
    answer(WAIT_APPROVED);
    assert_int_equal(dial_times(1, DIAL(TARGET_ALLOWED, AT_HTTP, DIAL_STREAM)), 0);
    assert_int_equal(dial_times(1, DIAL(TARGET_UNLISTED, AT_HTTPS, DIAL_STREAM)), 0);
    assert_int_equal(dial_times(3, asked), 1);
    answer(WAIT_APPROVED);
    assert_int_equal(dial_times(1, asked), 0);

    ask_about(1, "a.test");
    answer(WAIT_APPROVED);
    pass_time(model.monitor.scheduler.loop, APPROVAL_SECONDS + 1);
    assert_int_equal(dial_times(1, asked), 0);
    model_close();
}

static void the_monitor_passes_on_only_what_may_be_asked_and_not_without_end(void **state UNUSED)
{
    open_in_ask_mode();
    ask_about(1, "inner.test");
    expect_refusal(false, REASON_DENY_RULE);
    ask_about(1, "10.0.0.1");
    expect_refusal(false, REASON_INTERNAL);
    assert_int_equal(model.asks, 0);
    for (unsigned i = 0; i <= ASK_WAITS_MAX; i++) {
        model.last_id = 0; /* the model has room for few ids */
        ask_about(i, "a.test");
        if (i == ASK_WAITS_MAX / 2)
            pass_time(model.monitor.scheduler.loop, 10); /* so that the rate is no obstacle */
    }
    expect_refusal(false, REASON_LIMIT);
    assert_int_equal(model.asks, ASK_WAITS_MAX);
    model_new_proxy();
    model_close();
}

static void no_order_of_events_breaks_an_invariant(void **state UNUSED)
{
    run_random_scripts(property_monitor, SCRIPT(ALLOWED, RESOLVE, CONNECT, DO_RECORD, 0), 1500);
    run_random_scripts(property_monitor, SCRIPT(PLAIN, DO_LINE, 0), 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_allowed_dial_gets_a_socket_to_the_public_address),
        cmocka_unit_test(the_monitor_judges_each_dial_itself),
        cmocka_unit_test(only_an_opened_port_of_the_host_is_reached),
        cmocka_unit_test(a_cut_or_a_new_policy_stops_a_dial_at_any_step),
        cmocka_unit_test(nothing_is_allowed_ahead_of_the_log),
        cmocka_unit_test(a_stalled_log_does_not_delay_a_denial),
        cmocka_unit_test(a_socket_to_a_parent_comes_only_after_a_request_line),
        cmocka_unit_test(a_proxy_that_breaks_the_protocol_is_dropped_and_its_successor_served),
        cmocka_unit_test(only_the_supervisors_yes_opens_and_only_one_socket),
        cmocka_unit_test(the_monitor_passes_on_only_what_may_be_asked_and_not_without_end),
        cmocka_unit_test(no_order_of_events_breaks_an_invariant),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
