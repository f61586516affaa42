/* Port ranges, wildcards inside a name, and the bound on the work of one verdict. */
#include "rules/lint.h"
#include "rules/secret.h"
#include "tests/unit/rules_fixture.h"

static void a_port_range_is_its_ports_one_by_one(UNUSED void **state)
{
    expect_verdicts(
        "allow: ['tcp://a:5000-5100', 'b:*', 'tcp://c:*', 'GET https://d:8000-8001/x',"
        " '10.0.0.0/8:20-22']\ndeny: 'b:6000-6063'",
        "no-rule tcp://a:4999\nallow tcp://a:5000\nallow tcp://a:5100\n"
        "no-rule tcp://a:5101\nno-rule https://a\n"
        "allow tcp://b:1\nallow tcp://b:65535\nallow https://b\nallow http://b\n"
        "wrong-protocol tcp://b:443\nallow tcp://c:443\n"
        "allow tcp://b:5999\ndeny-rule tcp://b:6000\ndeny-rule https://b:6063\n"
        "allow tcp://b:6064\n"
        "allow https://d:8001/x\nno-rule https://d:8001/y\nwrong-protocol tcp://d:8001\n"
        "allow tcp://10.1.1.1:21\ninternal tcp://10.1.1.1:23");
    expect_verdicts("allow: 'a:*'\ndeny: 'https://a:8000-8001/x'",
                    "wrong-protocol tcp://a:8001\nallow tcp://a:8002");
}

static void a_name_is_refused_once_denies_close_its_whole_range(UNUSED void **state)
{
    OWNED_POLICY policy = policy_of("mode: enforce\nallow: ['a:10-20', 'b:10-20', c]\n"
                                    "deny: ['*:5-14', 'a:15-20', 'b:16-20', 'c:*']");
    static const enum reason expected[] = {REASON_DENY_RULE, REASON_RULE, REASON_DENY_RULE};
    for (size_t i = 0; i < ARRAY_LENGTH(expected); i++) {
        struct host name = {.length = 1, .text = {(char)('a' + i)}};
        assert_int_equal(policy_judge_name(policy, &name).reason, expected[i]);
    }
}

static void the_ports_of_all_layers_are_listed(UNUSED void **state)
{
    struct error error;
    OWNED_POLICY base =
        policy_of("allow: [a, 'b:10-20', 'c:15-30', 'c:12', 'd:65535']\ndeny: 'a:7'");
    OWNED_POLICY own = policy_of("allow: ['a:25-40', 'a:41', 'http://a:81', 'a:5']");
    OWNED_POLICY both = policy_layer(base, own, &error);
    OWNED_BUFFER listed = BUFFER(256);
    size_t position = 0;
    for (struct port_range ports; policy_next_ports(both, &position, &ports);)
        buffer_format(&listed, "%u-%u ", ports.first, ports.last);
    expect_text(buffer_text(&listed), "5-5 10-41 80-81 443-443 65535-65535 ");
}

static void a_star_inside_a_name_stays_in_its_label(UNUSED void **state)
{
    expect_verdicts("allow: ['*.s3.*.cloud.test', 'logs*.blob.test', 'db.*', 192.175.48.1]\n"
                    "deny: ['*-old.blob.test', '.a.*.*.*', '.*.*.*.*:22']\ninternal: "
                    "{'logs*.blob.test': 10.0.0.0/8}",
                    "no-rule https://s3.eu.cloud.test\nno-rule https://b.s3.cloud.test\n"
                    "allow https://logs.blob.test\nallow https://logs7.blob.test 10.0.0.1\n"
                    "no-rule https://logs.x.blob.test\nno-rule https://x.logs.blob.test\n"
                    "no-rule https://xlogs.blob.test\nno-rule https://logsblob.test\n"
                    "deny-rule https://logs-old.blob.test\ndeny-rule https://a.b.c.d\n"
                    "allow https://db.corp\nno-rule https://db\nno-rule https://db.a.b\n"
                    "no-rule tcp://192.175.48.1:22");
    expect_verdicts("allow: '*.s3.*.cloud.test'",
                    "allow https://b.s3.eu.cloud.test\nallow https://a.b.s3.eu.cloud.test\n"
                    "no-rule https://b.s3.eu.x.cloud.test");
}

/* 2,000 rules of the form BEFORE N AFTER, after `start`. */
static struct policy *many_rules(const char *start, const char *before, const char *after)
{
    OWNED_BUFFER yaml = repeated(start, "", 0, "");
    for (int i = 0; i < 2000; i++)
        buffer_format(&yaml, "\n    - '%s%d%s'", before, i, after);
    return policy_of(buffer_string(&yaml));
}

static void rules_with_a_literal_segment_stay_within_the_budget(UNUSED void **state)
{
    OWNED_POLICY policy = many_rules("allow: h\ndeny:", "h/**/x", "/**");
    OWNED_BUFFER passing = repeated("https://h/%2541//b%2Fc", "/a", 4000, "");
    OWNED_BUFFER denied = repeated("https://h/%2541//b%2Fc", "/a", 4000, "/%781999/b");
    expect_verdict(policy, buffer_string(&passing), "allow");
    expect_verdict(policy, buffer_string(&denied), "deny-rule");
}

static void a_verdict_past_the_budget_denies(UNUSED void **state)
{
    OWNED_BUFFER costly = repeated("https://h", "/a", 4000, "/x0");
    static const char *const starts[] = {"allow: h\ndeny:", "mode: audit\ndeny:", "allow:"};
    for (size_t i = 0; i < ARRAY_LENGTH(starts); i++) {
        OWNED_POLICY policy = many_rules(starts[i], "h/**/x", "*/**");
        expect_verdict(policy, buffer_string(&costly), "limit");
        expect_verdict(policy, "https://h/an/ordinary/path/x0", i < 2 ? "deny-rule" : "allow");
    }
    OWNED_POLICY policy = many_rules("secrets:\n  T:\n    to:", "h/**/x", "*/**");
    struct secret secret = policy_secret(policy, 0);
    struct attempt attempt;
    attempt_parse(buffer_string(&costly), &attempt);
    assert_false(secret_matches(&secret, &attempt.url.to, &attempt.request));
}

static void ignore(UNUSED void *context, UNUSED const char *warning)
{
}

static void lint_finds_what_is_indexed_and_limits_its_search_of_the_rest(UNUSED void **state)
{
    OWNED_POLICY indexed = many_rules("allow:\n    - h/a/x7/b", "h/**/x", "/**");
    OWNED_POLICY unindexed = many_rules("allow:\n    - h/a/x0.b", "h/**/x", ".*");
    assert_int_equal(policy_lint(indexed, ignore, NULL), 1);
    assert_int_equal(policy_lint(unindexed, ignore, NULL), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_port_range_is_its_ports_one_by_one),
        cmocka_unit_test(a_name_is_refused_once_denies_close_its_whole_range),
        cmocka_unit_test(the_ports_of_all_layers_are_listed),
        cmocka_unit_test(a_star_inside_a_name_stays_in_its_label),
        cmocka_unit_test(rules_with_a_literal_segment_stay_within_the_budget),
        cmocka_unit_test(a_verdict_past_the_budget_denies),
        cmocka_unit_test(lint_finds_what_is_indexed_and_limits_its_search_of_the_rest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
