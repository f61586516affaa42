/* Ask mode and ask rules: what needs a person's yes, and how far a yes reaches. */
#include "rules/gates.h"
#include "tests/unit/rules_fixture.h"

#define NO_ACTION API_NONE, ((struct action){0})
#define UPDATE(name) API_GIT, ((struct action){ACTION_UPDATE_REF, TEXT(name)})
#define DELETE(name) API_GIT, ((struct action){ACTION_DELETE_REF, TEXT(name)})
#define CALL(name) API_MCP, ((struct action){ACTION_TOOL, TEXT(name)})
#define METHOD(name) API_MCP, ((struct action){ACTION_METHOD, TEXT(name)})
#define PUSH "POST https://git.test/app.git/git-receive-pack"

static const char *connection(const char *yaml, const char *url)
{
    OWNED_POLICY policy = policy_of(yaml);
    struct attempt attempt;
    attempt_parse(url, &attempt);
    const struct destination *to = &attempt.url.to;
    struct verdict verdict = policy_judge_connection(policy, to);
    bool needs_yes = gates_needs_yes(policy, to, NULL);
    assert_false(needs_yes && verdict_passes(verdict));
    return needs_yes ? "asked" : reason_name(verdict.reason);
}

static const char *request(const char *yaml, const char *url, enum request_api api,
                           struct action action)
{
    OWNED_POLICY policy = policy_of(yaml);
    struct attempt attempt;
    attempt_parse(url, &attempt);
    const struct destination *to = &attempt.url.to;
    attempt.request.has_body = api != API_NONE;
    if (api != API_NONE && verdict_passes(gates_judge_unasked(policy, to, &attempt.request))) {
        if (policy_body_api(policy, to, &attempt.request) != api)
            return "unread";
        attempt.request.api = api;
        attempt.request.action = action;
    }
    if (gates_needs_yes(policy, to, &attempt.request))
        return "asked";
    return reason_name(gates_judge_unasked(policy, to, &attempt.request).reason);
}

