#include "audit/learn/learn.h"
#include "audit/learn/path_patterns.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include <cmocka.h>

static void versions_hashes_and_ids_become_wildcards(UNUSED void **state)
{
    static const char *const cases[][2] = {
        {"/", "/"},
        {"/simple/requests/", "/simple/requests/"},
        {"/packages/f9/9b/335f9764261e915ed497fcdeb11df5dfd6f7bf257d4a6a2a686d80da4d54/"
         "requests-2.32.3-py3-none-any.whl",
         "/packages/*/*/*/requests-*"},
        {"/@scope%2fname", "/@scope%2fname"},
        {"/@scope/name/-/name-1.0.0-rc.1.tgz", "/@scope/name/-/name-*"},
        {"/debian/pool/main/libf/libfoo2_1%3a2.3-4_amd64.deb", "/debian/pool/main/libf/libfoo2_*"},
        {"/v2/library/redis/blobs/sha256:e1caac4eb9d2ec24aa36", "/v2/library/redis/blobs/sha256:*"},
        {"/x/text/@v/v0.14.0.zip", "/x/text/@v/*"},
        {"/v1/jobs/f47ac10b-58cc-4372-a567-0e02b2c3d479/log", "/v1/jobs/*/log"},
        {"/v1/batches/msgbatch_Hk3cTjaV5uDC8jWR4ZsDV8d", "/v1/batches/msgbatch_*"},
        {"/repos/acme/app/issues/1234", "/repos/acme/app/issues/*"},
        {"/commit/a1b2c3d", "/commit/*"},
        {"/db/facade/internationalization", "/db/facade/internationalization"},
        {"/a/b;session=1/c", "/a/**"},
        {"/a//b", "/a/**"},
        {"/a/*/b", "/a/**"},
        {"/a/b%2f1.0-2/c", "/a/**"},
        {"/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/b", "/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/**"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        CLEANUP(buffer_free) struct buffer pattern = BUFFER(PATTERN_LENGTH_MAX);
        pattern_from_path(text_of(cases[i][0]), false, &pattern);
        assert_string_equal(buffer_string(&pattern), cases[i][1]);
    }
}

static void encoded_names_are_told_from_ordinary_ones(UNUSED void **state)
{
    static const char *const encoded[] = {
        "4d6f72652064617461.evil.test",
        "mzxw6ytboi2dsnrqgezdgna.evil.test",
        "c2vjcmv0lwtles1ozxjl.evil.test",
        "4d6f7265.20646174.61206f75.evil.test",
        "f47ac10b-58cc-4372-a567-0e02b2c3d479.evil.test",
        "nbswytdpbzxwcmtlzgkq.evil.test",
    };
    static const char *const ordinary[] = {
        "release-assets.githubusercontent.com",        "d2glxqk2uabbnd.cloudfront.net",
        "ec2-3-80-1-2.compute-1.amazonaws.com",        "xn--80aealotwbjpid2k.xn--p1ai",
        "productionresultssa12.blob.core.windows.net", "generativelanguage.googleapis.com",
    };
    for (size_t i = 0; i < ARRAY_LENGTH(encoded); i++) {
        assert_true(name_looks_encoded(text_of(encoded[i])));
        assert_false(name_looks_encoded(text_of(ordinary[i])));
    }
}

static void too_many_routes_are_cut_to_a_common_depth(UNUSED void **state)
{
    CLEANUP(pattern_set_free) struct pattern_set patterns = {0};
    for (int i = 0; i <= PATTERN_SET_MAX; i++) {
        assert_int_equal(patterns.by_pattern.count, i);
        char pattern[32];
        (void)snprintf(pattern, sizeof pattern, "/pool/%c/p%d", 'a' + i % 2, i);
        assert_true(pattern_set_add(&patterns, text_of(pattern), 1U << i % 2, 1));
    }
    assert_int_equal(patterns.by_pattern.count, 2);
    const struct path_pattern *pattern_entry =
        hashmap_get(&patterns.by_pattern, TEXT("/pool/b/**"));
    assert_non_null(pattern_entry);
    assert_int_equal(pattern_entry->methods, 2);
    assert_int_equal(pattern_entry->requests, PATTERN_SET_MAX / 2);
}

static void a_result_may_only_add_rules(UNUSED void **state)
{
    static const struct {
        const char *text;
        bool accepted;
    } cases[] = {
        {"{allow: [b.test], deny: [c.test]}", true},
        {"{allow: [a.test, b.test, z.test], deny: [c.test], presets: [github]}", true},
        {"{allow: [a.test], deny: [c.test]}", false},
        {"{allow: [b.test, c.test]}", false},
        {"{allow: [b.test], deny: [c.test], mode: audit}", false},
        {"{allow: [b.test], deny: [c.test], internal: {b.test: [10.0.0.0/8]}}", false},
        {"{allow: [b.test], deny: [c.test], files: {write: [/]}}", false},
        {"{allow: [b.test], deny: [c.test], secrets: {A: {from: 'file:/a', to: [b.test]}}}", false},
        {"{allow: [b.test], deny: [c.test], secrets: {UNSET: {optional: true, to: [b.test]}}}",
         false},
        {"{allow: [b.test", false},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct error error;
        CLEANUP(learn_job_free)
        struct learn_job job = {
            .existing = text_of(cases[0].text), .path = "policy", .policy = BUFFER(4096)};
        buffer_add(&job.policy, text_of(cases[i].text));
        if (learn_job_check(&job, &error) != cases[i].accepted)
            fail_msg("%s", cases[i].text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(versions_hashes_and_ids_become_wildcards),
        cmocka_unit_test(encoded_names_are_told_from_ordinary_ones),
        cmocka_unit_test(a_result_may_only_add_rules),
        cmocka_unit_test(too_many_routes_are_cut_to_a_common_depth),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
