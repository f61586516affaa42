/* Blocks are written as lines of "name=value", with '~' for a newline within a value. */
#include "tests/unit/expect.h"
#include "wire/http/http1.h"
#include "wire/http/http2_fields.h"

#define ORIGIN ":scheme=https\n:authority=a\n"
#define GET ":method=GET\n" ORIGIN ":path=/\n"
#define POST ":method=POST\n" ORIGIN ":path=/\n"

static bool receive(struct message *message, enum http2_block block, bool ended, struct text lines)
{
    struct http_fault fault;
    while (lines.length) {
        CLEANUP(buffer_free) struct buffer value = BUFFER(1 << 20);
        struct text line = text_split(&lines, '\n'), name = text_split(&line, '=');
        for (size_t i = 0; i < line.length; i++)
            buffer_add_byte(&value, line.data[i] == '~' ? '\n' : (uint8_t)line.data[i]);
        if (!http2_fields_add(message, block, name, buffer_text(&value), &fault))
            return false;
    }
    return http2_fields_finish(message, block, ended, TEXT("GET"), &fault);
}

static bool accepts(enum http2_block block, bool ended, struct text lines)
{
    CLEANUP(message_free) struct message message = {0};
    return receive(&message, block, ended, lines);
}

static void expect_as_http1(enum http2_block block, bool ended, const char *lines,
                            const char *output)
{
    CLEANUP(message_free) struct message message = {0};
    CLEANUP(buffer_free) struct buffer out = BUFFER(4096);
    assert_true(receive(&message, block, ended, text_of(lines)));
    if (block == HTTP2_REQUEST)
        http1_write_request(&out, &message, false);
    else if (block == HTTP2_RESPONSE)
        http1_write_response(&out, &message, message.framing, message.closes, 11);
    else
        http1_write_last_chunk(&out, &message);
    assert_string_equal(buffer_string(&out), output);
}

static void requests_become_http1(void **state UNUSED)
{
    expect_as_http1(HTTP2_REQUEST, true,
                    GET "host=A:443\ncookie=a=1\nx-host=b\nb=2\ncookie=\ncookie=c=3\n",
                    "GET / HTTP/1.1\r\nHost: a\r\ncookie: a=1; c=3\r\nb: 2\r\n\r\n");
    expect_as_http1(HTTP2_REQUEST, true, ":method=POST\n:scheme=http\n:path=/\nhost=a\n",
                    "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 0\r\n\r\n");
    expect_as_http1(HTTP2_REQUEST, false, POST "content-length=5\n",
                    "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 5\r\n\r\n");
    expect_as_http1(HTTP2_REQUEST, false, POST,
                    "POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n");
}

static void responses_and_trailers_become_http1(void **state UNUSED)
{
    expect_as_http1(HTTP2_RESPONSE, true, ":status=200\na= 1 \n",
                    "HTTP/1.1 200 OK\r\na: 1\r\nContent-Length: 0\r\n\r\n");
    expect_as_http1(HTTP2_RESPONSE, false, ":status=404\n",
                    "HTTP/1.1 404 Not Found\r\nTransfer-Encoding: chunked\r\n\r\n");
    expect_as_http1(HTTP2_RESPONSE, false, ":status=204\n", "HTTP/1.1 204 No Content\r\n\r\n");
    expect_as_http1(HTTP2_RESPONSE, true, ":status=304\ncontent-length=7\n",
                    "HTTP/1.1 304 Not Modified\r\nContent-Length: 7\r\n\r\n");
    expect_as_http1(HTTP2_TRAILERS, true, "host=b\ngrpc-status=0\ncontent-length=1\n",
                    "0\r\ngrpc-status: 0\r\n\r\n");
}

