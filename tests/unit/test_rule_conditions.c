/* Rules with ref=, delete=, tool= and method=. */
#include "rules/lint.h"
#include "rules/rule.h"
#include "rules/secret.h"
#include "rules/suggest.h"
#include "tests/unit/rules_fixture.h"

#define REPO "https://git.test/acme/app"
#define PUSH_URL REPO ".git/git-receive-pack"
#define UPDATE(name) API_GIT, ((struct action){ACTION_UPDATE_REF, TEXT(name)})
#define DELETE(name) API_GIT, ((struct action){ACTION_DELETE_REF, TEXT(name)})
#define CALL(name) API_MCP, ((struct action){ACTION_TOOL, TEXT(name)})
#define METHOD(name) API_MCP, ((struct action){ACTION_METHOD, TEXT(name)})
#define HOSTED(name) API_INFERENCE, ((struct action){ACTION_TOOL, TEXT(name)})

static struct attempt post(const char *url, enum request_api api, struct action action)
{
    struct attempt attempt;
    attempt_parse(url, &attempt);
    attempt.request.method = TEXT("POST");
    attempt.request.has_body = true;
    attempt.request.api = api;
    attempt.request.action = action;
    return attempt;
}

/* As the proxy does: the head, then what the body must be read as, then the action. */
static const char *outcome(const char *yaml, const char *url, enum request_api api,
                           struct action action)
{
    OWNED_POLICY policy = policy_of(yaml);
    struct attempt attempt = post(url, API_NONE, (struct action){0});
    struct verdict verdict = attempt_try(policy, &attempt).verdict;
    if (!verdict_passes(verdict))
        return "head";
    enum request_api needed = policy_body_api(policy, &attempt.url.to, &attempt.request);
    if (needed == API_NONE)
        return "unread";
    attempt = post(url, needed, needed == api ? action : (struct action){0});
    verdict = attempt_try(policy, &attempt).verdict;
    return verdict_passes(verdict) ? decision_name(verdict.decision) : reason_name(verdict.reason);
}

#define EXPECT(expected, ...) assert_string_equal(outcome(__VA_ARGS__), expected)

static void conditions_have_one_canonical_form(void **state UNUSED)
{
    static const char *const cases[][2] = {
        {"push  git.test/a/b.git/\tREF=refs/heads/z, a/**,z Delete=TRUE ref=refs/tags/*",
         "PUSH git.test/a/b ref=a/**,refs/tags/*,z delete=true"},
        {"PUSH https://git.test ref=x delete=false", "PUSH https://git.test/** ref=x"},
        {"PUSH git.test/a ref=refs/heads/refs/x,é#1,%41%2c",
         "PUSH git.test/a ref=%C3%A9#1,A%2C,refs/heads/refs/x"},
        {"mcp m.test/mcp method=resources/* tool=b,a*",
         "MCP m.test/mcp tool=a*,b method=resources/*"},
        {"POST a.test/v1/messages tool=web_search", "POST a.test/v1/messages tool=web_search"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases) * 2; i++) {
        struct error error;
        CLEANUP(pointer_free) struct rule *rule = rule_parse(text_of(cases[i / 2][i % 2]), &error);
        assert_string_equal(rule ? rule->text : error.message, cases[i / 2][1]);
    }
}

