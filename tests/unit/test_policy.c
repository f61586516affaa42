#include "rules/lint.h"
#include "rules/preset.h"
#include "rules/secret.h"
#include "tests/unit/rules_fixture.h"

static void expect_refused(struct text yaml, const char *part)
{
    struct error error;
    OWNED_POLICY policy = policy_parse(yaml, &error);
    expect_message(policy ? "it was taken" : error.message, part);
}

static void errors_give_place_and_remedy(UNUSED void **state)
{
    static const char *const cases[][2] = {
        {"allow:\n  - *.a.com", "policy:2:5: YAML reads an unquoted *"},
        {"allow:\n  - *a", "put quotes around"},
        {"allow:\n\t- a.com", "policy:2:1: YAML does not take a tab"},
        {"alow: [a]", "policy:1:1: the key 'alow' is unknown; did you mean 'allow'?"},
        {"limits: {zzzzzzzzzz: 1}", "connections, connections_per_second, upload"},
        {"deny: [a]\nDENY: [b]", "policy:2:1: the key 'DENY' is repeated"},
        {"internal: {a: 10.0.0.1, a: 10.0.0.2}", "is repeated"},
        {"deny:\n  - a\n  - b c", "policy:3:5: rule 'b c'"},
        {"deny:\n  - !a.com", "tags"},
        {"deny: &x [a]", "anchors"},
        {"deny:\n  - a.com: 443", "remove the space after the colon"},
        {"deny: [[a]]", "not a list"},
        {"deny: [GET,HEAD a.com]", "put quotes around a rule that has commas"},
        {"deny: ['a'\nallow: b", "starts on line 1"},
        {"deny: a\n---\nallow: b", "second document"},
        {"a.com\nb.com", "--allow-file"},
        {"deny: a\n# caf\xe9 x", "policy:2:"},
        {"mode:\xc2\xa0x", "no-break space"},
        {"// hosts\n{}", "use #"},
        {"```yaml\nallow: a", "Markdown fence"},
        {"apiVersion: v1\nkind: ConfigMap", "policy:1:1: this is a Kubernetes manifest"},
        {"{\"kind\": \"NetworkPolicy\"}", "Kubernetes manifest"},
        {"allow: a.com b.com", "more than one host"},
        {"version: 2", "only version 1"},
        {"mode: learn", "enforce or audit"},
        {"locked: maybe", "true or false"},
        {"limits: 5", "keys belong here"},
        {"limits: {upload: 50M}", "50MB"},
        {"limits: {upload: 1.5}", "50MB"},
        {"limits: {upload: 99999999TiB}", "50MB"},
        {"limits: {memory: 16MB}", "at least 16MiB"},
        {"limits: {connections: 0}", "unlimited"},
        {"cut_on: metadat", "did you mean metadata?"},
        {"cut_on: zzzzzzzzzzzzzz", "as the log spells it"},
        {"internal: {a: []}", "no range"},
        {"internal: {a: 10.1.2.3/16}", "not a range"},
        {"internal: {'a:80': 10.0.0.1}", "name or wildcard alone"},
        {"secrets: {T: {from: 'env:T'}}", "goes nowhere"},
        {"secrets: {T: {from: hunter2, to: a}}", "never holds a secret's value"},
        {"secrets: {T: {from: 'file:', to: a}}", "file:PATH"},
        {"secrets: {T: {from: 'env:$T', to: a}}", "no $"},
        {"secrets: {T: {to: 'http://a'}}", "only over TLS"},
        {"secrets: {T: {to: a, header: 'A: b'}}", "header's name"},
        {"secrets: {T: {to: a, header: Host}}", "routes the request"},
        {"presets: pipy", "did you mean 'pypi'?"},
        {"presets: zzzzzzzz", "postern presets"},
        {"presets: 'npm:@a/b'", "npm config get registry"},
        {"presets: 'cargo:serde'", "cannot be narrowed"},
        {"presets: 'github:acme'", "github:OWNER/REPO"},
        {"presets: 'pypi:'", "pypi:NAME"},
        {"presets: 'pypi:..'", "pypi:NAME"},
        {"presets: 'openai@https://a'", "takes no URL"},
        {"presets: 'npm@a.com'", "https://"},
        {"presets: 'npm@https://u:p@a.com'", "password"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
        expect_refused(text_of(cases[i][0]), cases[i][1]);
    expect_refused(TEXT("\xff\xfe\x00\xd8"
                        "a\0"),
                   "neither UTF-8 nor UTF-16");
    OWNED_BUFFER nested = repeated("allow: ", "[", 1000000, "");
    expect_refused(buffer_text(&nested), "not a list");
}

static void expect_serialized(const struct policy *policy, const char *expected)
{
    OWNED_BUFFER text = BUFFER(POLICY_TEXT_MAX);
    assert_non_null(policy);
    policy_serialize(policy, &text);
    expect_text(buffer_text(&text), expected);
}

static void the_canonical_text_is_stable(UNUSED void **state)
{
    static const char canonical[] =
        "version: 1\nmode: audit\ninspect: false\nlimits:\n  connections: 5\n  upload: 1536MiB\n"
        "  download: unlimited\n  log: 1000B\ncut_on:\n  - metadata\n"
        "allow:\n  - \"*.a\"\n  - \"https://api.openai.com\"\n  - \"b/\\u0022\"\n"
        "internal:\n  \"b\":\n    - \"10.0.0.0/8\"\n    - \"fd77::1\"\n"
        "secrets:\n  \"T\":\n    from: \"file:/\\U0001f511\"\n    to:\n      - \"b\"\n"
        "    header:\n      - \"x-a\"\n    exclusive: true\n";
    OWNED_POLICY typed = policy_of(
        "{Secrets: {T: {exclusive: true, header: X-A, to: B, from: 'file:/\xf0\x9f\x94\x91'}}, "
        "allow: ['b/\"', '*.A', '*.a'], presets: openai, deny: , cut_on: metadata, inspect: no, "
        "internal: {b: ['fd77::1', 10.0.0.0/8]}, mode: AUDIT, $schema: x, "
        "limits: {log: 1 kB, upload: 1.5GiB, download: unlimited, connections: 5}}");
    OWNED_POLICY again = policy_of(canonical);
    OWNED_POLICY wide = policy_parse(TEXT("#\0=\xd8\x11\xdd\n\0d\0e\0n\0y\0:\0 \0\xfc\0"), NULL);
    expect_serialized(typed, canonical);
    expect_serialized(again, canonical);
    expect_serialized(wide, "version: 1\ndeny:\n  - \"xn--tda\"\n");
    struct digest digest;
    assert_true(policy_digest(typed, &digest));
    assert_string_equal(digest.hex, digest_of(text_of(canonical)).hex);
}

static void layers_add_up(UNUSED void **state)
{
    struct error error;
    struct policy *base = policy_of("allow: [a, '*:22', 10.0.0.0/8]\ndeny: b\ncut_on: metadata\n"
                                    "limits: {upload: 5, connections: 9}\nsecrets: {Z: {to: a}}");
    OWNED_POLICY own =
        policy_of("allow: [a, b]\nmode: audit\nlimits: {upload: 7}\nsecrets: {A: {to: a}}");
    OWNED_POLICY grants = policy_from_rules((const char *[]){"192.175.48.1:22"}, 1, &error);
    OWNED_POLICY two = policy_layer(base, own, &error);
    policy_release(policy_retain(base));
    policy_release(base);
    OWNED_POLICY three = policy_layer(two, grants, &error);
    expect_verdict(three, "https://b", "deny-rule");
    expect_verdict(three, "https://c", "audit");
    expect_verdict(three, "tcp://192.175.48.1:22", "allow");
    struct policy_limits limits = policy_limits(three);
    assert_true(limits.upload == 7 && limits.connections == 9 && limits.download == LIMIT_NONE);
    assert_int_equal(limits.memory, 256 << 20);
    assert_true(policy_cuts_on(three, REASON_METADATA) && !policy_cuts_on(three, REASON_INTERNAL));
    assert_int_equal(policy_secret(three, 1).layer, 1);
    size_t ranges = 0, rules = 0, position = 0;
    for (struct address_range range; policy_next_range(three, &position, &range);)
        ranges += range.prefix;
    position = 0;
    for (struct rule_summary rule; policy_next_rule(three, &position, &rule);)
        rules += rule.denies ? 100 : 1;
    assert_true(ranges == 8 + 32 && rules == 106);
    assert_null(policy_layer(three, grants, &error));
    assert_null(policy_layer(two, own, &error));
    expect_message(error.message, "a secret named A too");
}

static void a_locked_policy_can_only_be_tightened(UNUSED void **state)
{
    static const char *const looser[] = {
        "mode: audit",
        "inspect: false",
        "locked: false",
        "limits: {upload: 6}",
        "limits: {memory: 257MiB}",
        "limits: {connections: unlimited}",
        "internal: {a: 10.0.0.1}",
        "allow: '10.0.0.1:22'",
    };
    struct error error;
    OWNED_POLICY base = policy_of("locked: true\ninspect: true\nlimits: {upload: 5}");
    OWNED_POLICY tighter = policy_of("limits: {upload: 4}\nallow: 192.175.48.2");
    OWNED_POLICY both = policy_layer(base, tighter, &error);
    assert_int_equal(policy_limits(both).upload, 4);
    for (size_t i = 0; i < ARRAY_LENGTH(looser); i++) {
        OWNED_POLICY own = policy_of(looser[i]);
        assert_true(!policy_layer(base, own, &error) && !policy_layer(both, own, &error));
        expect_message(error.message, "locked");
    }
    struct attempt own;
    attempt_parse("http://192.175.48.2", &own);
    assert_false(
        verdict_passes(policy_judge_address(both, &own.url.to, &own.url.to.host.address, true)));
}

static void presets_read_and_do_not_write(UNUSED void **state)
{
    expect_verdicts("presets: [github, pypi, go, 'npm@https://r.test/npm/']",
                    "allow POST https://github.com/a/b.git/git-upload-pack\n"
                    "no-rule POST https://github.com/a/b.git/git-receive-pack\n"
                    "no-rule POST https://api.github.com/gists\nno-rule tcp://github.com:22\n"
                    "no-rule POST https://upload.pypi.org/legacy/\n"
                    "no-rule https://storage.googleapis.com/mine/x\n"
                    "allow https://r.test/npm/@a%2fb\nno-rule PUT https://r.test/npm/b\n"
                    "allow POST https://r.test/npm/-/npm/v1/security/advisories/bulk");
    expect_verdicts("presets: ['github:a/b.git', 'npm:@s/n,left-pad@http://r.test:81',"
                    " 'pypi:Zope_.Interface@https://m.test/py/simple/']",
                    "allow https://github.com/a/b.git/info/refs\nno-rule https://github.com/a/bb\n"
                    "allow http://r.test:81/@s%2fn\nallow http://r.test:81/@s/n/-/n-1.tgz\n"
                    "allow http://r.test:81/left-pad\nno-rule http://r.test:81/@s%2fm\n"
                    "allow https://m.test/py/simple/zope-interface/\n"
                    "allow https://m.test/py/packages/x.whl\nno-rule https://m.test/py/simple/x/\n"
                    "no-rule https://pypi.org/simple/zope-interface/");
}

static void collect(void *buffer, const char *warning)
{
    buffer_format(buffer, "%s\n", warning);
}

/* `part` NULL expects none. */
static void expect_warning(const char *yaml, const char *part)
{
    OWNED_POLICY policy = policy_of(yaml);
    OWNED_BUFFER warnings = BUFFER(65536);
    size_t count = policy_lint(policy, collect, &warnings);
    if (part)
        expect_message(buffer_string(&warnings), part);
    else if (count > 0)
        fail_msg("%s: %s", yaml, buffer_string(&warnings));
}

static void every_preset_loads_without_warnings(UNUSED void **state)
{
    assert_int_equal(preset_count(), 15);
    for (size_t i = 0; i < preset_count(); i++) {
        struct error error;
        struct preset_summary preset;
        assert_true(preset_describe(i, &preset, &error) && preset.description[0]);
        OWNED_BUFFER yaml = BUFFER(256);
        buffer_format(&yaml, "presets:\n- %s\n", preset.needs_url ? "" : preset.name);
        if (preset.takes_url)
            buffer_format(&yaml, "- %s@https://mirror.test/\n", preset.name);
        expect_warning(buffer_string(&yaml), NULL);
    }
}

static void doubtful_rules_are_warned_of(UNUSED void **state)
{
    static const char *const cases[][2] = {
        {"allow: [.a.com, '*.a.com']", "'*.a.com' is shadowed by '.a.com'"},
        {"allow: [GET a.com/x/y/**, 'GET,PUT a.com/x/**']", "'GET a.com/x/y/**' is shadowed"},
        {"allow: ['10.0.0.0/8:22', '10.1.0.0/16:22']", "'10.1.0.0/16:22' is shadowed"},
        {"allow: 'x.a.com:22'\ndeny: '*.a.com'", "unreachable"},
        {"allow: ['a.com:5000-5100', 'a.com:5050-5060']", "'a.com:5050-5060' is shadowed"},
        {"allow: ['a.com:*', a.com]", "'a.com' is shadowed by 'a.com:*'"},
        {"allow: 'a.com:5-6'\ndeny: 'a.com:1-9'", "unreachable"},
        {"allow: ['l*.a.com', 'log*s.a.com']", "'log*s.a.com' is shadowed by 'l*.a.com'"},
        {"allow: x.s3.eu.a.com\ndeny: '*.s3.*.a.com'", "unreachable"},
        {"allow: '*example.com'", "public suffix"},
        {"allow: 'example.*'", "public suffix"},
        {"allow: 'logs*.blob.core.windows.net'", "shared hosting"},
        {"allow: 'github.com:20-25'\npresets: github", "'github.com:20-25' undoes"},
        {"allow: 'a.com:8000-9000'\ndeny: a.com/x", "cannot see inside"},
        {"allow: [a.com/**/x/**, a.com/**/y/**, a.com/a/y/b]", "'a.com/a/y/b' is shadowed"},
        {"allow: ['a.com:*', 'tcp://a.com:440-450', 'l*.a.com', '*s.a.com', '*.l*.a.com']\ndeny: "
         "'a.com:1-445'",
         NULL},
        {"allow: 169.254.169.254", "never be opened"},
        {"deny: [a.com, a.com/x]", "the deny rule 'a.com/x' is shadowed"},
        {"allow: 'a.com:8443'\ndeny: a.com/x", "cannot see inside"},
        {"allow: github.com\npresets: github", "undoes the read-only preset github"},
        {"allow: 'github.com:22'\npresets: github", "'github.com:22' undoes"},
        {"presets: [github, 'github:a/b']", "preset github: "},
        {"presets: [github, gradle]", NULL},
        {"allow: '*.github.io'", "shared hosting"},
        {"allow: s3.amazonaws.com", "shared hosting"},
        {"deny: PSOT a.com", "unusual method PSOT"},
        {"internal: {a: 10.0.0.1}", "allows nothing by itself"},
        {"internal: {a: 169.254.0.0/16}", "never be opened"},
        {"allow: '*'\nsecrets: {T: {to: a.com}}", "open egress beside the secret T"},
        {"allow: [a.com, b.com]\nsecrets: {T: {to: a.com}}", "'b.com' is writable"},
        {"mode: audit\nsecrets: {T: {to: a.com}}", "audit mode is open egress"},
        {"secrets: {T: {to: a.com}}", "allows nothing by itself"},
        {"secrets: {T: {to: '*.github.io'}}", "anyone can receive it"},
        {"allow: [a.com, GET b.com]\npresets: pypi\nsecrets: {T: {to: a.com}}", NULL},
        {"allow: [a.com, '*.a.com', 'a.com:22', b.com/*/z, b.com/**/y/z, WEBSOCKET b.com/x/z]",
         NULL},
        {"allow: [b.com/x/*, b.com/x/**/y, s3.amazonaws.com/mine/**, c.com]\ndeny: POST c.com",
         NULL},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
        expect_warning(cases[i][0], cases[i][1]);
}

static void expect_limit(const char *before, const char *format_before, const char *format_after,
                         size_t most, const char *after)
{
    OWNED_BUFFER yaml = repeated(before, "", 0, "");
    for (size_t i = 0; i <= most; i++) {
        size_t length = buffer_length(&yaml);
        if (i == most) {
            buffer_add(&yaml, text_of(after));
            policy_release(policy_of(buffer_string(&yaml)));
            buffer_truncate(&yaml, length);
        }
        buffer_format(&yaml, "%s%zu%s", format_before, i, format_after);
    }
    buffer_add(&yaml, text_of(after));
    expect_refused(buffer_text(&yaml), "more than");
}

static void a_policy_has_limits(UNUSED void **state)
{
    expect_limit("secrets:\n", "  S", ": {to: a}\n", SECRETS_MAX, "");
    expect_limit("secrets: {T: {to: a, header: [", "h", ",", SECRET_HEADERS_MAX, "]}}");
    struct error error;
    CLEANUP(builder_free) struct policy_builder *builder = builder_new();
    for (size_t i = 0; i < POLICY_RULES_MAX; i++)
        assert_true(builder_allow(builder, TEXT("a"), &error));
    assert_false(builder_deny(builder, TEXT("a"), &error));
    expect_message(error.message, "more than 1000000 rules");
}

static void sources_refuse_what_they_do_not_know(UNUSED void **state)
{
    static const char *const bad[] = {"[]",
                                      "{\"denny\": []}",
                                      "{\"deny\": [1]}",
                                      "{\"audit\": 1}",
                                      "{\"internal\": \"a\"}",
                                      "{\"secret\": \"T\"}"};
    struct error error;
    for (size_t i = 0; i < ARRAY_LENGTH(bad); i++) {
        json_auto_t *sources = json_loads(bad[i], 0, NULL);
        assert_null(policy_from_sources(sources, &error));
    }
    json_auto_t *files = json_pack("{s:s,s:[s]}", "policy", "/p", "allow-file", "/q");
    size_t position = 0;
    assert_string_equal(sources_next_file(files, &position), "/p");
    assert_string_equal(sources_next_file(files, &position), "/q");
    assert_null(sources_next_file(files, &position));
}

static void flags_and_lists_add_to_a_file(UNUSED void **state)
{
    struct error error;
    CLEANUP(builder_free) struct policy_builder *builder = builder_new();
    assert_int_equal(setenv("HOME", "/home/me", 1), 0);
    assert_true(builder_yaml(
        builder,
        TEXT("mode: enforce\nsecrets: {A: {from: 'file:~/a', to: a}, B: {from: 'file:b', to: b}}"),
        "/etc/p.yaml", &error));
    assert_true(
        builder_list(builder, TEXT("# list\r\n\xc2\xa0\tc\t# why\r\n\r\nd/x#top"), "l", &error));
    assert_true(builder_internal(builder, TEXT("c=10.0.0.1, 10.0.0.2"), &error));
    assert_true(builder_secret(builder, TEXT("B=c"), &error));
    builder_set_mode(builder, MODE_AUDIT);
    builder_set_inspect(builder, true);
    OWNED_POLICY policy = builder_finish(&builder, &error);
    expect_serialized(
        policy, "version: 1\nmode: audit\ninspect: true\nallow:\n  - \"c\"\n  - \"d/x\"\n"
                "internal:\n  \"c\":\n    - \"10.0.0.1\"\n    - \"10.0.0.2\"\nsecrets:\n"
                "  \"A\":\n    from: \"file:/home/me/a\"\n    to:\n      - \"a\"\n"
                "  \"B\":\n    from: \"file:/etc/b\"\n    to:\n      - \"b\"\n      - \"c\"\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(errors_give_place_and_remedy),
        cmocka_unit_test(the_canonical_text_is_stable),
        cmocka_unit_test(flags_and_lists_add_to_a_file),
        cmocka_unit_test(layers_add_up),
        cmocka_unit_test(a_locked_policy_can_only_be_tightened),
        cmocka_unit_test(presets_read_and_do_not_write),
        cmocka_unit_test(every_preset_loads_without_warnings),
        cmocka_unit_test(doubtful_rules_are_warned_of),
        cmocka_unit_test(a_policy_has_limits),
        cmocka_unit_test(sources_refuse_what_they_do_not_know),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
