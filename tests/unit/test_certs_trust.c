/* What origins are verified against, and what a sandbox is given to trust. */
#include "certs/ca_bundle.h"
#include "certs/root_files.h"
#include "tests/unit/certs_fixture.h"
#include "tests/unit/tls_fixture.h"

#include <limits.h>
#include <string.h>

/* Makes a certificate in each folder, and leaves only PATH in the environment. */
static void start_with(const char *const *folders)
{
    const char *path = getenv("PATH"); /* glibc's clearenv frees no string */
    INVARIANT(path && clearenv() == 0 && setenv("PATH", path, 1) == 0);
    for (; *folders; folders++)
        make_with_openssl(*folders, KEY_P256, MAY_SIGN);
}

/* Does it hold the first certificate of that file, as PEM or DER? */
static bool holds(const struct buffer *content, const char *path)
{
    CLEANUP(buffer_free) struct buffer pem = content_of(path), list = list_of(buffer_text(&pem));
    CLEANUP(buffer_free) struct buffer decoded = list_of(buffer_text(content));
    struct text rest = buffer_text(&list);
    struct listed_cert first = {0};
    assert_true(cert_list_next(&rest, &first));
    return contains(buffer_text(content), first.der) || contains(buffer_text(&decoded), first.der);
}

static const char *system_bundle(void)
{
    const char *debian = "/etc/ssl/certs/ca-certificates.crt";
    return access(debian, R_OK) == 0 ? debian : "/etc/pki/tls/certs/ca-bundle.crt";
}

static void upstream_roots_come_from_every_source(void **state UNUSED)
{
    start_with((const char *[]){"file", "folder", "named", "pip", NULL});
    shell("openssl rehash folder");
    setenv("SSL_CERT_FILE", "file/ca.pem", 1);
    setenv("SSL_CERT_DIR", "missing:/etc/ssl/certs:folder", 1);
    setenv("PIP_CERT", "pip/ca.pem", 1);
    CLEANUP(buffer_free) struct buffer roots = BUFFER(TRUST_BUNDLE_MAX);
    assert_true(trust_gather_roots((const char *[]){"named/ca.pem", NULL}, &roots, &error));
    assert_true(holds(&roots, system_bundle()) && holds(&roots, "file/ca.pem"));
    assert_true(holds(&roots, "folder/ca.pem") && holds(&roots, "named/ca.pem"));
    assert_false(holds(&roots, "pip/ca.pem"));
}

static void a_named_file_must_hold_a_certificate(void **state UNUSED)
{
    start_with((const char *[]){"named", NULL});
    CLEANUP(buffer_free) struct buffer roots = BUFFER(TRUST_BUNDLE_MAX);
    assert_false(trust_gather_roots((const char *[]){"named/ca.key", NULL}, &roots, &error));
    expect_error("named/ca.key holds no PEM certificate");
    assert_false(trust_gather_roots((const char *[]){"missing", NULL}, &roots, &error));
    expect_error("cannot open missing");
}

static void undecoded_roots_hold_the_certificates_and_no_key(void **state UNUSED)
{
    start_with((const char *[]){"one", "two", NULL});
    shell("{ cat one/ca.pem; echo password; head -n 3 one/ca.pem; cat one/ca.key; "
          "sed 's/$/\\r/' two/ca.pem; } > joined");
    setenv("SSL_CERT_FILE", "joined", 1);
    CLEANUP(buffer_free) struct buffer pem = BUFFER(TRUST_BUNDLE_MAX), roots = pem;
    assert_true(root_files_gather_pem(&pem, &error));
    assert_null(strstr(buffer_string(&pem), "PRIVATE KEY"));
    assert_null(strstr(buffer_string(&pem), "password"));
    assert_int_equal(cert_list_add_pem(&roots, buffer_text(&pem)), 0);
    assert_true(holds(&roots, "one/ca.pem") && holds(&roots, "two/ca.pem"));
}

