/* Making, saving and loading a CA, the leaves that it signs, and a proxy's cache of them. */
#include "tests/unit/certs_fixture.h"
#include "tests/unit/tls_fixture.h"

#include <openssl/pem.h>
#include <sys/stat.h>

struct issuer {
    struct ca *ca;
    struct tls_downstream *server;
};

/* Takes `ca`. */
static struct issuer issuer_of(struct ca *ca)
{
    if (!ca)
        fail_msg("%s", error.message);
    save("anchor.pem", ca_anchor(ca));
    save("exported.pem", ca_export(ca));
    return (struct issuer){ca, tls_downstream_new(&error)};
}

static void issuer_free(struct issuer *issuer)
{
    ca_free(issuer->ca);
    tls_downstream_free(issuer->server);
}

/* The certificate that a client would be shown, valid while it is cached; or NULL. */
static X509 *shown(struct issuer *issuer, const char *host, time_t now)
{
    SSL *ssl = accept_as(issuer->server, issuer->ca, text_of(host), now, &error);
    X509 *leaf = ssl ? SSL_get_certificate(ssl) : NULL;
    SSL_free(ssl);
    return leaf;
}

/* `option` is how `openssl verify` is told the host. */
static void expect_strictly_valid(struct issuer *issuer, const char *option, const char *host,
                                  time_t now)
{
    X509 *leaf = shown(issuer, host, now);
    FILE *file = fopen("leaf.pem", "w");
    assert_true(leaf && file && PEM_write_X509(file, leaf) && fclose(file) == 0);
    shell("openssl verify -x509_strict -purpose sslserver -auth_level 2 -trusted anchor.pem "
          "-untrusted exported.pem -attime %lld %s %s leaf.pem",
          (long long)now, option, host);
}

static void leaves_are_strictly_valid_for_any_host(void **state UNUSED)
{
    CLEANUP(issuer_free) struct issuer issuer = issuer_of(ca_make(&error));
    CLEANUP(buffer_free) struct buffer longest = repeated("", "abcdefghi.", 25, "com");
    expect_strictly_valid(&issuer, "-verify_hostname", "example.com", time(NULL));
    expect_strictly_valid(&issuer, "-verify_hostname", "db_1", time(NULL));
    expect_strictly_valid(&issuer, "-verify_hostname", buffer_string(&longest), time(NULL));
    expect_strictly_valid(&issuer, "-verify_ip", "192.0.2.1", time(NULL));
    expect_strictly_valid(&issuer, "-verify_ip", "2001:db8::1", time(NULL));
    buffer_add_byte(&longest, 'x');
    assert_null(shown(&issuer, buffer_string(&longest), time(NULL)));
}

static void leaves_follow_the_clock_wherever_it_jumps(void **state UNUSED)
{
    CLEANUP(issuer_free) struct issuer issuer = issuer_of(ca_make(&error));
    const time_t jumps[] = {0, 7 * DAY, 31 * DAY, 20 * DAY, -9000 * DAY, 20000 * DAY, 0};
    for (size_t i = 0; i < ARRAY_LENGTH(jumps); i++)
        expect_strictly_valid(&issuer, "-verify_hostname", "example.com", time(NULL) + jumps[i]);
}

static void a_leaf_does_not_tell_when_it_was_made(void **state UNUSED)
{
    CLEANUP(issuer_free) struct issuer issuer = issuer_of(ca_make(&error));
    X509 *early = shown(&issuer, "early", 20000 * DAY + 1);
    X509 *late = shown(&issuer, "late", 20001 * DAY - 1);
    assert_int_equal(ASN1_TIME_compare(X509_get0_notBefore(early), X509_get0_notBefore(late)), 0);
    assert_int_equal(ASN1_TIME_compare(X509_get0_notAfter(early), X509_get0_notAfter(late)), 0);
}

static bool is_cached(struct issuer *issuer, const char *host, time_t now)
{
    return tls_downstream_get_leaf(issuer->server, text_of(host), now) != NULL;
}

