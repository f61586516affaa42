#include "rules/secret.h"
#include "rules/suggest.h"
#include "rules/url_path.h"
#include "tests/unit/rules_fixture.h"

static void names_and_ports(UNUSED void **state)
{
    expect_verdicts("", "no-rule https://a.com\nno-rule tcp://192.175.48.1:22");
    expect_verdicts(
        "allow: [a.com, '*.b.com', .c.com, 'd.com:22', 'tcp://e.com:443',"
        " 'https://f.com:8443']\ndeny: [x.b.com, 'http://c.com']",
        "allow https://A.com.\nallow http://a.com\nno-rule https://x.a.com\n"
        "no-rule https://a.com:8443\nwrong-protocol http://a.com:443\n"
        "wrong-protocol tcp://a.com:443\nno-rule https://b.com\nno-rule https://xb.com\n"
        "allow https://y.x.b.com\ndeny-rule tcp://x.b.com:9\nallow https://c.com\n"
        "allow http://x.c.com\ndeny-rule http://c.com\nallow tcp://d.com:22\n"
        "no-rule https://d.com\nallow tcp://e.com:443\nallow https://f.com:8443\n"
        "wrong-protocol tcp://f.com:8443");
}

static void a_name_is_looked_up_only_if_something_could_pass(UNUSED void **state)
{
    OWNED_POLICY policy = policy_of("allow: [a.com, b.com, 'c.com:22', d.com/x]\n"
                                    "deny: ['a.com:80', 'b.com:80', 'b.com:443', 'c.com:22']");
    static const enum reason reasons[] = {REASON_RULE, REASON_DENY_RULE, REASON_DENY_RULE,
                                          REASON_RULE, REASON_NO_RULE};
    for (size_t i = 0; i < ARRAY_LENGTH(reasons); i++) {
        struct host name = {.length = 5, .text = "a.com"};
        name.text[0] += (char)i;
        assert_int_equal(policy_judge_name(policy, &name).reason, reasons[i]);
    }
}

static void addresses(UNUSED void **state)
{
    expect_verdicts(
        "allow: ['*', '0.0.0.0/0:80', '10.1.0.0/16:5432', 'GET http://10.2.0.1/x', "
        "'169.254.169.254:80']\n"
        "deny: [192.175.48.64/26, 'POST 192.175.48.9', '2002::/16']\n"
        "internal: {'*.corp': [10.1.0.0/16, 'fd77::/64'], m.com: 169.254.0.0/16}",
        "allow https://a.com 192.175.48.1\nno-rule https://192.175.48.1\nallow "
        "http://192.175.48.1\n"
        "internal https://a.com 10.1.0.1\nallow https://db.corp 10.1.0.1\n"
        "allow https://db.corp 64:ff9b::10.1.0.1\nallow https://db.corp fd77::1\n"
        "internal https://db.corp 10.2.0.1\nmetadata https://m.com 169.254.169.254\n"
        "metadata http://169.254.169.254\nmetadata http://[::ffff:a9fe:a9fe]\n"
        "internal http://10.1.0.1\nallow tcp://10.1.0.1:5432\nallow http://10.2.0.1/x\n"
        "no-rule POST http://10.2.0.1/x\ndeny-rule https://a.com 192.175.48.65\n"
        "deny-rule http://[64:ff9b::192.175.48.65]\ndeny-rule https://a.com 2002:c0af:3001::\n"
        "allow http://192.175.48.9\ndeny-rule POST http://192.175.48.9\n"
        "deny-rule https://a.com 192.175.48.9");
    expect_verdicts("allow: 10.0.0.1:25\ndeny: '*:25'", "deny-rule tcp://10.0.0.1:25");
}

static void own_addresses_and_seen_names(UNUSED void **state)
{
    OWNED_POLICY policy = policy_of("allow: ['192.175.48.0/24:80', '192.175.48.2:443']\n"
                                    "deny: [a.com/x, 'POST *']");
    struct attempt attempt;
    struct destination *to = &attempt.url.to;
    attempt_parse("http://192.175.48.2", &attempt);
    assert_int_equal(policy_judge_address(policy, to, &to->host.address, true).reason,
                     REASON_INTERNAL);
    to->port = 443;
    assert_true(verdict_passes(policy_judge_address(policy, to, &to->host.address, true)));
    attempt_parse("https://a.com:8443", &attempt);
    assert_string_equal(policy_judge_seen_name(policy, to).rule, "a.com/x");
    attempt_parse("https://b.com", &attempt);
    assert_true(verdict_passes(policy_judge_seen_name(policy, to)));
}