static void files_are_read_however_they_were_joined(void **state UNUSED)
{
    start_with((const char *[]){"one", "two", "three", NULL});
    shell("{ printf '\\357\\273\\277%%s' \"$(cat one/ca.pem)\"; sed 's/$/\\r/' two/ca.pem; "
          "head -n 3 one/ca.pem; printf %%s \"$(cat three/ca.pem)\"; } > joined");
    CLEANUP(buffer_free) struct buffer roots = BUFFER(TRUST_BUNDLE_MAX);
    assert_true(trust_gather_roots((const char *[]){"joined", NULL}, &roots, &error));
    assert_true(holds(&roots, "one/ca.pem") && holds(&roots, "two/ca.pem"));
    assert_true(holds(&roots, "three/ca.pem"));
}

static void a_bundle_past_the_limit_is_an_error(void **state UNUSED)
{
    start_with((const char *[]){NULL});
    setenv("SSL_CERT_FILE", "huge", 1);
    for (int beyond = 0; beyond <= 1; beyond++) {
        CLEANUP(buffer_free) struct buffer roots = BUFFER(TRUST_BUNDLE_MAX);
        shell("truncate -s %d huge", TRUST_BUNDLE_MAX + beyond);
        assert_int_equal(trust_gather_roots(NULL, &roots, &error), !beyond);
    }
    expect_error("16 MiB");
}

static void compose(struct trust *trust, const char *const *extra_files)
{
    CLEANUP(buffer_free) struct buffer anchor = content_of("ours/ca.pem");
    assert_true(trust_compose(trust, buffer_text(&anchor), extra_files, &error));
}

static void a_sandbox_keeps_its_roots_and_gets_no_key(void **state UNUSED)
{
    start_with((const char *[]){"ours", "named", "pip", "node", NULL});
    shell("{ head -n 3 pip/ca.pem; cat pip/ca.key pip/ca.pem pip/ca.key; } > mixed.pem");
    setenv("PIP_CERT", "mixed.pem", 1);
    setenv("NODE_EXTRA_CA_CERTS", "node/ca.pem", 1);
    setenv("CURL_CA_BUNDLE", "missing", 1);
    CLEANUP(trust_free) struct trust trust;
    compose(&trust, (const char *[]){"named/ca.pem", NULL});
    for (size_t i = 0; i < TRUST_FILE_COUNT; i++) {
        const struct buffer *content = &trust.files[i].content;
        assert_true(holds(content, "ours/ca.pem"));
        assert_int_equal(holds(content, "named/ca.pem"), i != TRUST_AUTHORITY);
        assert_int_equal(holds(content, "node/ca.pem"), i == TRUST_ADDITIONS);
        assert_false(contains(buffer_text(content), TEXT("PRIVATE KEY")));
    }
    assert_true(holds(&trust.files[TRUST_BUNDLE].content, "pip/ca.pem"));
    assert_true(holds(&trust.files[TRUST_BUNDLE].content, system_bundle()));
    assert_true(holds(&trust.roots, "named/ca.pem") && holds(&trust.roots, system_bundle()));
    assert_false(holds(&trust.roots, "ours/ca.pem") || holds(&trust.roots, "pip/ca.pem"));
    assert_string_equal(trust.covers[0].path, realpath(system_bundle(), (char[PATH_MAX]){0}));
}