static void requests_that_http1_would_misread_are_refused(void **state UNUSED)
{
    const char *const blocks[] = {
        GET "a=1~b: 2\n",
        GET "a=1\r\n",
        GET "a= 1\n",
        GET "a b=1\n",
        GET "a:b=1\n",
        GET "A=1\n",
        GET "=1\n",
        GET "host=b\n",
        GET "host=a\nhost=a\n",
        GET "transfer-encoding=chunked\n",
        GET "transfer_encoding=chunked\n",
        GET "connection=close\n",
        GET "upgrade=websocket\n",
        GET "te=gzip\n",
        GET "content-length=1\n",
        GET "content-length=0\ncontent-length=0\n",
        GET ":path=/b\n",
        GET ":protocol=websocket\n",
        GET ":status=200\n",
        "a=1\n" GET,
        ":method=GET /b\n" ORIGIN ":path=/\n",
        ":method=GET\n" ORIGIN ":path=/ HTTP/1.1\n",
        ":method=GET\n" ORIGIN ":path=http://b/\n",
        ":method=GET\n" ORIGIN ":path=\n",
        ":method=GET\n" ORIGIN,
        ":method=CONNECT\n" ORIGIN ":path=/\n",
        ":method=GET\n:scheme=https\n:path=/\n",
        ":method=GET\n:scheme=https\n:authority=b@a\n:path=/\n",
        ":method=GET\n:scheme=http://b/?\n:authority=a\n:path=/\n",
        ORIGIN ":path=/\n",
    };
    for (size_t i = 0; i < ARRAY_LENGTH(blocks); i++)
        if (accepts(HTTP2_REQUEST, true, text_of(blocks[i])))
            fail_msg("not refused: %s", blocks[i]);
}

static void malformed_responses_and_trailers_are_refused(void **state UNUSED)
{
    const char *const blocks[] = {"a=1\n",
                                  ":status=20\n",
                                  ":status=200\n:status=200\n",
                                  ":status=100\n",
                                  ":status=200\n:path=/\n",
                                  ":status=200\ncontent-length=1\n",
                                  ":status=200\ncontent-length=x\n"};
    for (size_t i = 0; i < ARRAY_LENGTH(blocks); i++)
        if (accepts(HTTP2_RESPONSE, true, text_of(blocks[i])))
            fail_msg("not refused: %s", blocks[i]);
    assert_false(accepts(HTTP2_RESPONSE, false, TEXT(":status=101\n")));
    assert_false(accepts(HTTP2_TRAILERS, true, TEXT(":path=/\n")));
    assert_false(accepts(HTTP2_TRAILERS, false, TEXT("a=1\n")));
}

static void rendering_marks_credentials(void **state UNUSED)
{
    CLEANUP(message_free) struct message request = {0};
    CLEANUP(buffer_free) struct buffer out = BUFFER(4096);
    assert_true(receive(&request, HTTP2_REQUEST, false,
                        TEXT(POST "te=trailers\ncontent-length=5\nauthorization=x\na=1\n")));
    static struct http2_fields fields;
    http2_fields_render(&fields, &request, HTTP2_REQUEST);
    for (const nghttp2_nv *pair = fields.pairs; pair < fields.pairs + fields.count; pair++)
        buffer_format(&out, "%.*s=%.*s%s ", (int)pair->namelen, pair->name, (int)pair->valuelen,
                      pair->value, pair->flags == NGHTTP2_NV_FLAG_NO_INDEX ? "!" : "");
    assert_string_equal(buffer_string(&out), ":method=POST :authority=a :scheme=https :path=/ "
                                             "te=trailers authorization=x! a=1 content-length=5 ");
}

static bool accepts_repeated(const char *before, const char *piece, size_t count)
{
    CLEANUP(buffer_free) struct buffer lines = repeated(before, piece, count, "");
    return accepts(HTTP2_TRAILERS, true, buffer_text(&lines));
}

static void limits_hold_exactly(void **state UNUSED)
{
    assert_true(accepts_repeated("a=", "x", MESSAGE_HEAD_MAX - 5));
    assert_false(accepts_repeated("a=", "x", MESSAGE_HEAD_MAX - 4));
    assert_true(accepts_repeated("", "a=1\n", MESSAGE_FIELDS_MAX));
    assert_false(accepts_repeated("", "a=1\n", MESSAGE_FIELDS_MAX + 1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(requests_become_http1),
        cmocka_unit_test(responses_and_trailers_become_http1),
        cmocka_unit_test(requests_that_http1_would_misread_are_refused),
        cmocka_unit_test(malformed_responses_and_trailers_are_refused),
        cmocka_unit_test(rendering_marks_credentials),
        cmocka_unit_test(limits_hold_exactly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
