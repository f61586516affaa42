#include "tests/unit/expect.h"
#include "wire/socks5.h"

#define CONNECT "\5\1\0"
#define PORT "\1\xbb"

static void a_greeting_must_offer_no_authentication(void **state UNUSED)
{
    size_t used;
    assert_int_equal(socks5_parse_greeting(TEXT("\5\2\2\0next"), &used), PARSE_DONE);
    assert_int_equal(used, 4);
    assert_int_equal(socks5_parse_greeting(TEXT(""), &used), PARSE_MORE);
    assert_int_equal(socks5_parse_greeting(TEXT("\5\1\2\0"), &used), PARSE_BAD);
    assert_int_equal(socks5_parse_greeting(TEXT("\4"), &used), PARSE_BAD);
}

static void expect_host(struct text input, const char *host)
{
    struct socks5_request request;
    size_t used;
    for (size_t cut = 0; cut < input.length; cut++)
        assert_int_equal(socks5_parse_request(text_head(input, cut), &request, &used), PARSE_MORE);
    assert_int_equal(socks5_parse_request(input, &request, &used), PARSE_DONE);
    assert_string_equal(request.host.text, host);
    assert_int_equal(request.port, 443);
    assert_int_equal(used, input.length);
}

static void every_kind_of_host_is_made_canonical(void **state UNUSED)
{
    expect_host(TEXT(CONNECT "\3\5X.Io." PORT), "x.io");
    expect_host(TEXT(CONNECT "\3\4::0A" PORT), "::a");
    expect_host(TEXT(CONNECT "\1\xc0\0\2\1" PORT), "192.0.2.1");
    expect_host(TEXT(CONNECT "\4\x20\1\x0d\xb8\0\0\0\0\0\0\0\0\0\0\0\1" PORT), "2001:db8::1");
}

static void expect_refused(struct text input, enum socks5_reply reply)
{
    struct socks5_request request;
    size_t used;
    assert_int_equal(socks5_parse_request(input, &request, &used), PARSE_BAD);
    assert_int_equal(request.reply, reply);
}

static void bad_requests_get_the_fitting_reply(void **state UNUSED)
{
    expect_refused(TEXT("\5\2\0\1"), SOCKS5_BAD_COMMAND);
    expect_refused(TEXT("\5\3\0\1"), SOCKS5_BAD_COMMAND);
    expect_refused(TEXT(CONNECT "\2"), SOCKS5_BAD_ADDRESS_TYPE);
    expect_refused(TEXT("\4\1\0\1"), SOCKS5_FAILED);
    expect_refused(TEXT(CONNECT "\3\0" PORT), SOCKS5_FAILED);
    expect_refused(TEXT(CONNECT "\3\3x\0y" PORT), SOCKS5_FAILED);
    expect_refused(TEXT(CONNECT "\3\005127.1" PORT), SOCKS5_FAILED);
    expect_refused(TEXT(CONNECT "\3\1x\0\0"), SOCKS5_FAILED);
}

static void replies_are_written(void **state UNUSED)
{
    CLEANUP(buffer_free) struct buffer out = BUFFER(64);
    socks5_write_choice(&out, true);
    socks5_write_choice(&out, false);
    socks5_write_reply(&out, SOCKS5_NOT_ALLOWED);
    assert_true(text_equal(buffer_text(&out), TEXT("\5\0\5\xff\5\2\0\1\0\0\0\0\0\0")));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_greeting_must_offer_no_authentication),
        cmocka_unit_test(every_kind_of_host_is_made_canonical),
        cmocka_unit_test(bad_requests_get_the_fitting_reply),
        cmocka_unit_test(replies_are_written),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
