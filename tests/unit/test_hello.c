#include "tests/unit/expect.h"
#include "tests/unit/properties.h"
#include "tests/unit/tls_fixture.h"
#include "wire/client_hello.h"

#define SNI "\0\0\0\6\0\4\0\0\1a"
#define RECORD_MAX 16384

/* A hello with those extensions and then `padding` bytes in another, in records of that size. */
static struct buffer hello_with(struct text extensions, size_t padding, size_t record_size)
{
    const struct text fixed = TEXT("\3\3"
                                   "0123456789abcdef0123456789abcdef"
                                   "\0\0\2\x13\1\1\0");
    CLEANUP(buffer_free) struct buffer message = repeated("", "", 0, "");
    size_t size = extensions.length + 4 + padding;
    buffer_add_u32(&message, (uint32_t)(1 << 24 | (fixed.length + 2 + size)));
    buffer_add(&message, fixed);
    buffer_add_u16(&message, (uint16_t)size);
    buffer_add(&message, extensions);
    buffer_add_u32(&message, (uint32_t)(21 << 16 | padding));
    while (padding--)
        buffer_add_byte(&message, 0);
    struct buffer records = BUFFER(1 << 20);
    for (struct text rest = buffer_text(&message); rest.length;
         rest = text_skip(rest, record_size)) {
        buffer_add(&records, TEXT("\x16\3\1"));
        buffer_add_u16(&records, (uint16_t)size_min(rest.length, record_size));
        buffer_add(&records, text_head(rest, record_size));
    }
    return records;
}

static enum hello_result read_bytes(struct text input, struct hello *hello)
{
    property_hello(input);
    return hello_read(&(struct hello_scan){0}, input, hello);
}

static enum hello_result read_made(struct text extensions, size_t padding, size_t record_size,
                                   struct hello *hello)
{
    CLEANUP(buffer_free) struct buffer input = hello_with(extensions, padding, record_size);
    return read_bytes(buffer_text(&input), hello);
}

static void the_name_is_found_in_records_of_any_size(void **state UNUSED)
{
    for (size_t size = 1; size < 100; size++) {
        CLEANUP(buffer_free) struct buffer input = hello_with(TEXT(SNI), 20, size);
        size_t length = buffer_length(&input);
        struct hello hello;
        buffer_add(&input, TEXT("\x17\3\3early data"));
        assert_int_equal(read_bytes(text_head(buffer_text(&input), length - 1), &hello),
                         HELLO_MORE);
        assert_int_equal(read_bytes(buffer_text(&input), &hello), HELLO_DONE);
        expect_text(hello_name(&hello), "a");
        assert_int_equal(hello.size, length);
        assert_false(hello.ech);
    }
}

static void ech_and_a_missing_name_are_reported(void **state UNUSED)
{
    struct hello hello;
    assert_int_equal(read_made(TEXT("\xfe\x0d\0\1x"), 0, RECORD_MAX, &hello), HELLO_DONE);
    assert_true(hello.ech);
    expect_text(hello_name(&hello), "");
}

static void ambiguous_names_are_refused(void **state UNUSED)
{
    const struct text extensions[] = {
        TEXT(SNI SNI),
        TEXT("\0\0\0\x0a\0\x08\0\0\1a\0\0\1b"), /* two names */
        TEXT("\0\0\0\x0a\0\4\0\0\1a\0\0\1b"),   /* one beyond the list */
        TEXT("\0\0\0\6\0\4\1\0\1a"),            /* not a host name */
        TEXT("\0\0\0\5\0\3\0\0\0"),             /* empty */
        TEXT("\0\0\0\0"),
        TEXT(SNI "\0\5\0\x09"), /* an extension that overruns */
    };
    struct hello hello;
    for (size_t i = 0; i < ARRAY_LENGTH(extensions); i++)
        assert_int_equal(read_made(extensions[i], 0, RECORD_MAX, &hello), HELLO_BAD);
}

static void other_protocols_are_told_from_bad_tls(void **state UNUSED)
{
    const struct text bad[] = {
        TEXT("\x16\3\1\0\0"),         TEXT("\x16\3\1\0\4\2\0\0\0"),
        TEXT("\x16\3\1\0\4\1\0\0\0"), TEXT("\x16\3\1\0\5\1\0\0\0x"),
        TEXT("\x16\3\1\0\4\1\1\0\0"), TEXT("\x16\3\1\0\1\1\x15\3\1\0\2\1\0"),
        TEXT("\x16\3\1\0\1\1\x16\2"),
    };
    struct hello hello;
    for (size_t i = 0; i < ARRAY_LENGTH(bad); i++)
        assert_int_equal(read_bytes(bad[i], &hello), HELLO_BAD);
    assert_int_equal(read_bytes(TEXT("G"), &hello), HELLO_NOT_TLS);
    assert_int_equal(read_bytes(TEXT("\x16\0"), &hello), HELLO_NOT_TLS);
    assert_int_equal(read_bytes(TEXT(""), &hello), HELLO_MORE);
}

