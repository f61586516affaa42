/* Seeded random logs, of every kind of record that learning looks at. */
#include "base/buffer.h"
#include "tests/unit/properties_log.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#define LOGS 250
#define PICK(seed, choices) choices[(size_t)rand_r(seed) % ARRAY_LENGTH(choices)]

static const char *const hosts[] = {
    "a.test",
    "b.test",
    "pypi.org",
    "files.pythonhosted.org",
    "github.com",
    "api.github.com",
    "null",
    "_x.a.test",
    "192.175.48.9",
    "10.77.0.9",
    "2620:4f:8000::9",
    "169.254.77.7",
    "4d6f72652064617461206f7574.a.test",
    "not a name",
    "x\\n- '*'",
};
static const char *const places[] = {
    "443,\"proto\":\"tls\"", "443,\"proto\":\"tls\"",  "443,\"proto\":\"tls\"",
    "80,\"proto\":\"http\"", "8443,\"proto\":\"tls\"", "443,\"proto\":\"http\"",
};
static const char *const verdicts[] = {
    "audit\",\"reason\":\"no-rule", "audit\",\"reason\":\"no-rule", "audit\",\"reason\":\"no-rule",
    "allow\",\"reason\":\"rule",    "allow\",\"reason\":\"rule",    "deny\",\"reason\":\"no-rule",
};
static const char *const rare_verdicts[] = {
    "deny\",\"reason\":\"deny-rule", "deny\",\"reason\":\"internal", "deny\",\"reason\":\"metadata",
    "deny\",\"reason\":\"limit",     "allow\",\"reason\":\"novel",
};
static const char *const methods[] = {"GET", "GET", "GET", "HEAD", "POST", "PUT", "BREW", "get"};
static const char *const extras[] = {
    ",\"body\":true",      ",\"override\":true",      ",\"websocket\":true",
    ",\"truncated\":true", ",\"addr\":\"10.77.0.9\"", ",\"addr\":\"192.175.48.9\"",
    ",\"count\":9",
};
static const char *const segments[] = {
    "a",         "b",          "simple",    "dists",
    "InRelease", "-",          "x-1.0.tgz", "git-upload-pack",
    "v2",        "v2.1",       "ab",        "0123456789abcdef0123",
    "@s%2fn",    "@s%2Fn-1.2", "",          "a%20b",
    "a:",        "a,b",        "a*",        "**",
    "a;b",       "a\\\\b",     "%41",       "%2541",
    "%",         "..",         "%2e",       "a #b",
    "\\u00e9",   "'\\\"",      "{a}",       ".1",
    "a.",
};
static const char *const existing[] = {
    "",
    "allow: [a.test, 'GET b.test/a/**']\npresets: pypi\n",
    "# Ours\nallow:\n- GET,HEAD https://a.test\ndeny: [api.github.com]\n",
    "internal: {a.test: 10.77.0.0/24}\nallow: 10.77.0.9:443\n",
};

static void add_record(struct buffer *log, unsigned *seed, const char *host)
{
    int kind = rand_r(seed) % 12;
    const char *event = kind < 7 ? "request" : kind < 10 ? "connect" : kind < 11 ? "dns" : "close";
    buffer_format(log, "{\"event\":\"%s\",\"decision\":\"%s\",\"host\":\"%s\",\"port\":%s", event,
                  rand_r(seed) % 40 ? PICK(seed, verdicts) : PICK(seed, rare_verdicts), host,
                  kind == 9 && rand_r(seed) % 3 == 0 ? "22,\"proto\":\"tcp\"" : PICK(seed, places));
    buffer_format(log, ",\"inspected\":%s,\"bytes_out\":%d,\"method\":\"%s\",\"path\":\"",
                  rand_r(seed) % 4 ? "true" : "false", rand_r(seed) % 20000, PICK(seed, methods));
    for (int depth = 1 + rand_r(seed) % (rand_r(seed) % 20 ? 4 : 30); depth > 0; depth--)
        buffer_format(log, "/%s", PICK(seed, segments));
    buffer_format(log, "\"%s}\n", rand_r(seed) % 8 ? "" : PICK(seed, extras));
}

static void make_log(struct buffer *log, unsigned seed)
{
    if (rand_r(&seed) % 2)
        buffer_add(log, TEXT("{\"event\":\"start\",\"inspect\":true}\n"));
    for (int site = rand_r(&seed) % 5; site >= 0; site--) {
        const char *host = PICK(&seed, hosts);
        for (int count = rand_r(&seed) % (rand_r(&seed) % 8 ? 8 : 200); count >= 0; count--)
            add_record(log, &seed, host);
    }
    for (int name = rand_r(&seed) % 9; name > 0; name--)
        buffer_format(log,
                      "{\"event\":\"connect\",\"decision\":\"audit\",\"reason\":\"no-rule\","
                      "\"host\":\"cdn%d.a.test\",\"port\":443,\"proto\":\"tls\"}\n",
                      name);
}

static void a_learnt_policy_allows_its_log(UNUSED void **state)
{
    size_t checked = 0;
    for (unsigned seed = 0; seed < LOGS; seed++) {
        CLEANUP(buffer_free) struct buffer log = BUFFER(1 << 20);
        make_log(&log, seed);
        checked += property_learnt_policy(buffer_text(&log),
                                          text_of(existing[seed % ARRAY_LENGTH(existing)]));
    }
    assert_true(checked > (size_t)LOGS * 10);
}

static void what_is_printed_of_a_hostile_log_is_harmless(UNUSED void **state)
{
    for (unsigned seed = LOGS; seed < LOGS + 40; seed++) {
        CLEANUP(buffer_free) struct buffer log = BUFFER(1 << 20);
        make_log(&log, seed);
        assert_true(property_log(buffer_text(&log)));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_learnt_policy_allows_its_log),
        cmocka_unit_test(what_is_printed_of_a_hostile_log_is_harmless),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