static void a_mistake_in_a_condition_is_named(void **state UNUSED)
{
    static const char *const cases[][2] = {
        {"git.test ref=a", "PUSH URL ref=BRANCH"},
        {"GET,POST a.test tool=a", "POST URL tool=NAME"},
        {"PUSH git.test/a tool=a", "it takes ref= and delete="},
        {"PUSH git.test/a delete=true", "ref= is missing"},
        {"PUSH git.test/a ref=", "is empty"},
        {"PUSH git.test/a ref=a..b", "can match no name"},
        {"PUSH git.test/a ref=a**", "whole segment"},
        {"PUSH git.test/a ref=a b", "commas between"},
        {"PUSH git.test/a ref='a'", "no quotes"},
        {"PUSH git.test/a ref=a delete=yes", "delete=true or delete=false"},
        {"PUSH git.test/a/git-receive-pack ref=a", "git clone takes"},
        {"PUSH git.test:22/a ref=a", "needs HTTP"},
        {"MCP m.test method=tools/call", "write tool=*"},
        {"PUSH https://git.test/a agent/**", "PUSH URL ref=BRANCH"},
        {"PUSH https://git.test/a ref = a", "PUSH URL ref=BRANCH"},
        {"mcp https://m.test/mcp a,b", "MCP URL tool=NAME"},
        {"PUSH git@git.test:acme/a.git ref=a", "cannot read ssh"},
        {"PUSH ssh://git.test/acme/a ref=a", "cannot read ssh"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct error error;
        assert_null(rule_parse(text_of(cases[i][0]), &error));
        expect_message(error.message, cases[i][1]);
    }
    struct error error;
    assert_null(policy_parse(TEXT("secrets: {A: {to: PUSH git.test/a ref=b}}"), &error));
    expect_message(error.message, "takes no conditions");
    OWNED_BUFFER many = repeated("MCP m.test tool=", "a,", CONDITION_PATTERNS_MAX, "a");
    assert_null(rule_parse(buffer_text(&many), &error));
    expect_message(error.message, "more than 128 patterns");
}

static void with_no_condition_push_and_mcp_are_http_methods(void **state UNUSED)
{
    expect_verdicts("allow: ['PUSH git.test/a', 'GET,MCP m.test']",
                    "allow PUSH https://git.test/a body\n"
                    "no-rule POST https://git.test/a/git-receive-pack body\n"
                    "allow MCP https://m.test/ body\n"
                    "no-rule POST https://m.test/ body");
}

static void a_push_rule_covers_its_repository_and_refs(void **state UNUSED)
{
    const char *yaml = "allow: ['PUSH " REPO " ref=agent/**,fix-*,refs/tags/v*']";
    EXPECT("allow", yaml, PUSH_URL, UPDATE("refs/heads/agent/a/b"));
    EXPECT("allow", yaml, REPO "/git-receive-pack", UPDATE("refs/heads/fix-é"));
    EXPECT("allow", yaml, PUSH_URL, UPDATE("refs/tags/v1"));
    EXPECT("no-rule", yaml, PUSH_URL, UPDATE("refs/heads/agent"));
    EXPECT("no-rule", "allow: PUSH " REPO " ref=v*0", PUSH_URL, UPDATE("refs/heads/và"));
    EXPECT("allow", "allow: PUSH " REPO " ref=v*à", PUSH_URL, UPDATE("refs/heads/véà"));
    EXPECT("no-rule", yaml, PUSH_URL, UPDATE("refs/heads/Agent/a"));
    EXPECT("no-rule", yaml, PUSH_URL, UPDATE("refs/heads/fix-a/b"));
    EXPECT("no-rule", yaml, PUSH_URL, UPDATE("refs/tags/agent/a"));
    EXPECT("no-rule", yaml, PUSH_URL, DELETE("refs/heads/agent/a"));
    EXPECT("allow", "allow: PUSH " REPO " ref=* delete=true", PUSH_URL, DELETE("refs/heads/a"));
    EXPECT("head", yaml, REPO ".git.git/git-receive-pack", UPDATE("refs/tags/v1"));
    EXPECT("head", yaml, REPO "2/git-receive-pack", UPDATE("refs/tags/v1"));
    EXPECT("head", yaml, REPO "/git-upload-pack", UPDATE("refs/tags/v1"));
    EXPECT("head", yaml, REPO, UPDATE("refs/tags/v1"));
    EXPECT("head", "allow: PUSH git.test/acme/* ref=*", REPO "%3F/git-receive-pack",
           UPDATE("refs/heads/a"));
    expect_verdicts(yaml, "no-rule GET " REPO "/info/refs\nno-rule PUT " PUSH_URL " body\n"
                          "no-rule POST " PUSH_URL " override\nno-rule PUSH " REPO);
}

static void a_deny_rule_covers_every_spelling(void **state UNUSED)
{
    const char *yaml = "{allow: git.test, deny: ['PUSH " REPO " ref=main',"
                       " 'PUSH " REPO " ref=** delete=true']}";
    static const char *const urls[] = {PUSH_URL, REPO "/.git/git-receive-pack",
                                       REPO ".git.git/git-receive-pack/",
                                       "https://git.test//Acme/%41PP.GIT/./Git-Receive-Pack;x",
                                       "https://git.test/acme%2Fapp/git-receive-pack"};
    for (size_t i = 0; i < ARRAY_LENGTH(urls); i++) {
        EXPECT("deny-rule", yaml, urls[i], UPDATE("refs/heads/MAIN"));
        EXPECT("deny-rule", yaml, urls[i], DELETE("refs/heads/other"));
        EXPECT("allow", yaml, urls[i], UPDATE("refs/heads/other"));
    }
    EXPECT("unread", yaml, REPO "2/git-receive-pack", UPDATE("refs/heads/main"));
    EXPECT("unread", yaml, REPO "/git-upload-pack", UPDATE("refs/heads/main"));
}

static void an_mcp_rule_covers_housekeeping_and_its_tools(void **state UNUSED)
{
    const char *url = "https://m.test/mcp",
               *yaml = "allow: MCP m.test/mcp tool=get_* method=prompts/*";
    EXPECT("allow", yaml, url, CALL("get_a/b"));
    EXPECT("allow", yaml, url, METHOD("initialize"));
    EXPECT("allow", yaml, url, METHOD("prompts/get"));
    EXPECT("no-rule", yaml, url, CALL("Get_a"));
    EXPECT("no-rule", yaml, url, CALL("prompts/get"));
    EXPECT("no-rule", yaml, url, METHOD("get_a"));
    EXPECT("no-rule", "allow: MCP m.test method=*", url, CALL("a"));
    EXPECT("no-rule", "allow: MCP m.test tool=a", url, CALL("a_20250305"));
    EXPECT("audit", "{mode: audit, allow: MCP m.test tool=a}", url, CALL("b"));
    EXPECT("unread", "allow: [MCP m.test tool=a, POST m.test]", url, CALL("b"));
    EXPECT("deny-rule", "{allow: m.test, deny: MCP m.test tool=rm*}", url, CALL("RM"));
    EXPECT("deny-rule", "{allow: m.test, deny: MCP m.test method=tools/*}", url, CALL("a"));
    expect_verdicts(yaml,
                    "allow GET https://m.test/mcp\nallow DELETE https://m.test/mcp\n"
                    "no-rule GET https://m.test/mcp body\nno-rule PUT https://m.test/mcp body\n"
                    "no-rule GET wss://m.test/mcp");
    expect_verdicts("{allow: WEBSOCKET m.test, deny: MCP m.test/mcp tool=rm}",
                    "deny-rule GET wss://m.test/mcp\nallow GET wss://m.test/other");
}

static void a_body_is_never_passed_by_reading_it_as_another_api(void **state UNUSED)
{
    const char *url = "https://m.test/a";
    EXPECT("no-rule", "{allow: MCP m.test tool=*, deny: POST m.test tool=x}", url, CALL("a"));
    EXPECT("deny-rule", "{allow: m.test, deny: [POST m.test tool=x, MCP m.test tool=x]}", url,
           CALL("a"));
    /* One variant of the path has a rule with no condition, and the other has not. */
    EXPECT("no-rule", "allow: [POST m.test/*, MCP m.test/a/b tool=x]", "https://m.test/a%2Fb",
           CALL("y"));
}

static void the_inference_presets_refuse_hosted_tools_unless_named(void **state UNUSED)
{
    const char *url = "https://api.anthropic.com/v1/messages";
    const char *yaml = "{presets: 'anthropic:inference',"
                       " allow: POST api.anthropic.com/v1/messages tool=web_search}";
    EXPECT("allow", yaml, url, HOSTED("web_search_20250305"));
    EXPECT("allow", yaml, url, HOSTED("web_search_2025_08_26"));
    EXPECT("provider-fetch", yaml, url, HOSTED("web_search_preview"));
    EXPECT("provider-fetch", yaml, url, HOSTED("web_fetch_20250910"));
    EXPECT("head", yaml, "https://api.anthropic.com/v1/files", HOSTED("a"));
    EXPECT("head", yaml, "https://api.anthropic.com/v1/messages/batches", HOSTED("a"));
    EXPECT("unread", "presets: anthropic", url, HOSTED("web_fetch"));
    EXPECT("provider-fetch", "presets: 'openai:inference@https://g.test/x/v1/'",
           "https://g.test/x/v1/responses", HOSTED("mcp"));
    expect_verdicts("presets: 'openai:inference'",
                    "allow GET https://api.openai.com/v1/models\n"
                    "unsupported GET wss://api.openai.com/v1/responses\n"
                    "no-rule GET wss://api.openai.com/v1/realtime");
}

static bool is_exclusive(const char *yaml, const char *url)
{
    OWNED_POLICY written = policy_of(yaml);
    OWNED_BUFFER text = BUFFER(POLICY_TEXT_MAX);
    policy_serialize(written, &text);
    OWNED_POLICY policy = policy_of(buffer_string(&text));
    struct secret secret = policy_secret(policy, 0);
    struct attempt attempt;
    attempt_parse(url, &attempt);
    return secret_is_exclusive_at(&secret, &attempt.url.to);
}

static void a_secret_for_a_model_is_exclusive_by_default(void **state UNUSED)
{
#define SECRET(preset, more) "{presets: '" preset "', secrets: {K: {to: ['*.com']" more "}}}"
    assert_true(is_exclusive(SECRET("openai:inference", ""), "https://api.openai.com/"));
    assert_false(is_exclusive(SECRET("openai:inference", ""), "https://other.com/"));
    assert_false(is_exclusive(SECRET("openai", ""), "https://api.openai.com/"));
    assert_false(
        is_exclusive(SECRET("openai:inference", ", exclusive: false"), "https://api.openai.com/"));
}

static void the_suggested_rule_allows_just_that_action(void **state UNUSED)
{
    const struct attempt attempts[] = {
        post(PUSH_URL, DELETE("refs/heads/refs/é,'%41")),
        post(PUSH_URL, UPDATE("refs/tags/v1")),
        post("https://m.test/", CALL("a*,b")),
        post("https://m.test/a", METHOD("resources/read")),
        post("https://m.test/v1/messages", HOSTED("web_fetch_20250910")),
    };
    for (size_t i = 0; i < ARRAY_LENGTH(attempts); i++) {
        OWNED_BUFFER rule = BUFFER(ADVICE_LENGTH_MAX);
        struct attempt attempt = attempts[i];
        assert_true(suggest_rule(&attempt.url.to, &attempt.request, &rule));
        const char *text = buffer_string(&rule);
        OWNED_POLICY policy = policy_from_rules(&text, 1, &(struct error){0});
        assert_true(verdict_passes(attempt_try(policy, &attempt).verdict));
        attempt.request.action.name = i < 2 ? TEXT("refs/heads/b") : TEXT("ab,b");
        assert_false(verdict_passes(attempt_try(policy, &attempt).verdict));
    }
}

static void keep_warning(void *warnings, const char *warning)
{
    buffer_format(warnings, "%s\n", warning);
}

static void check_names_the_rule_that_undoes_a_condition(void **state UNUSED)
{
#define WITH_PUSH(rule) "allow: ['PUSH github.com/a/b ref=x', '" rule "']"
    static const char *const cases[][2] = {
        {WITH_PUSH("github.com"), "'github.com' undoes 'PUSH"},
        {WITH_PUSH("POST github.com/a/b.git/git-receive-pack"), "undoes 'PUSH"},
        {WITH_PUSH("PATCH api.github.com/repos/a/b/git/refs/**"), "undoes 'PUSH"},
        {WITH_PUSH("POST api.github.com/graphql"), "undoes 'PUSH"},
        {WITH_PUSH("github.com:22"), "undoes 'PUSH"},
        {WITH_PUSH("ssh.github.com:443"), "undoes 'PUSH"},
        {WITH_PUSH("POST api.github.com/repos/a/b/pulls"), ""},
        {"{presets: github, allow: [PUSH github.com/a/b ref=x, PUSH github.com/a/b ref=y]}", ""},
        {"{allow: github.com:22, deny: PUSH github.com ref=main}", "undoes 'PUSH"},
        {"allow: [MCP m.test/mcp tool=a, POST m.test/**]", "undoes 'MCP"},
        {"allow: [MCP m.test/mcp tool=a, POST m.test/token]", ""},
        {"{presets: 'openai:inference', allow: WEBSOCKET api.openai.com/v1/*}", "undoes 'POST"},
        {"{presets: 'openai:inference', allow: POST api.openai.com tool=a}", "undoes 'POST"},
        {"{presets: 'openai:inference', allow: POST api.openai.com/v1/responses tool=a}", ""},
        {"deny: PUSH github.com/a/b", "add ref=**"},
        {WITH_PUSH("POST api.github.com/repos/a/b/**/comments"), "undoes 'PUSH"},
        {WITH_PUSH("PUT api.github.com/repos/a/b/*/comments"), "undoes 'PUSH"},
        {WITH_PUSH("PUSH github.com ref=**"), "shadowed by 'PUSH github.com/** ref=**'"},
        {WITH_PUSH("PUSH github.com/a/* ref=refs/*/x"), "shadowed by"},
        {WITH_PUSH("PUSH github.com ref=refs/tags/**"), ""},
        {WITH_PUSH("PUSH github.com/a/c ref=**"), ""},
        {"allow: [PUSH a.test/b ref=x/**, PUSH a.test ref=refs/**]", "shadowed by"},
        {"allow: [PUSH a.test/b ref=x/**, PUSH a.test ref=x/*]", ""},
        {"allow: [PUSH a.test/b ref=x delete=true, PUSH a.test ref=**]", ""},
        {"allow: [MCP m.test/mcp tool=get_*, MCP m.test/mcp tool=*]", "shadowed by"},
        {"allow: [MCP m.test/mcp tool=a method=b, MCP m.test/mcp tool=*]", ""},
        {"{presets: 'openai:inference', allow: POST api.openai.com/v1/* tool=*}",
         "undoes the preset openai:inference"},
        {"presets: openai:inference@http://localhost:4000", "--host-port 4000"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        OWNED_POLICY policy = policy_of(cases[i][0]);
        OWNED_BUFFER warnings = BUFFER(POLICY_TEXT_MAX);
        if (policy_lint(policy, keep_warning, &warnings) != (cases[i][1][0] != '\0'))
            fail_msg("%s: %s", cases[i][0], buffer_string(&warnings));
        expect_message(buffer_string(&warnings), cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(conditions_have_one_canonical_form),
        cmocka_unit_test(a_mistake_in_a_condition_is_named),
        cmocka_unit_test(with_no_condition_push_and_mcp_are_http_methods),
        cmocka_unit_test(a_push_rule_covers_its_repository_and_refs),
        cmocka_unit_test(a_deny_rule_covers_every_spelling),
        cmocka_unit_test(an_mcp_rule_covers_housekeeping_and_its_tools),
        cmocka_unit_test(a_body_is_never_passed_by_reading_it_as_another_api),
        cmocka_unit_test(the_inference_presets_refuse_hosted_tools_unless_named),
        cmocka_unit_test(a_secret_for_a_model_is_exclusive_by_default),
        cmocka_unit_test(the_suggested_rule_allows_just_that_action),
        cmocka_unit_test(check_names_the_rule_that_undoes_a_condition),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