static void limits_hold_exactly(void **state UNUSED)
{
    CLEANUP(buffer_free) struct buffer least = hello_with(TEXT(SNI), 0, RECORD_MAX);
    size_t room = HELLO_SIZE_MAX - buffer_length(&least) - 3 * 5; /* three more records */
    struct hello hello;
    assert_int_equal(read_made(TEXT(SNI), room, RECORD_MAX, &hello), HELLO_DONE);
    assert_int_equal(hello.size, HELLO_SIZE_MAX);
    assert_int_equal(read_made(TEXT(SNI), room + 1, RECORD_MAX, &hello), HELLO_BAD);
    assert_int_equal(read_made(TEXT(SNI), RECORD_MAX, RECORD_MAX + 1, &hello), HELLO_BAD);
}

static SSL *with_groups(SSL *ssl, const char *groups)
{
    SSL_set_bio(ssl, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    assert_true(SSL_set1_groups_list(ssl, groups));
    return ssl;
}

/* Gives `input` to the peer, and returns all that it has sent since it was last asked. */
static struct text exchange(SSL *peer, struct text input)
{
    assert_int_equal(BIO_reset(SSL_get_wbio(peer)), 1);
    BIO_write(SSL_get_rbio(peer), input.data, (int)input.length);
    assert_int_equal(SSL_get_error(peer, SSL_do_handshake(peer)), SSL_ERROR_WANT_READ);
    char *bytes;
    size_t length = (size_t)BIO_get_mem_data(SSL_get_wbio(peer), &bytes);
    return (struct text){bytes, length};
}

static void a_real_retry_is_seen_and_its_second_name_read(void **state UNUSED)
{
    struct error error;
    struct text host = TEXT("first.example");
    struct tls_upstream *clients = tls_upstream_new(TEXT(""), &error);
    struct ca *ca = ca_make(&error);
    struct tls_downstream *servers = tls_downstream_new(&error);
    SSL *client = with_groups(tls_upstream_open(clients, host, 443, TLS_OFFER_HTTP2, NULL, &error),
                              "X25519:P-256");
    SSL *server = with_groups(accept_as(servers, ca, host, time(NULL), &error), "P-256");
    struct hello hello;
    struct text first = exchange(client, TEXT(""));
    assert_int_equal(read_bytes(first, &hello), HELLO_DONE);
    expect_text(hello_name(&hello), "first.example");

    struct text answer = exchange(server, first);
    bool retry;
    assert_int_equal(hello_is_retry(text_head(answer, 42), &retry), PARSE_MORE);
    assert_int_equal(hello_is_retry(text_head(answer, 43), &retry), PARSE_DONE);
    assert_true(retry);

    SSL_set_tlsext_host_name(client, "second.example");
    struct text second = exchange(client, answer);
    assert_int_equal(hello_read(&(struct hello_scan){.second = true}, second, &hello), HELLO_DONE);
    expect_text(hello_name(&hello), "second.example");
    SSL_free(client);
    SSL_free(server);
    tls_upstream_free(clients);
    tls_downstream_free(servers);
    ca_free(ca);
}

static void other_answers_are_no_retry(void **state UNUSED)
{
    bool retry = true;
    assert_int_equal(hello_is_retry(TEXT("\x15\3\3\0\2\2\x28"), &retry), PARSE_DONE);
    assert_false(retry);
    assert_int_equal(hello_is_retry(TEXT("\x16\3\3\0\x7a\2\0\0\x76\3\3"
                                         "0123456789abcdef0123456789abcdef"),
                                    &retry),
                     PARSE_DONE);
    assert_false(retry);
    assert_int_equal(hello_is_retry(TEXT("HTTP/1.1 400"), &retry), PARSE_BAD);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_name_is_found_in_records_of_any_size),
        cmocka_unit_test(ech_and_a_missing_name_are_reported),
        cmocka_unit_test(ambiguous_names_are_refused),
        cmocka_unit_test(other_protocols_are_told_from_bad_tls),
        cmocka_unit_test(limits_hold_exactly),
        cmocka_unit_test(a_real_retry_is_seen_and_its_second_name_read),
        cmocka_unit_test(other_answers_are_no_retry),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