static void a_clients_configuration_is_read_up_to_its_limit(void **state UNUSED)
{
    start_with((const char *[]){"ours", "cargo", "aws", "commented", NULL});
    shell("mkdir -p .cargo .aws && printf \"[http]\\ncainfo = '$PWD/cargo/ca.pem' # ours\\n\" > "
          ".cargo/config.toml && printf '[default]\\n#ca_bundle=~/commented/ca.pem\\n"
          "ca_bundle=~/aws/ca.pem\\n' > .aws/config");
    setenv("HOME", scratch, 1);
    for (int beyond = 0; beyond <= 1; beyond++) {
        shell("truncate -s %d .aws/config", 1024 * 1024 + beyond);
        CLEANUP(trust_free) struct trust trust;
        compose(&trust, NULL);
        const struct buffer *bundle = &trust.files[TRUST_BUNDLE].content;
        assert_true(holds(bundle, "cargo/ca.pem") && !holds(bundle, "commented/ca.pem"));
        assert_int_equal(holds(bundle, "aws/ca.pem"), !beyond);
    }
}

static void java_reads_its_store_and_keeps_its_own_roots(void **state UNUSED)
{
    start_with((const char *[]){"ours", "added", NULL});
    const char *const formats[] = {"JKS",
                                   "PKCS12 -J-Dkeystore.pkcs12.certProtectionAlgorithm=NONE"};
    for (size_t i = 0; i < ARRAY_LENGTH(formats); i++) {
        unsetenv("JAVA_HOME");
        shell("rm -rf jdk && mkdir -p jdk/lib/security && keytool -importcert -noprompt -storepass "
              "changeit -file added/ca.pem -keystore jdk/lib/security/cacerts -storetype %s",
              formats[i]);
        setenv("JAVA_HOME", "jdk", 1);
        CLEANUP(trust_free) struct trust trust;
        compose(&trust, NULL);
        assert_true(holds(&trust.files[TRUST_JAVA].content, "added/ca.pem"));
        save("store", buffer_text(&trust.files[TRUST_JAVA].content));
        shell("keytool -list -v -storepass changeit -keystore store > listed && "
              "grep -q CN=ours listed && grep -q CN=added listed");
    }
}

static bool sets(const struct trust *trust, bool covered, const char *start)
{
    CLEANUP(trust_environment_free) struct trust_environment environment;
    assert_true(trust_environment_make(&environment, trust, "/t", covered));
    for (char **entry = environment.entries; *entry; entry++)
        if (text_starts(text_of(*entry), text_of(start)))
            return true;
    return false;
}

static void variables_point_into_the_folder(void **state UNUSED)
{
    start_with((const char *[]){"ours", NULL});
    CLEANUP(trust_free) struct trust trust;
    compose(&trust, NULL);
    assert_true(sets(&trust, true, "SSL_CERT_FILE=/t/ca-bundle.pem"));
    assert_true(sets(&trust, true, "NODE_EXTRA_CA_CERTS=/t/ca-additions.pem"));
    assert_true(sets(&trust, true, "POSTERN_CA_FILE=/t/ca.pem"));
    assert_true(sets(&trust, false, "JAVA_TOOL_OPTIONS=-Djavax.net.ssl.trustStore=/t/cacerts"));
    assert_false(sets(&trust, true, "npm_config_cafile="));
    setenv("npm_config_cafile", "mine.pem", 1);
    setenv("JAVA_TOOL_OPTIONS", "-Xmx1g", 1);
    assert_true(sets(&trust, true, "npm_config_cafile=/t/ca-bundle.pem"));
    assert_false(sets(&trust, true, "JAVA_TOOL_OPTIONS="));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(upstream_roots_come_from_every_source),
        cmocka_unit_test(a_named_file_must_hold_a_certificate),
        cmocka_unit_test(undecoded_roots_hold_the_certificates_and_no_key),
        cmocka_unit_test(files_are_read_however_they_were_joined),
        cmocka_unit_test(a_bundle_past_the_limit_is_an_error),
        cmocka_unit_test(a_sandbox_keeps_its_roots_and_gets_no_key),
        cmocka_unit_test(a_clients_configuration_is_read_up_to_its_limit),
        cmocka_unit_test(java_reads_its_store_and_keeps_its_own_roots),
        cmocka_unit_test(variables_point_into_the_folder),
    };
    return cmocka_run_group_tests(tests, enter_folder, leave_folder);
}