static void audit_mode_lets_through_only_what_no_rule_names(UNUSED void **state)
{
    expect_verdicts("mode: audit\nallow: GET a.com\ndeny: [b.com, c.com/x]",
                    "allow https://a.com\naudit POST https://a.com\naudit tcp://z.com:22\n"
                    "deny-rule https://b.com\ndeny-rule https://c.com:8443/x\n"
                    "wrong-protocol tcp://c.com:443\ninternal https://z.com 10.0.0.1\n"
                    "internal http://127.0.0.1\nmetadata http://169.254.169.254");
}

static void methods(UNUSED void **state)
{
    expect_verdicts(
        "allow: ['GET,HEAD a.com', a.com/any, WEBSOCKET a.com/ws, b.com, c.com,"
        " WEBSOCKET c.com/ws, WEBSOCKET c.com/no]\n"
        "deny: [POST c.com/x, GET c.com/no, DELETE c.com]",
        "allow HEAD https://a.com\nno-rule POST https://a.com\nno-rule get https://a.com\n"
        "no-rule https://a.com body\nno-rule https://a.com override\n"
        "allow https://a.com/any body\nallow https://a.com/any override\n"
        "no-rule wss://a.com/\nno-rule wss://a.com/any\nallow wss://a.com/ws\n"
        "allow CONNECT wss://a.com/ws body\nno-rule POST wss://a.com/ws\n"
        "no-rule wss://a.com/ws body\nno-rule WEBSOCKET https://a.com/ws\n"
        "allow ws://b.com/\nno-rule wss://c.com/\nallow wss://c.com/ws\n"
        "deny-rule wss://c.com/no\ndeny-rule delete https://c.com\n"
        "deny-rule https://c.com/y override\ndeny-rule https://c.com/x body\n"
        "allow https://c.com/x");
}

static void patterns(UNUSED void **state)
{
    expect_verdicts(
        "allow: [h/a/*/b, h/c/**, h/**/z*.whl, h/exact, h/d/*, h/%2A, h/@s%2fn, GET h/]",
        "allow https://h/a/x/b\nno-rule https://h/a/x/y/b\nno-rule https://h/a//b\n"
        "allow https://h/c\nallow https://h/c/\nallow https://h/c/x%2Fy;v=1//z%20\n"
        "no-rule https://h/cc\nno-rule https://h/C/x\nno-rule https://h/%63/x\n"
        "allow https://h/z.whl\nallow https://h/p/q/z1.whl.whl\n"
        "no-rule https://h/z.php;.whl\nno-rule https://h/z.php%3F.whl\n"
        "no-rule https://h/exact/\nno-rule https://h/d/\nno-rule https://h/d/x%2fy\n"
        "no-rule https://h/d/x%252fy\nno-rule https://h/d/x\\y\nallow https://h/*\n"
        "no-rule https://h/x\nallow https://h/@s%2Fn\nno-rule https://h/@s/n\n"
        "allow https://h/");
}

static void a_plain_dot_segment_is_one_more_reading(UNUSED void **state)
{
    expect_verdicts("allow: [h/flat/**, h/one/*, h/two/*/x, h/as/./sent, h/exact]",
                    "allow https://h/flat/./InRelease\nallow https://h/flat/././a%2Bb.deb\n"
                    "allow https://h/flat/.\nallow https://h/as/./sent\n"
                    "no-rule https://h/one/.\nno-rule https://h/two/./x\n"
                    "no-rule https://h/./exact\nbad-request https://h/flat/./..");
}

static void no_spelling_passes_a_deny_rule(UNUSED void **state)
{
    static const char *const denied[] = {
        "/a/secret",     "/A/SECRET",     "/a/secret/",      "//a///secret",    "/a/%73ecret",
        "/a/%2573ecret", "/a%2fsecret",   "/a%252Fsecret",   "/a\\secret",      "/a%5csecret",
        "/a;x/secret;y", "/a%3bx/secret", "/a;x%2fy/secret", "/a;x\\secret",    "/a/secret.",
        "/a./secret%20", "/a/secret%3Fx", "/a/secret%23x",   "/;x/a/secret",    "/%62/x%2fy/drop",
        "/dir/",         "/@s/n",         "/a/./secret",     "/././a/secret/.", "/a;x/./%73ecret",
    };
    static const char *const unreadable[] = {
        "/x/../a/secret",
        "/a/%2e/secret",
        "/./a/%2e/secret",
        "/a/.;x/secret",
        "/a/./../secret",
        "/a/.%2fsecret",
        "/./a/secret%00",
        "/x/%2e%2E/y",
        "/x/.%252e/y",
        "/x/..;/y",
        "/x/..%2fy",
        "/x\\..\\y",
        "/x/..%20/y",
        "/x/..%3f",
        "/x/%25%32%65%25%32%65",
        "/a/secret%00",
        "/a%0a",
        "/a%03secret",
        "/%c0%ae%c0%ae/y",
        "/a%e0%80%afsecret",
        "/a/sec%ffret",
        "/%u002e",
        "/%25u002e",
        "/%25252e",
        "/a/secret#x",
        "/%",
        "/%2",
        "/a\tb",
        "/;\\%2f%3b%5c//%252f%253b",
    };
    OWNED_POLICY policy = policy_of("allow: [h, 'tcp://h:443', 'h:22']\n"
                                    "deny: [h/a/secret, h/b/*/drop, h/dir/*, h/@s%2fn]");
    for (size_t i = 0; i < ARRAY_LENGTH(denied); i++) {
        OWNED_BUFFER line = repeated("https://h", denied[i], 1, "");
        expect_verdict(policy, buffer_string(&line), "deny-rule");
    }
    for (size_t i = 0; i < ARRAY_LENGTH(unreadable); i++) {
        OWNED_BUFFER line = repeated("https://h", unreadable[i], 1, "");
        expect_verdict(policy, buffer_string(&line), "bad-request");
    }
    expect_verdict(policy, "https://h/a/secrets/.git/a...b/%C3%A9%20x/100%25", "allow");
    expect_verdict(policy, "https://h/dir", "allow");
    expect_verdict(policy, "tcp://h:443", "wrong-protocol");
    expect_verdict(policy, "tcp://h:22", "allow");
    expect_verdicts("allow: h", "allow http://h/../%zz");
}