static void connections_are_asked_about_only_where_a_yes_would_help(void **state UNUSED)
{
    static const char *const cases[][3] = {
        {"mode: ask", "https://a.test", "asked"},
        {"mode: ask", "tcp://a.test:22", "asked"},
        {"mode: ask", "https://192.175.48.9", "asked"},
        {"mode: ask", "https://10.0.0.1", "internal"},
        {"mode: ask", "http://169.254.169.254", "metadata"},
        {"mode: ask", "http://localhost", "no-rule"},
        {"{mode: ask, allow: a.test}", "https://a.test", "rule"},
        {"{mode: ask, deny: a.test}", "https://a.test", "deny-rule"},
        {"{mode: ask, deny: GET a.test/x}", "tcp://a.test:443", "no-rule"},
        {"{mode: ask, quiet: a.test}", "https://a.test", "no-rule"},
        {"{ask: a.test, quiet: a.test}", "https://a.test", "asked"},
        {"ask: a.test", "https://a.test", "asked"},
        {"ask: a.test", "https://b.test", "no-rule"},
        {"ask: a.test", "tcp://a.test:22", "no-rule"},
        {"ask: '*'", "https://192.175.48.9", "no-rule"},
        {"ask: 10.0.0.1", "https://10.0.0.1", "internal"},
        {"{ask: a.test, allow: 'a.test:22'}", "tcp://a.test:22", "asked"},
        {"{ask: a.test, allow: '*'}", "https://a.test", "asked"},
        {"{ask: a.test, mode: audit}", "https://a.test", "asked"},
        {"{ask: a.test, deny: a.test}", "https://a.test", "deny-rule"},
        {"ask: POST a.test/x", "https://a.test", "rule"},
        {"{ask: POST a.test/x, allow: 'tcp://a.test:443'}", "tcp://a.test:443", "wrong-protocol"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
        if (strcmp(connection(cases[i][0], cases[i][1]), cases[i][2]) != 0)
            fail_msg("%s, %s: %s", cases[i][0], cases[i][1], connection(cases[i][0], cases[i][1]));
}

#define EXPECT(expected, ...) assert_string_equal(request(__VA_ARGS__), expected)

static void ask_rules_match_requests_as_deny_rules_do(void **state UNUSED)
{
    const char *pay = "{allow: a.test, ask: POST a.test/pay}";
    EXPECT("asked", pay, "POST https://a.test/pay", NO_ACTION);
    EXPECT("asked", pay, "POST https://a.test//P%61y/", NO_ACTION);
    EXPECT("bad-request", pay, "POST https://a.test/x/../pay", NO_ACTION);
    EXPECT("rule", pay, "GET https://a.test/pay", NO_ACTION);
    EXPECT("asked", "ask: POST a.test/pay", "POST https://a.test/pay", NO_ACTION);
    EXPECT("no-rule", "ask: POST a.test/pay", "GET https://a.test/pay", NO_ACTION);
    EXPECT("asked", "{mode: ask, allow: GET a.test/x}", "GET https://a.test/y", NO_ACTION);
    /* The yes to a connection covers its requests, but for those that a rule names. */
    EXPECT("approved", "ask: a.test", "GET https://a.test/x", NO_ACTION);
    EXPECT("asked", "ask: [a.test, GET a.test/x]", "GET https://a.test/x", NO_ACTION);
    EXPECT("deny-rule", "{mode: ask, deny: GET a.test/x}", "GET https://a.test/x", NO_ACTION);
}

static void each_action_of_a_body_is_asked_about(void **state UNUSED)
{
    EXPECT("asked", "ask: PUSH git.test/app", PUSH, UPDATE("refs/tags/v1"));
    EXPECT("asked", "ask: push git.test/app.git", PUSH, DELETE("refs/heads/a"));
    EXPECT("asked", "{allow: git.test, ask: PUSH git.test}", PUSH, UPDATE("refs/heads/a"));
    EXPECT("rule", "{allow: git.test, ask: PUSH git.test ref=main}", PUSH, UPDATE("refs/heads/a"));
    EXPECT("no-rule", "ask: PUSH git.test ref=main", PUSH, UPDATE("refs/heads/a"));
    EXPECT("asked", "ask: PUSH git.test ref=a delete=true", PUSH, UPDATE("refs/heads/a"));
    EXPECT("asked", "ask: MCP m.test/mcp", "POST https://m.test/mcp", CALL("send"));
    EXPECT("asked", "ask: MCP m.test/mcp", "POST https://m.test/mcp", METHOD("resources/read"));
    EXPECT("rule", "ask: MCP m.test/mcp", "POST https://m.test/mcp", METHOD("initialize"));
}

static void a_yes_is_for_one_protocol_and_changes_no_policy(void **state UNUSED)
{
    OWNED_POLICY policy = policy_of("{mode: ask, inspect: true}");
    OWNED_POLICY enforcing = policy_of("");
    struct attempt attempt;
    attempt_parse("https://a.test", &attempt);
    struct destination *to = &attempt.url.to;
    const struct policy *approved = policy_approve_connection(policy, PROTOCOL_TLS);
    struct gates_result result = gates_judge(approved, &(struct gates_input){.to = to});
    assert_true(result.verdict.reason == REASON_APPROVED && result.inspected);
    assert_false(verdict_passes(policy_judge_connection(policy, to)));
    assert_false(verdict_passes(policy_judge_connection(policy_approve_request(policy), to)));
    assert_false(verdict_passes(
        policy_judge_connection(policy_approve_connection(enforcing, PROTOCOL_TLS), to)));
    to->protocol = PROTOCOL_TCP;
    assert_false(verdict_passes(policy_judge_connection(approved, to)));
}

static void a_name_that_needs_a_yes_is_not_looked_up(void **state UNUSED)
{
    static const char *const policies[] = {"mode: ask", "ask: 'a.test:22'",
                                           "{allow: '*', ask: a.test}"};
    struct host name;
    assert_true(host_parse(TEXT("a.test"), &name));
    for (size_t i = 0; i < ARRAY_LENGTH(policies); i++) {
        OWNED_POLICY policy = policy_of(policies[i]);
        assert_false(verdict_passes(policy_judge_name(policy, &name)));
        assert_true(gates_name_needs_yes(policy, &name));
    }
    OWNED_POLICY denying = policy_of("{mode: ask, deny: a.test}");
    assert_false(gates_name_needs_yes(denying, &name));
}

static void an_allowed_address_is_no_way_around_an_ask_rule(void **state UNUSED)
{
    OWNED_POLICY policy = policy_of("{allow: 192.175.48.9, ask: [a.test, POST b.test/pay]}");
    struct attempt attempt;
    attempt_parse("https://a.test", &attempt);
    assert_int_equal(policy_judge_seen_name(policy, &attempt.url.to).reason, REASON_ASK_RULE);
    attempt_parse("https://b.test", &attempt);
    assert_int_equal(
        policy_judge_seen_name(policy_approve_connection(policy, PROTOCOL_TLS), &attempt.url.to)
            .reason,
        REASON_ASK_RULE);
}

static void ask_rules_outlast_layering_and_the_canonical_text(void **state UNUSED)
{
    struct error error;
    OWNED_POLICY base = policy_of("{locked: true, mode: ask, ask: [a.test, PUSH git.test]}");
    OWNED_POLICY own = policy_of("{mode: enforce, allow: a.test}");
    OWNED_POLICY auditing = policy_of("mode: audit");
    assert_null(policy_layer(base, auditing, &error));
    OWNED_POLICY both = policy_layer(base, own, &error);
    CLEANUP(buffer_free) struct buffer text = BUFFER(POLICY_TEXT_MAX);
    policy_serialize(both, &text);
    assert_string_equal(connection(buffer_string(&text), "https://a.test"), "asked");
    EXPECT("asked", buffer_string(&text), PUSH, DELETE("refs/heads/a"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(connections_are_asked_about_only_where_a_yes_would_help),
        cmocka_unit_test(ask_rules_match_requests_as_deny_rules_do),
        cmocka_unit_test(each_action_of_a_body_is_asked_about),
        cmocka_unit_test(a_yes_is_for_one_protocol_and_changes_no_policy),
        cmocka_unit_test(a_name_that_needs_a_yes_is_not_looked_up),
        cmocka_unit_test(an_allowed_address_is_no_way_around_an_ask_rule),
        cmocka_unit_test(ask_rules_outlast_layering_and_the_canonical_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
