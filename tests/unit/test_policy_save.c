/* Adding rules to a policy file that the user wrote. */
#include "audit/learn/save.h"
#include "base/file.h"
#include "tests/unit/expect.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LIST(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Returns whether the addition succeeded, and leaves the file's new text in `after`. */
static bool add(struct text before, struct policy_additions additions, struct buffer *after)
{
    char dir[] = "/tmp/postern-save-XXXXXX";
    char path[64];
    struct error error;
    struct stat old;
    struct stat now;
    assert_non_null(mkdtemp(dir));
    (void)snprintf(path, sizeof path, "%s/policy.yaml", dir);
    assert_true(file_replace(path, before, 0600, false, &error));
    assert_int_equal(stat(path, &old), 0);
    additions.note = "granted\nx";
    bool added = policy_file_add(path, &additions, &error);
    assert_int_equal(stat(path, &now), 0);
    assert_int_equal(now.st_ino, old.st_ino);
    assert_true(file_read(path, after, &error));
    assert_int_equal(unlink(path), 0);
    assert_int_equal(rmdir(dir), 0); /* no backup is left */
    return added;
}

static void test_comments_stay_and_each_rule_is_added_once(void **state UNUSED)
{
    CLEANUP(buffer_free) struct buffer after = BUFFER(4096);
    assert_true(add(TEXT("# mine\nallow:\n  - a.test  # why\ndeny: [c.test]\n"),
                    (struct policy_additions){.rules = LIST("A.test", "*.B.test", "*.b.test"),
                                              .presets = LIST("pypi")},
                    &after));
    int end = 0;
    (void)sscanf(buffer_string(&after),
                 "# mine\nallow:\n  - a.test  # why\n  - \"*.b.test\"  # granted\\x0ax, %*10s\n"
                 "deny: [c.test]\npresets:\n  - pypi  # granted\\x0ax, %*10s\n%n",
                 &end);
    assert_int_equal(end, buffer_length(&after));
}

static void test_what_is_listed_changes_nothing(void **state UNUSED)
{
    CLEANUP(buffer_free) struct buffer after = BUFFER(4096);
    struct text before = TEXT("presets: [pypi]\nallow: a.test\n");
    assert_true(add(before,
                    (struct policy_additions){.rules = LIST("a.test"), .presets = LIST("pypi")},
                    &after));
    assert_true(text_equal(buffer_text(&after), before));
}

static void test_a_shorter_text_leaves_nothing_of_the_old(void **state UNUSED)
{
    CLEANUP(buffer_free) struct buffer utf16 = BUFFER(4096);
    CLEANUP(buffer_free) struct buffer after = BUFFER(4096);
    buffer_add(&utf16, TEXT("\xfe\xff"));
    for (const char *at = "# a comment that is longer than the line which is added\n"; *at; at++)
        buffer_add_u16(&utf16, (uint16_t)*at);
    assert_true(
        add(buffer_text(&utf16), (struct policy_additions){.rules = LIST("a.test")}, &after));
    assert_false(text_has(buffer_text(&after), '\0'));
    assert_non_null(strstr(buffer_string(&after), "added\nallow:\n  - a.test  #"));
}

static void test_a_bad_addition_leaves_the_file_alone(void **state UNUSED)
{
    const struct policy_additions bad[] = {{.rules = LIST("b.test", "not a rule")},
                                           {.presets = LIST("no-such-preset")}};
    for (size_t i = 0; i < ARRAY_LENGTH(bad); i++) {
        CLEANUP(buffer_free) struct buffer after = BUFFER(4096);
        assert_false(add(TEXT("allow: [a.test]\n"), bad[i], &after));
        assert_string_equal(buffer_string(&after), "allow: [a.test]\n");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_comments_stay_and_each_rule_is_added_once),
        cmocka_unit_test(test_what_is_listed_changes_nothing),
        cmocka_unit_test(test_a_shorter_text_leaves_nothing_of_the_old),
        cmocka_unit_test(test_a_bad_addition_leaves_the_file_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
