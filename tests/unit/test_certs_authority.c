/* Making, saving and loading a CA, and the leaves that it signs. */
#include "certs/ca.h"
#include "certs/leaf_cache.h"
#include "tests/unit/certs_fixture.h"

#include <openssl/pem.h>
#include <sys/stat.h>

static struct leaf_cache *leaf_cache_of(struct ca *authority)
{
    if (!authority)
        fail_msg("%s", error.message);
    save("anchor.pem", ca_anchor(authority));
    save("exported.pem", ca_export(authority));
    return leaf_cache_new(ca_signer(authority, &error), &error);
}

/* `option` is how `openssl verify` is told the host. */
static void expect_strictly_valid(struct leaf_cache *leaves, const char *option, const char *host,
                                  time_t now)
{
    X509 *leaf = leaf_cache_get(leaves, text_of(host), now, &error);
    FILE *file = fopen("leaf.pem", "w");
    assert_true(leaf && file && PEM_write_X509(file, leaf) && fclose(file) == 0);
    shell("openssl verify -x509_strict -purpose sslserver -auth_level 2 -trusted anchor.pem "
          "-untrusted exported.pem -attime %lld %s %s leaf.pem",
          (long long)now, option, host);
}

static void leaf_cache_are_strictly_valid_for_any_host(void **state UNUSED)
{
    struct ca *authority = ca_make(&error);
    struct leaf_cache *leaves = leaf_cache_of(authority);
    CLEANUP(buffer_free) struct buffer longest = repeated("", "abcdefghi.", 25, "com");
    expect_strictly_valid(leaves, "-verify_hostname", "example.com", time(NULL));
    expect_strictly_valid(leaves, "-verify_hostname", "db_1", time(NULL));
    expect_strictly_valid(leaves, "-verify_hostname", buffer_string(&longest), time(NULL));
    expect_strictly_valid(leaves, "-verify_ip", "192.0.2.1", time(NULL));
    expect_strictly_valid(leaves, "-verify_ip", "2001:db8::1", time(NULL));
    buffer_add_byte(&longest, 'x');
    assert_null(leaf_cache_get(leaves, buffer_text(&longest), time(NULL), &error));
    leaf_cache_free(leaves);
    ca_free(authority);
}

static void leaf_cache_follow_the_clock_wherever_it_jumps(void **state UNUSED)
{
    struct ca *authority = ca_make(&error);
    struct leaf_cache *leaves = leaf_cache_of(authority);
    const time_t jumps[] = {0, 7 * DAY, 31 * DAY, 20 * DAY, -9000 * DAY, 20000 * DAY, 0};
    for (size_t i = 0; i < ARRAY_LENGTH(jumps); i++)
        expect_strictly_valid(leaves, "-verify_hostname", "example.com", time(NULL) + jumps[i]);
    leaf_cache_free(leaves);
    ca_free(authority);
}

static void a_leaf_does_not_tell_when_it_was_made(void **state UNUSED)
{
    struct ca *authority = ca_make(&error);
    struct leaf_cache *leaves = leaf_cache_of(authority);
    X509 *early = leaf_cache_get(leaves, TEXT("early"), 20000 * DAY + 1, &error);
    X509 *late = leaf_cache_get(leaves, TEXT("late"), 20001 * DAY - 1, &error);
    assert_int_equal(ASN1_TIME_compare(X509_get0_notBefore(early), X509_get0_notBefore(late)), 0);
    assert_int_equal(ASN1_TIME_compare(X509_get0_notAfter(early), X509_get0_notAfter(late)), 0);
    leaf_cache_free(leaves);
    ca_free(authority);
}

static bool is_cached(struct leaf_cache *leaves, const char *host, const X509 *before)
{
    return X509_cmp(leaf_cache_get(leaves, text_of(host), time(NULL), &error), before) == 0;
}

static void the_leaf_longest_unused_makes_room(void **state UNUSED)
{
    struct ca *authority = ca_make(&error);
    struct leaf_cache *leaves = leaf_cache_of(authority);
    X509 *used = X509_dup(leaf_cache_get(leaves, TEXT("used"), time(NULL), &error));
    X509 *unused = X509_dup(leaf_cache_get(leaves, TEXT("unused"), time(NULL), &error));
    for (int count = 2; count <= LEAVES_MAX; count++) {
        char host[16];
        (void)snprintf(host, sizeof host, "host%d", count);
        if (count == LEAVES_MAX)
            assert_true(is_cached(leaves, "used", used));
        assert_non_null(leaf_cache_get(leaves, text_of(host), time(NULL), &error));
    }
    assert_false(is_cached(leaves, "unused", unused));
    assert_true(is_cached(leaves, "used", used));
    X509_free(used);
    X509_free(unused);
    leaf_cache_free(leaves);
    ca_free(authority);
}

