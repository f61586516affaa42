/* A layer's sealed image, as another process would get it. */
#include "base/file.h"
#include "rules/secret.h"
#include "tests/unit/rules_fixture.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static void a_mapping_needs_neither_the_descriptor_nor_the_original(UNUSED void **state)
{
    struct error error;
    struct policy *compiled =
        policy_of("allow: ['*.a', GET b/**/x, GET b/**/y]\ndeny: c.a\nlimits: {upload: 5}\n"
                  "presets: pypi\ninternal: {b: 10.0.0.1}\nsecrets: {T: {to: b, header: X-K}}");
    struct digest before, after;
    assert_true(policy_digest(compiled, &before));
    int fd = policy_fd(compiled);
    OWNED_POLICY mapped = policy_map(fd, &error);
    policy_release(compiled);
    assert_int_equal(fcntl(fd, F_GETFD), -1);
    assert_int_equal(policy_fd(mapped), -1);
    assert_true(policy_digest(mapped, &after));
    assert_string_equal(before.hex, after.hex);
    expect_verdict(mapped, "https://b/1/y 10.0.0.1", "allow");
    expect_verdict(mapped, "https://b/1/z", "no-rule");
    expect_verdict(mapped, "https://c.a", "deny-rule");
    assert_string_equal(policy_secret(mapped, 0).headers[0], "x-k");
}

static void a_small_layer_is_one_page_that_cannot_be_changed(UNUSED void **state)
{
    OWNED_POLICY policy = policy_of("allow: [a.test, b.test]");
    struct stat status;
    assert_int_equal(fstat(policy_fd(policy), &status), 0);
    assert_in_range(status.st_size, 1, 4096);
    assert_int_equal(pwrite(policy_fd(policy), "x", 1, 0), -1);
    assert_int_equal(ftruncate(policy_fd(policy), 0), -1);
}

static void expect_refused(int fd, const char *part)
{
    struct error error;
    assert_null(policy_map(fd, &error));
    expect_message(error.message, part);
    fd_close(&fd);
}

static void anything_else_is_refused(UNUSED void **state)
{
    struct error error;
    OWNED_POLICY policy = policy_of("allow: a");
    OWNED_BUFFER image = BUFFER(4096);
    assert_true(blob_read(policy_fd(policy), &image, &error));
    struct text bytes = buffer_text(&image);
    int unsealed = memfd_create("test", MFD_ALLOW_SEALING);
    assert_true(file_write_fd(unsealed, bytes));
    expect_refused(unsealed, "not a sealed policy image");
    expect_refused(-1, "not a sealed policy image");
    expect_refused(blob_make(text_head(bytes, 8), &error), "not a sealed policy image");
    expect_refused(blob_make(text_head(bytes, bytes.length - 8), &error), "this build");
    image.data[0] ^= 1;
    expect_refused(blob_make(bytes, &error), "this build");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_mapping_needs_neither_the_descriptor_nor_the_original),
        cmocka_unit_test(a_small_layer_is_one_page_that_cannot_be_changed),
        cmocka_unit_test(anything_else_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