/* A matcher that backtracked would not finish this. */
static void paths_have_a_limit_and_patterns_do_not_backtrack(UNUSED void **state)
{
    OWNED_BUFFER yaml = repeated("allow: h", "/**/a", 200, "/b\ndeny: h/*a*a*a*a*a*a*a*a*a*a*a*b");
    OWNED_POLICY policy = policy_of(buffer_string(&yaml));
    OWNED_BUFFER deep = repeated("https://h", "/a", PATH_LENGTH_MAX / 2 - 1, "/b");
    OWNED_BUFFER missing = repeated("https://h", "/a", PATH_LENGTH_MAX / 2, "");
    OWNED_BUFFER wide = repeated("https://h/", "a", PATH_LENGTH_MAX - 1, "");
    OWNED_BUFFER over = repeated("https://h/", "a", PATH_LENGTH_MAX, "");
    expect_verdict(policy, buffer_string(&deep), "allow");
    expect_verdict(policy, buffer_string(&missing), "no-rule");
    expect_verdict(policy, buffer_string(&wide), "no-rule");
    expect_verdict(policy, buffer_string(&over), "bad-request");
}

static void only_what_needs_it_is_inspected(UNUSED void **state)
{
    OWNED_POLICY policy = policy_of("allow: [GET a, GET b, b, c, d, e]\ndeny: c/x\n"
                                    "secrets: {T: {to: d}}");
    OWNED_POLICY all = policy_of("inspect: true");
    OWNED_POLICY none = policy_of("allow: a");
    static const bool expected[] = {true, false, true, true, false};
    for (size_t i = 0; i < ARRAY_LENGTH(expected); i++) {
        struct destination to = {{.length = 1, .text = {(char)('a' + i)}}, 443, PROTOCOL_TLS};
        assert_int_equal(policy_inspects(policy, &to), expected[i]);
        assert_true(policy_inspects(all, &to) && !policy_inspects(none, &to));
    }
    assert_true(policy_needs_ca(policy) && policy_needs_ca(all) && !policy_needs_ca(none));
}

static void a_silent_connection_gets_its_likeliest_protocol(UNUSED void **state)
{
    static const struct {
        const char *yaml;
        uint16_t port;
        enum gates_route route;
        enum protocol protocol;
        enum decision decision;
    } cases[] = {
        {"allow: 'tcp://a:443'", 443, ROUTE_RAW, PROTOCOL_TCP, DECISION_ALLOW},
        {"allow: a", 80, ROUTE_READ, PROTOCOL_HTTP, DECISION_ALLOW},
        {"allow: a", 81, ROUTE_REFUSED, PROTOCOL_TCP, DECISION_DENY},
        {"deny: a", 443, ROUTE_REFUSED, PROTOCOL_TLS, DECISION_DENY},
        {"mode: audit", 81, ROUTE_READ, PROTOCOL_TCP, DECISION_AUDIT},
        {"mode: audit\nallow: 'http://a:81'", 81, ROUTE_READ, PROTOCOL_HTTP, DECISION_ALLOW},
        {"mode: audit\ndeny: 'http://a:81/x'", 81, ROUTE_READ, PROTOCOL_TLS, DECISION_AUDIT},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        OWNED_POLICY policy = policy_of(cases[i].yaml);
        struct destination to = {{.length = 1, .text = "a"}, cases[i].port, PROTOCOL_TCP};
        struct verdict verdict;
        assert_int_equal(gates_route(policy, &to, &verdict), cases[i].route);
        assert_int_equal(to.protocol, cases[i].protocol);
        assert_int_equal(verdict.decision, cases[i].decision);
    }
    assert_false(verdict_passes((struct verdict){.decision = DECISION_AUDIT + 1}));
}

