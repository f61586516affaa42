/* What each preset lets a client read, and the routes that write, which it must not reach. */
#include "rules/preset.h"
#include "tests/unit/rules_fixture.h"

static void a_git_mirror_fetches_and_reaches_no_api(UNUSED void **state)
{
    expect_verdicts(
        "presets: github@https://git.test/",
        "allow POST https://git.test/a/b/git-upload-pack\n"
        "allow POST https://git.test/b.git/git-upload-pack\n"
        "allow POST https://git.test/group/sub/b.git/git-upload-pack\n"
        "no-rule POST https://git.test/api/v1/repos/a/b/contents/git-upload-pack\n"
        "no-rule POST https://git.test/api/v1/repos/a/b/contents/x.git/git-upload-pack\n"
        "no-rule POST https://git.test/api%2Fv1%2Frepos%2Fa%2Fb/contents/git-upload-pack\n"
        "no-rule POST https://git.test/api/v4/projects/1/repository/files/git-upload-pack\n"
        "no-rule POST https://git.test/a/b/wiki/git-upload-pack\n"
        "no-rule POST https://git.test/a/b/_new/main.git/git-upload-pack");
}

static void hugging_face_is_read_in_every_way_and_not_written(UNUSED void **state)
{
    static const char table[] =
        "allow POST https://huggingface.co/api/datasets/a/b/paths-info/refs%2Fconvert%2Fparquet\n"
        "allow POST https://huggingface.co/api/models/a/b/paths-info/main\n"
        "allow POST https://huggingface.co/a/b/git-upload-pack\n"
        "allow POST https://huggingface.co/datasets/a/b.git/git-upload-pack\n"
        "allow https://hf.co/a/b/resolve/main/config.json\n"
        "allow https://cas-bridge.xethub.hf.co/x\n"
        "no-rule POST https://hf.co/api/repos/create\n"
        "no-rule POST https://huggingface.co/a/b/git-receive-pack\n"
        "no-rule POST https://huggingface.co/api/models/a/b/commit/git-upload-pack\n"
        "no-rule POST https://huggingface.co/api/models/a/paths-info/discussions\n"
        "no-rule POST https://huggingface.co/api/organizations/a/resource-groups/paths-info/users\n"
        "deny-rule POST https://huggingface.co/api/jobs/git-upload-pack";
    expect_verdicts("presets: huggingface", table);
    expect_verdicts("presets: huggingface@https://m.test",
                    "allow POST https://m.test/api/models/a/b/paths-info/refs%2Fpr%2F1\n"
                    "allow POST https://m.test/a/b/git-upload-pack\n"
                    "deny-rule POST https://m.test/api/jobs/git-upload-pack");
}

static void registries_are_read_and_not_written(UNUSED void **state)
{
    expect_verdicts(
        "presets: [rubygems, gradle, dockerhub, 'npm@https://r.test']",
        "allow https://index.rubygems.org/info/rake\n"
        "no-rule POST https://index.rubygems.org/api/v1/gems\n"
        "allow https://github.com/gradle/gradle-distributions/releases/download/v8.9.0/g.zip\n"
        "allow https://release-assets.githubusercontent.com/x\n"
        "no-rule https://github.com/a/b/releases/download/v1/x\n"
        "allow HEAD https://index.docker.io/v2/library/debian/manifests/12\n"
        "no-rule POST https://index.docker.io/v2/a/b/blobs/uploads/\n"
        "allow POST https://r.test/-/npm/v1/security/audits/quick\n"
        "no-rule POST https://r.test/-/npm/v1/security/other");
}

/* So that a new preset cannot bring the mistake back. */
static void no_post_rule_has_a_double_star_before_its_end(UNUSED void **state)
{
    size_t posts = 0;
    for (size_t i = 0; i < 2 * preset_count(); i++) {
        struct error error;
        struct preset_summary preset;
        assert_true(preset_describe(i / 2, &preset, &error));
        if (i % 2 ? !preset.takes_url : preset.needs_url)
            continue;
        OWNED_BUFFER yaml = BUFFER(256);
        buffer_format(&yaml, "presets: %s%s", preset.name, i % 2 ? "@https://m.test" : "");
        OWNED_POLICY policy = policy_of(buffer_string(&yaml));
        size_t position = 0;
        for (struct rule_summary rule; policy_next_rule(policy, &position, &rule);) {
            bool is_post = strstr(rule.text, "POST") != NULL;
            posts += is_post;
            if (is_post && strstr(rule.text, "**/"))
                fail_msg("%s", rule.text);
        }
    }
    assert_true(posts > 0);
}

static void a_url_is_taken_as_its_client_prints_it(UNUSED void **state)
{
    expect_verdicts("presets: 'go@https://a.test/go|https://b.test,direct'",
                    "allow https://a.test/go/m/@v/list\nallow https://b.test/m/@v/list\n"
                    "no-rule https://proxy.golang.org/\nno-rule https://direct/");
    expect_verdicts(
        "presets: 'go@https://proxy.golang.org,direct'",
        "allow https://proxy.golang.org/m/@v/list\nallow https://sum.golang.org/latest");
    expect_verdicts("presets: cargo@sparse+https://m.test/cargo/index/",
                    "allow https://m.test/cargo/crates/x\nno-rule PUT https://m.test/cargo/new");
    expect_verdicts("presets: pypi:a@https://pypi.org/simple/",
                    "allow https://files.pythonhosted.org/x\nno-rule https://pypi.org/simple/b/");
    struct error error;
    assert_null(policy_parse(TEXT("presets: go@direct"), &error));
    expect_message(error.message, "no URL");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_git_mirror_fetches_and_reaches_no_api),
        cmocka_unit_test(hugging_face_is_read_in_every_way_and_not_written),
        cmocka_unit_test(registries_are_read_and_not_written),
        cmocka_unit_test(no_post_rule_has_a_double_star_before_its_end),
        cmocka_unit_test(a_url_is_taken_as_its_client_prints_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
