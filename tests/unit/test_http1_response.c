/* Responses: what is tolerated, what is not, and exactly what goes to the client. */
#include "tests/unit/expect.h"
#include "tests/unit/properties.h"
#include "wire/http/http1.h"

#define OK "HTTP/1.1 200 OK\r\n"
#define CLOSE "Connection: close\r\n\r\n"
#define CHUNKED "Transfer-Encoding: chunked\r\n"

static enum parse_result parse(const char *method, struct text input, struct message *response)
{
    size_t used;
    property_http1_response(input);
    return http1_parse_response(&(struct http1_scan){0}, input, text_of(method), response, &used,
                                &(struct http_fault){0});
}

static void expect_forwarded(const char *method, const char *input, enum framing framing,
                             const char *output)
{
    CLEANUP(message_free) struct message response = {0};
    CLEANUP(buffer_free) struct buffer out = BUFFER(4096);
    assert_int_equal(parse(method, text_of(input), &response), PARSE_DONE);
    assert_int_equal(response.framing, framing);
    http1_write_response(&out, &response, framing, response.closes, 11);
    assert_string_equal(buffer_string(&out), output);
}

static void bodies_are_framed(void **state UNUSED)
{
    expect_forwarded("GET", OK "content-length: 5\r\n\r\n", FRAMING_LENGTH,
                     OK "Content-Length: 5\r\n\r\n");
    expect_forwarded("GET", OK CHUNKED "\r\n", FRAMING_STREAM, OK CHUNKED "\r\n");
    expect_forwarded("GET", OK "\r\n", FRAMING_TO_CLOSE, OK CLOSE);
    expect_forwarded("GET", OK "Content-Length: 5\r\n" CHUNKED "\r\n", FRAMING_STREAM,
                     OK CHUNKED CLOSE);
    expect_forwarded("CONNECT", "HTTP/1.1 407 No\r\nContent-Length: 2\r\n\r\n", FRAMING_LENGTH,
                     "HTTP/1.1 407 No\r\nContent-Length: 2\r\n\r\n");
}

static void some_replies_have_no_body(void **state UNUSED)
{
    expect_forwarded("HEAD", OK "Content-Length: 5\r\n\r\n", FRAMING_NONE,
                     OK "Content-Length: 5\r\n\r\n");
    expect_forwarded("HEAD", OK CHUNKED "\r\n", FRAMING_NONE, OK "\r\n");
    expect_forwarded("CONNECT", OK "Content-Length: 5\r\n\r\n", FRAMING_NONE, OK "\r\n");
    expect_forwarded("GET", "HTTP/1.1 304\r\nContent-Length: 5\r\n\r\n", FRAMING_NONE,
                     "HTTP/1.1 304 Not Modified\r\nContent-Length: 5\r\n\r\n");
    expect_forwarded("GET", "HTTP/1.1 204 \r\nContent-Length: 5\r\n\r\n", FRAMING_NONE,
                     "HTTP/1.1 204 No Content\r\n\r\n");
    expect_forwarded("GET", "HTTP/1.1 103\r\nLink: </a>\r\n" CLOSE, FRAMING_NONE,
                     "HTTP/1.1 103 \r\nLink: </a>\r\n\r\n");
    expect_forwarded("GET", "HTTP/1.1 101 Go\r\nupgrade: WebSocket\r\n\r\n", FRAMING_NONE,
                     "HTTP/1.1 101 Go\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n");
}

static void sloppy_servers_are_put_right(void **state UNUSED)
{
    expect_forwarded("GET",
                     "\r\nHTTP/1.0  999 Odd\xe9\nA : 1\r\n\t2\n 3\nB: x\1y\nContent_Length: 9\n"
                     "Content-Length: 5, 5\nContent-Length: 5\nAlt-Svc: h3\nX-Host: kept\n\n",
                     FRAMING_LENGTH,
                     "HTTP/1.1 999 Odd\xe9\r\nA: 1  \t2  3\r\nB: x y\r\nX-Host: kept\r\n"
                     "Content-Length: 5\r\n" CLOSE);
}

static void what_cannot_be_put_right_is_refused(void **state UNUSED)
{
    const struct text inputs[] = {
        TEXT(OK "Content-Length: 5\r\nContent-Length: 6\r\n\r\n"),
        TEXT(OK "Content-Length: -1\r\n\r\n"),
        TEXT(OK "Transfer-Encoding: gzip, chunked\r\n\r\n"),
        TEXT("HTTP/1.0 200 OK\r\n" CHUNKED "\r\n"),
        TEXT(OK "A: 1\rB: 2\r\n\r\n"),
        TEXT(OK "A: \0\r\n\r\n"),
        TEXT(OK "A B: 1\r\n\r\n"),
        TEXT("HTTP/1.1 200 O\rK\r\n\r\n"),
        TEXT("HTTP/1.1 99 Low\r\n\r\n"),
        TEXT("HTTP/1.1 099 Low\r\n\r\n"),
        TEXT("HTTP/1.1 2000\r\n\r\n"),
        TEXT("HTTP/2.0 200\r\n\r\n"),
        TEXT("HTTP/1.1 101 Go\r\nUpgrade: h2c\r\n\r\n"),
        TEXT("SSH-2.0"),
    };
    for (size_t i = 0; i < ARRAY_LENGTH(inputs); i++) {
        CLEANUP(message_free) struct message response = {0};
        if (parse("GET", inputs[i], &response) != PARSE_BAD)
            fail_msg("not refused: %.*s", TEXT_ARGUMENTS(inputs[i]));
    }
}

static void an_old_client_is_told_that_it_may_stay(void **state UNUSED)
{
    CLEANUP(buffer_free) struct buffer out = BUFFER(4096);
    http1_write_response(&out, &(struct message){.status = 200}, FRAMING_LENGTH, false, 10);
    assert_string_equal(buffer_string(&out),
                        OK "Content-Length: 0\r\nConnection: keep-alive\r\n\r\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bodies_are_framed),
        cmocka_unit_test(some_replies_have_no_body),
        cmocka_unit_test(sloppy_servers_are_put_right),
        cmocka_unit_test(what_cannot_be_put_right_is_refused),
        cmocka_unit_test(an_old_client_is_told_that_it_may_stay),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