static void the_least_recently_used_leaf_is_evicted(void **state UNUSED)
{
    CLEANUP(issuer_free) struct issuer issuer = issuer_of(ca_make(&error));
    time_t now = time(NULL);
    assert_true(shown(&issuer, "used", now) && shown(&issuer, "unused", now));
    for (int count = 2; count <= LEAVES_MAX; count++) {
        char host[16];
        (void)snprintf(host, sizeof host, "host%d", count);
        if (count == LEAVES_MAX)
            assert_true(is_cached(&issuer, "used", now));
        assert_non_null(shown(&issuer, host, now));
    }
    assert_false(is_cached(&issuer, "unused", now));
    assert_true(is_cached(&issuer, "used", now + 7 * DAY));
    assert_false(is_cached(&issuer, "used", now + 8 * DAY));
}

static void only_a_point_on_the_curve_is_signed_and_only_a_whole_chain_cached(void **state UNUSED)
{
    CLEANUP(issuer_free) struct issuer issuer = issuer_of(ca_make(&error));
    CLEANUP(buffer_free) struct buffer chain = BUFFER(LEAF_CHAIN_MAX);
    struct leaf_public_key key;
    assert_true(tls_downstream_public_key(issuer.server, &key, &error));
    for (size_t i = 0; i < sizeof key.point; i++) {
        struct leaf_public_key wrong = key;
        wrong.point[i] ^= 2;
        assert_false(ca_sign_leaf(issuer.ca, TEXT("a"), &wrong, time(NULL), &chain, &error));
        expect_error("not an uncompressed P-256 point");
    }
    assert_true(ca_sign_leaf(issuer.ca, TEXT("a"), &key, time(NULL), &chain, &error));
    size_t whole = buffer_length(&chain);
    buffer_add_byte(&chain, 0);
    for (size_t length = whole - 1; length <= whole + 1; length++) {
        struct text part = text_head(buffer_text(&chain), length);
        assert_int_equal(
            !!tls_downstream_put_leaf(issuer.server, TEXT("a"), part, time(NULL), &error),
            length == whole);
    }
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
        CLEANUP(issuer_free) struct issuer issuer = issuer_of(ca_import(ca_export(loaded), &error));
        shell("cmp anchor.pem root/ca.pem");
        expect_strictly_valid(&issuer, "-verify_hostname", "example.com", time(NULL));
        X509 *leaf = shown(&issuer, "example.com", time(NULL));
        assert_true(ASN1_TIME_cmp_time_t(X509_get0_notAfter(leaf), time(NULL) + 10 * DAY) <= 0);
        assert_null(shown(&issuer, "example.com", time(NULL) + 11 * DAY));
        expect_error("has expired");
        assert_null(shown(&issuer, "example.com", time(NULL) - DAY));
        expect_error("not valid yet");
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
    make_with_openssl("huge", KEY_P256, MAY_SIGN BY_ROOT "-addext nsComment=$(printf %025000d 0)");
    expect_load_fails("cp huge/* bad", "more than 24 KiB");
    assert_null(ca_import(TEXT("nonsense"), &error));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(leaves_are_strictly_valid_for_any_host),
        cmocka_unit_test(leaves_follow_the_clock_wherever_it_jumps),
        cmocka_unit_test(a_leaf_does_not_tell_when_it_was_made),
        cmocka_unit_test(the_least_recently_used_leaf_is_evicted),
        cmocka_unit_test(only_a_point_on_the_curve_is_signed_and_only_a_whole_chain_cached),
        cmocka_unit_test(a_saved_ca_is_private_loads_and_is_never_replaced),
        cmocka_unit_test(an_organisations_intermediate_signs_within_its_dates),
        cmocka_unit_test(a_folder_that_cannot_work_says_why),
    };
    return cmocka_run_group_tests(tests, enter_folder, leave_folder);
}