static bool goes_to(const struct secret *secret, const char *line)
{
    struct attempt attempt;
    attempt_parse(line, &attempt);
    return secret_matches(secret, &attempt.url.to, &attempt.request);
}

static void secrets_go_only_where_their_rules_say(UNUSED void **state)
{
    static const char yaml[] =
        "allow: 'tcp://a:443'\nsecrets:\n"
        "  B: {to: [GET b/x/**], header: [X-Z, X-Key, x-key], exclusive: yes}\n"
        "  A: {from: 'file:/run/a', to: a}";
    OWNED_POLICY policy = policy_of(yaml);
    struct secret a = policy_secret(policy, 0), b = policy_secret(policy, 1);
    assert_true(a.source == SECRET_FROM_FILE && !a.exclusive && b.exclusive);
    assert_string_equal(b.location, "B");
    assert_true(goes_to(&a, "POST https://a/y") && goes_to(&b, "https://b/x/y"));
    assert_false(goes_to(&a, "http://a") || goes_to(&a, "https://a:8443") ||
                 goes_to(&a, "https://b"));
    assert_false(goes_to(&b, "https://b/x/%2e%2e/y") || goes_to(&b, "https://b/x override"));
    struct destination to = {{.length = 1, .text = "b"}, 8443, PROTOCOL_TLS};
    assert_true(secret_has_host(&b, &to) && !secret_has_host(&a, &to) &&
                policy_inspects(policy, &to));
    assert_true(secret_uses_header(&a, TEXT("Authorization")) &&
                secret_uses_header(&b, TEXT("X-KEY")));
    assert_false(secret_uses_header(&b, TEXT("Authorization")) ||
                 header_is_credential(TEXT("Accept")));
    assert_true(header_is_credential(TEXT("Cookie")));
    expect_verdicts(yaml, "wrong-protocol tcp://a:443\nallow https://a\nno-rule https://b/x");
}

static void suggest_names_the_exact_flag(UNUSED void **state)
{
    static const char *const cases[][2] = {
        {"https://z", "add --allow 'GET https://z/'"},
        {"tcp://z:22", "add --allow z:22"},
        {"tcp://a:443", "add --allow tcp://a:443"},
        {"tcp://[fd77::1]:22", "add --allow '[fd77::1]:22'"},
        {"POST https://a/*/it's$(x)", "add --allow 'POST https://a/%2A/it'\\''s$(x)'"},
        {"wss://a/ws", "add --allow 'WEBSOCKET https://a/ws'"},
        {"https://a/x body", "no method); to allow it, add --allow https://a/x"},
        {"https://a 10.0.0.1", "add --internal a=10.0.0.1/32"},
        {"https://a 169.254.169.254", "can never be opened"},
        {"https://b", "the deny rule 'b' forbids it"},
        {"https://c/../x", "the path holds a dot segment"},
    };
    OWNED_POLICY policy = policy_of("allow: [GET a, c/x]\ndeny: b");
    struct attempt attempt;
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        OWNED_BUFFER line = BUFFER(ADVICE_LENGTH_MAX);
        attempt_parse(cases[i][0], &attempt);
        const struct destination *to = &attempt.url.to;
        struct refusal denial = {attempt_try(policy, &attempt).verdict, to,
                                 to->protocol == PROTOCOL_TCP ? NULL : &attempt.request,
                                 attempt.address.version ? &attempt.address : &to->host.address};
        suggest_line(&denial, &line);
        expect_message(buffer_string(&line), cases[i][1]);
    }
    OWNED_BUFFER line = BUFFER(ADVICE_LENGTH_MAX);
    attempt.url.to.port = 0;
    suggest_line(&(struct refusal){.to = &attempt.url.to}, &line);
    expect_message(buffer_string(&line), "--allow c (with :PORT");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_and_ports),
        cmocka_unit_test(a_name_is_looked_up_only_if_something_could_pass),
        cmocka_unit_test(addresses),
        cmocka_unit_test(own_addresses_and_seen_names),
        cmocka_unit_test(audit_mode_lets_through_only_what_no_rule_names),
        cmocka_unit_test(methods),
        cmocka_unit_test(patterns),
        cmocka_unit_test(a_plain_dot_segment_is_one_more_reading),
        cmocka_unit_test(no_spelling_passes_a_deny_rule),
        cmocka_unit_test(paths_have_a_limit_and_patterns_do_not_backtrack),
        cmocka_unit_test(only_what_needs_it_is_inspected),
        cmocka_unit_test(a_silent_connection_gets_its_likeliest_protocol),
        cmocka_unit_test(secrets_go_only_where_their_rules_say),
        cmocka_unit_test(suggest_names_the_exact_flag),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
