#include "tests/unit/expect.h"
#include "tests/unit/properties.h"
#include "wire/http/http1.h"

#define END "0\r\n\r\n"

/* Gives `out` the content, a '|', the last chunk as it would be forwarded, and what was left. */
static enum parse_result read_all(struct message head, struct text input, struct buffer *out)
{
    struct http1_body body;
    struct text content;
    enum parse_result result;
    size_t before;
    if (head.framing == FRAMING_STREAM)
        property_http1_chunks(input);
    http1_body_start(&body, &head);
    do {
        before = input.length;
        result = http1_body_read(&body, &input, 3, &content, &(struct http_fault){0});
        buffer_add(out, content);
    } while (result == PARSE_MORE && input.length < before);
    buffer_add_byte(out, '|');
    http1_write_last_chunk(out, &body.trailers);
    buffer_add(out, input);
    message_free(&body.trailers);
    return result;
}

static void expect_read(struct message head, const char *input, enum parse_result result,
                        const char *output)
{
    CLEANUP(buffer_free) struct buffer out = BUFFER(4096);
    assert_int_equal(read_all(head, text_of(input), &out), result);
    assert_string_equal(buffer_string(&out), output);
}

static const struct message upload = {.framing = FRAMING_STREAM};

static enum parse_result read_upload(struct text input)
{
    CLEANUP(buffer_free) struct buffer out = BUFFER(1 << 20);
    return read_all(upload, input, &out);
}

static void a_body_stops_at_its_length(void **state UNUSED)
{
    struct message five = {.framing = FRAMING_LENGTH, .length = 5};
    expect_read(five, "hellonext", PARSE_DONE, "hello|" END "next");
    expect_read(five, "hell", PARSE_MORE, "hell|" END);
    expect_read((struct message){.framing = FRAMING_LENGTH}, "next", PARSE_DONE, "|" END "next");
    expect_read((struct message){.length = 5}, "next", PARSE_DONE, "|" END "next");
    expect_read((struct message){.framing = FRAMING_TO_CLOSE}, "hello", PARSE_MORE, "hello|" END);
}

static void chunks_lose_their_framing(void **state UNUSED)
{
    expect_read(upload, "2\r\nhe\r\n00A ; a = b;c;d=\"\\\";\"\r\nllo, world\r\n0;e\r\n\r\nnext",
                PARSE_DONE, "hello, world|" END "next");
    expect_read(upload, "7fffffffffffffff\r\nab", PARSE_MORE, "ab|" END);
}

static void only_ordinary_trailers_are_kept(void **state UNUSED)
{
    expect_read(upload,
                "0\r\nHost: b\r\nContent_Length: 1\r\nDigest: x\r\nAuthorization: y\r\n"
                "X-HTTP-Method-Override: PUT\r\nX-Original-URL: /\r\nTransfer-Encoding: z\r\n\r\n",
                PARSE_DONE, "|0\r\nDigest: x\r\n\r\n");
}

static void ambiguous_chunks_are_refused(void **state UNUSED)
{
    const struct text inputs[] = {
        TEXT("\r\n"),
        TEXT("\n"),
        TEXT("1\n"),
        TEXT("1\r\r\n"),
        TEXT(" 1\r\n"),
        TEXT("1 \r\n"),
        TEXT("+1\r\n"),
        TEXT("-1\r\n"),
        TEXT("0x1\r\n"),
        TEXT("1_0\r\n"),
        TEXT("1\0\r\n"),
        TEXT("8000000000000000\r\n"),
        TEXT("10000000000000001\r\n"),
        TEXT("1;\r\n"),
        TEXT("1;a\nb\r\n"),
        TEXT("1;a\rb\r\n"),
        TEXT("1;a=\r\n"),
        TEXT("1;a=\"b\r\n"),
        TEXT("1;a=\"b\\\r\n"),
        TEXT("1;a b\r\n"),
        TEXT("1\r\nab\r\n"),
        TEXT("1\r\na\n"),
        TEXT("1\r\na\r0"),
        TEXT("0\r\n\n"),
        TEXT("0\r\nA: 1\n\r\n"),
        TEXT("0\r\n A: 1\r\n\r\n"),
        TEXT("0\r\nGET / HTTP/1.1\r\n\r\n"),
    };
    for (size_t i = 0; i < ARRAY_LENGTH(inputs); i++)
        if (read_upload(inputs[i]) != PARSE_BAD)
            fail_msg("not refused: %.*s", TEXT_ARGUMENTS(inputs[i]));
}

static void a_server_may_pad_sizes_and_fold_trailers(void **state UNUSED)
{
    expect_read((struct message){.framing = FRAMING_STREAM, .status = 200},
                "2  \r\nhi\r\n0\r\nA : 1\n\n", PARSE_DONE, "hi|0\r\nA: 1\r\n\r\n");
    expect_read((struct message){.framing = FRAMING_STREAM, .status = 200},
                "0\r\nA: 1\r\n 2\r\n\r\n", PARSE_DONE, "|0\r\nA: 1   2\r\n\r\n");
}

static enum parse_result read_repeated(const char *before, const char *piece, size_t count,
                                       const char *after)
{
    CLEANUP(buffer_free) struct buffer input = repeated(before, piece, count, after);
    return read_upload(buffer_text(&input));
}

static void limits_hold_exactly(void **state UNUSED)
{
    assert_int_equal(read_repeated("0;", "x", HTTP1_CHUNK_LINE_MAX - 4, "\r\n\r\n"), PARSE_DONE);
    assert_int_equal(read_repeated("0;", "x", HTTP1_CHUNK_LINE_MAX - 3, "\r\n\r\n"), PARSE_BAD);
    assert_int_equal(read_repeated("0\r\nA:", "x", MESSAGE_HEAD_MAX - 6, "\r\n\r\n"), PARSE_DONE);
    assert_int_equal(read_repeated("0\r\nA:", "x", MESSAGE_HEAD_MAX - 5, "\r\n\r\n"), PARSE_BAD);
    const char *lopsided = "1;abcdefgh\r\nx\r\n"; /* eight bytes more extension than content */
    assert_int_equal(read_repeated("", lopsided, HTTP1_CHUNK_OVERHEAD_MAX / 8, END), PARSE_DONE);
    assert_int_equal(read_repeated("", lopsided, HTTP1_CHUNK_OVERHEAD_MAX / 8 + 1, END), PARSE_BAD);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_body_stops_at_its_length),
        cmocka_unit_test(chunks_lose_their_framing),
        cmocka_unit_test(only_ordinary_trailers_are_kept),
        cmocka_unit_test(ambiguous_chunks_are_refused),
        cmocka_unit_test(a_server_may_pad_sizes_and_fold_trailers),
        cmocka_unit_test(limits_hold_exactly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