static void a_saved_ca_is_private_loads_and_is_never_replaced(void **state UNUSED)
{
    struct ca *made = ca_create("new/ca", &error);
    struct stat status;
    assert_int_equal(stat("new/ca/ca.key", &status), 0);
    assert_int_equal(status.st_mode & 077, 0);
    assert_null(ca_create("new/ca", &error));
    expect_error("exists already");
    struct ca *loaded = ca_load("new/ca", &error);
    assert_true(text_equal(ca_export(loaded), ca_export(made)));
    assert_false(contains(ca_anchor(loaded), TEXT("KEY")));
    ca_free(made);
    ca_free(loaded);

    shell("rm new/ca/ca.key");
    assert_null(ca_create("new/ca", &error));
    assert_int_not_equal(access("new/ca/ca.key", F_OK), 0);
}

static void an_organisations_intermediate_signs_within_its_dates(void **state UNUSED)
{
    make_with_openssl("root", KEY_P256, MAY_SIGN);
    const char *const keys[] = {"rsa:2048", "ec -pkeyopt ec_paramgen_curve:P-384"};
    for (size_t i = 0; i < ARRAY_LENGTH(keys); i++) {
        make_with_openssl("middle", keys[i], MAY_SIGN BY_ROOT);
        shell("cat root/ca.pem >> middle/ca.pem");
        struct ca *loaded = ca_load("middle", &error);
        assert_non_null(loaded);
        struct ca *imported = ca_import(ca_export(loaded), &error);
        struct leaf_cache *leaves = leaf_cache_of(imported);
        shell("cmp anchor.pem root/ca.pem");
        expect_strictly_valid(leaves, "-verify_hostname", "example.com", time(NULL));
        X509 *leaf = leaf_cache_get(leaves, TEXT("example.com"), time(NULL), &error);
        assert_true(ASN1_TIME_cmp_time_t(X509_get0_notAfter(leaf), time(NULL) + 10 * DAY) <= 0);
        assert_null(leaf_cache_get(leaves, TEXT("example.com"), time(NULL) + 11 * DAY, &error));
        expect_error("has expired");
        assert_null(leaf_cache_get(leaves, TEXT("example.com"), time(NULL) - DAY, &error));
        expect_error("not valid yet");
        leaf_cache_free(leaves);
        ca_free(imported);
        ca_free(loaded);
    }
}

static void expect_load_fails(const char *change, const char *complaint)
{
    shell("rm -rf bad && cp -r root bad && %s", change);
    assert_null(ca_load("bad", &error));
    expect_error(complaint);
}

static void a_folder_that_cannot_work_says_why(void **state UNUSED)
{
    make_with_openssl("root", KEY_P256, MAY_SIGN);
    make_with_openssl("other", KEY_P256, MAY_SIGN);
    make_with_openssl("plain", KEY_P256, "-addext basicConstraints=CA:FALSE");
    make_with_openssl("weak", "rsa:1024", MAY_SIGN);
    expect_load_fails("rm bad/ca.key", "postern ca init bad");
    expect_load_fails("cp other/ca.key bad", "not that of the first certificate");
    expect_load_fails("cp plain/* bad", "may not sign");
    expect_load_fails("cp weak/* bad", "2048 bits");
    expect_load_fails("cat other/ca.pem >> bad/ca.pem", "certificate 2 did not issue");
    expect_load_fails("echo > bad/ca.pem", "no PEM certificate");
    expect_load_fails("sed -i 3d bad/ca.pem", "damaged");
    expect_load_fails("openssl pkey -in root/ca.key -aes128 -passout pass:word -out bad/ca.key",
                      "without a password");
    assert_null(ca_import(TEXT("nonsense"), &error));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(leaf_cache_are_strictly_valid_for_any_host),
        cmocka_unit_test(leaf_cache_follow_the_clock_wherever_it_jumps),
        cmocka_unit_test(a_leaf_does_not_tell_when_it_was_made),
        cmocka_unit_test(the_leaf_longest_unused_makes_room),
        cmocka_unit_test(a_saved_ca_is_private_loads_and_is_never_replaced),
        cmocka_unit_test(an_organisations_intermediate_signs_within_its_dates),
        cmocka_unit_test(a_folder_that_cannot_work_says_why),
    };
    return cmocka_run_group_tests(tests, enter_folder, leave_folder);
}
