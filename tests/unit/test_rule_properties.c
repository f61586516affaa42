/* Seeded: the indexed matcher against one written as plainly as the manual reads. */
#include "tests/unit/properties.h"
#include "tests/unit/rules_fixture.h"

#include <fnmatch.h>

#define PICK(...) \
    pick((const char *const[]){__VA_ARGS__}, sizeof((const char *[]){__VA_ARGS__}) / sizeof(char *))
#define SEGMENTS_MAX 4
#define RULES_MAX 12

static unsigned below(size_t bound)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (unsigned)((state >> 33) % bound);
}

static const char *pick(const char *const *choices, size_t count)
{
    return choices[below(count)];
}

/* A rule, or a request. */
struct plain {
    bool denies;
    const char *method, *host, *port;
    const char *segments[SEGMENTS_MAX + 1];
};

static bool plain_path_matches(const char *const *pattern, const char *const *path)
{
    if (!*pattern)
        return !*path;
    if (strcmp(*pattern, "**") == 0)
        return plain_path_matches(pattern + 1, path) ||
               (*path && plain_path_matches(pattern, path + 1));
    return *path && fnmatch(*pattern, *path, 0) == 0 && plain_path_matches(pattern + 1, path + 1);
}

/* A star within a name stays in its label. A leading wildcard stands for any labels. */
static bool plain_host_matches(const char *pattern, const char *host)
{
    if (strcmp(pattern, "*") == 0)
        return true;
    if (pattern[0] == '.' || strncmp(pattern, "*.", 2) == 0) {
        const char *name = strchr(pattern, '.') + 1;
        bool matches = pattern[0] == '.' && plain_host_matches(name, host);
        for (const char *dot = host; (dot = strchr(dot + 1, '.'));)
            matches |= plain_host_matches(name, dot + 1);
        return matches;
    }
    char paths[2][16] = {""};
    for (size_t i = 0; i < 2; i++) {
        const char *name = i ? host : pattern;
        for (size_t j = 0; name[j]; j++)
            paths[i][j] = name[j] == '.' ? '/' : name[j];
    }
    return fnmatch(paths[0], paths[1], FNM_PATHNAME) == 0;
}

static bool plain_matches(const struct plain *rule, const struct plain *request)
{
    bool host = plain_host_matches(rule->host, request->host);
    bool port = rule->port[0] ? strcmp(rule->port, request->port) == 0
                              : rule->denies || strcmp(request->port, ":443") == 0;
    port |= strcmp(rule->port, ":*") == 0 ||
            (strcmp(rule->port, ":444-8443") == 0 && strcmp(request->port, ":8443") == 0);
    return host && port && (!rule->method[0] || strcmp(rule->method, request->method) == 0) &&
           (!rule->segments[0] || plain_path_matches(rule->segments, request->segments));
}

static void plain_spell(const struct plain *plain, struct buffer *out)
{
    buffer_format(out, "%s%s%s%s", plain->method, plain->port[0] ? "https://" : "", plain->host,
                  plain->port);
    for (const char *const *segment = plain->segments; *segment; segment++)
        buffer_format(out, "/%s", *segment);
}

static struct policy *random_policy(struct plain *rules, size_t count)
{
    OWNED_BUFFER allows = repeated("allow:\n", "", 0, "");
    OWNED_BUFFER denies = repeated("deny:\n", "", 0, "");
    for (struct plain *rule = rules; rule < rules + count; rule++) {
        *rule = (struct plain){.denies = below(4) == 0};
        rule->method = PICK("", "GET ", "PUT ");
        rule->host = PICK("a", "b.a", "ba", "*.a", ".a", ".b.a", "*.b.a", "*", "b*", "c.*.a",
                          "*.*b.a", ".b*.*");
        rule->port = PICK("", ":443", ":8443", ":*", ":444-8443");
        for (size_t i = 0, depth = below(SEGMENTS_MAX + 1); i < depth; i++)
            rule->segments[i] = PICK("x", "xy", "*", "**", "**", "x*", "*y*x");
        struct buffer *list = rule->denies ? &denies : &allows;
        buffer_add(list, TEXT("- '"));
        plain_spell(rule, list);
        buffer_add(list, TEXT("'\n"));
    }
    buffer_add(&allows, buffer_text(&denies));
    assert_true(property_policy(buffer_text(&allows)));
    return policy_of(buffer_string(&allows));
}

static bool compare_one_request(const struct policy *policy, const struct plain *rules,
                                size_t count)
{
    struct plain request = {.method = PICK("GET ", "PUT ")};
    request.host = PICK("a", "b.a", "ba", "c.b.a", "c", "c.c.b.a", "b.c");
    request.port = PICK(":443", ":8443");
    for (size_t i = 0, depth = 1 + below(SEGMENTS_MAX); i < depth; i++)
        request.segments[i] = PICK("x", "xy", "yyx", "y");
    bool found[2] = {false, false};
    for (size_t i = 0; i < count; i++)
        found[rules[i].denies] |= plain_matches(&rules[i], &request);
    OWNED_BUFFER line = BUFFER(256);
    plain_spell(&request, &line);
    struct attempt attempt;
    attempt_parse(buffer_string(&line), &attempt);
    bool passes = verdict_passes(attempt_try(policy, &attempt).verdict);
    if (passes != (found[0] && !found[1]))
        fail_msg("the matchers disagree on %s", buffer_string(&line));
    struct verdict verdict = policy_judge_request(policy, &attempt.url.to, &attempt.request);
    assert_int_equal(verdict_passes(verdict), passes);
    assert_int_equal(verdict.reason == REASON_DENY_RULE, found[1]);
    assert_true(!passes || verdict_passes(policy_judge_name(policy, &attempt.url.to.host)));
    return passes;
}

static void the_matcher_agrees_with_a_naive_one(UNUSED void **state)
{
    size_t passed = 0;
    for (size_t round = 0; round < 1500; round++) {
        struct plain rules[RULES_MAX];
        size_t count = 1 + below(RULES_MAX);
        OWNED_POLICY policy = random_policy(rules, count);
        for (size_t i = 0; i < 30; i++)
            passed += compare_one_request(policy, rules, count);
    }
    assert_in_range(passed, 3000, 40000);
}

static void canonicalising_twice_changes_nothing(UNUSED void **state)
{
    size_t accepted = 0;
    for (size_t round = 0; round < 20000; round++) {
        OWNED_BUFFER rule = BUFFER(512);
        buffer_add(&rule, text_of(PICK("", "", "get ", "PUT, GET\t", "X-Y ")));
        buffer_add(&rule, text_of(PICK("", "HTTPS://", "http://", "tcp://")));
        buffer_add(&rule,
                   text_of(PICK("A.b.", "*.\xc3\x9c", "*", ".a", "a*.*", "10.0.0.0", "10.0.0.0/8",
                                "::1", "[::ffff:1.2.3.4]", "2002:a00::/24", "get")));
        buffer_add(&rule, text_of(PICK("", "", ":80", ":443", ":81", ":*", ":80-443")));
        for (size_t i = below(7); i > 0; i--)
            buffer_add(&rule,
                       text_of(PICK("/", "/", "/", "a", "32", "*", "%2f", "%25", "2e", ".", ";",
                                    "\\", "\xc3\xa9", "'", "\"", ":", "%3F", "://", "@")));
        accepted += property_rule(buffer_text(&rule));
    }
    assert_in_range(accepted, 3000, 19000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_matcher_agrees_with_a_naive_one),
        cmocka_unit_test(canonicalising_twice_changes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
