/* What the supervisor reads from the host: resolv.conf, secrets and the parent proxy's settings. */
#include "rules/policy.h"
#include "supervisor/host/parent.h"
#include "supervisor/host/resolv_conf.h"
#include "supervisor/host/secrets.h"
#include "supervisor/json_util.h"
#include "tests/unit/expect.h"

#include <stdlib.h>

static void resolv_conf_is_read_as_the_c_library_reads_it(void **state UNUSED)
{
    struct resolv_conf conf = resolv_conf_parse(
        TEXT("# nameserver 10.77.0.9\r\nnameserver\t10.77.0.1 ; first\r\nnameserver nonsense\n"
             "nameserver fd77::1\nsearch corp.test\noptions ndots:5 timeout:99 attempts:3"));
    assert_int_equal(conf.server_count, 2);
    assert_string_equal(endpoint_format(&conf.servers[0]).text, "10.77.0.1:53");
    assert_string_equal(endpoint_format(&conf.servers[1]).text, "[fd77::1]:53");
    assert_int_equal(conf.timeout_ms, 30000);
    assert_int_equal(conf.attempts, 3);

    conf = resolv_conf_parse(TEXT(""));
    assert_string_equal(endpoint_format(&conf.servers[0]).text, "127.0.0.1:53");
    CLEANUP(buffer_free)
    struct buffer many = repeated("", "nameserver 10.77.0.1\n", RESOLVERS_MAX + 1, "");
    assert_int_equal(resolv_conf_parse(buffer_text(&many)).server_count, RESOLVERS_MAX);
}

static json_t *read_value(const char *value)
{
    struct error error;
    assert_int_equal(setenv("A", value, 1), 0);
    json_t *read = secret_read(SECRET_FROM_ENVIRONMENT, "A", &error);
    assert_true(read || !contains(text_of(error.message), TEXT("hunter2")));
    return read;
}

static void a_secret_is_one_line_of_text(void **state UNUSED)
{
    CLEANUP(json_release) json_t *saved_on_windows = read_value("\xef\xbb\xbfhunter2\r\n");
    assert_string_equal(json_string_value(saved_on_windows), "hunter2");
    assert_null(read_value(" \n"));
    assert_null(read_value("hunter2\r\nHost: other.test"));
    assert_null(read_value("hunter2\xff"));
}

static void secrets_have_limits(void **state UNUSED)
{
    CLEANUP(buffer_free) struct buffer over = repeated("", "x", SECRET_VALUE_MAX + 1, "");
    assert_null(read_value(buffer_string(&over)));
    CLEANUP(json_release) json_t *longest = read_value(buffer_string(&over) + 1);
    assert_non_null(longest);
    for (size_t count = 2; count <= 3; count++) {
        struct error error;
        CLEANUP(buffer_free) struct buffer text = repeated("secrets:\n", "", 0, "");
        for (size_t i = 0; i < count; i++)
            buffer_format(&text, "  S%zu: {from: 'env:A', to: [a.test]}\n", i);
        CLEANUP(policy_cleanup) struct policy *policy = policy_parse(buffer_text(&text), &error);
        CLEANUP(json_release) json_t *values = secrets_read(policy, NULL, false, &error);
        assert_int_equal(json_object_size(values), count == 2 ? 2 : 0);
    }
}

static bool parent_loads(const char *url, const char *exceptions)
{
    struct error error;
    struct parent_settings settings = {url, .exceptions = (const char *[]){exceptions, NULL}};
    CLEANUP(parent_free) struct parent_config config = {0};
    bool loaded = parent_load(&config, &settings, &(struct parent_command){0}, &error);
    assert_true(loaded || !contains(text_of(error.message), TEXT("hunter2")));
    return loaded;
}

static void the_parent_is_put_in_canonical_form(void **state UNUSED)
{
    struct parent_settings settings = {
        "HTTP://Proxy.Test:3128/",
        .exceptions = (const char *[]){".Corp.Test., *.b.test,10.77.0.0/16,", NULL}};
    CLEANUP(parent_free) struct parent_config config = {0};
    struct parent_command command;
    assert_true(parent_load(&config, &settings, &command, &(struct error){0}));
    assert_string_equal(command.host.text, "proxy.test");
    assert_int_equal(command.port, 3128);
    assert_int_equal(command.dial, PARENT_ADDRESS);
    assert_string_equal(command.exceptions, ".corp.test,*.b.test,10.77.0.0/16,");
    assert_false(parent_loads("http://me:hunter2@proxy.test", NULL));
    assert_false(parent_loads("socks5://proxy.test:1080", NULL));
    assert_false(parent_loads("proxy.test:3128", "not a name"));

    CLEANUP(buffer_free) struct buffer over = repeated("", "a,", PARENT_EXCEPTIONS_MAX + 1, "");
    assert_false(parent_loads("proxy.test:3128", buffer_string(&over)));
    assert_true(parent_loads("proxy.test:3128", buffer_string(&over) + 2));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(resolv_conf_is_read_as_the_c_library_reads_it),
        cmocka_unit_test(a_secret_is_one_line_of_text),
        cmocka_unit_test(secrets_have_limits),
        cmocka_unit_test(the_parent_is_put_in_canonical_form),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
