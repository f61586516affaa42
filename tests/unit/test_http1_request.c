/* Requests: what is refused, what is dropped, and exactly what goes to the origin. */
#include "tests/unit/expect.h"
#include "tests/unit/properties.h"
#include "wire/http/http1.h"
#include "wire/http/normalize.h"

#define GET "GET / HTTP/1.1\r\nHost: a\r\n"
#define POST "POST / HTTP/1.1\r\nHost: a\r\n"
#define LINE(line) line "\r\nHost: a\r\n\r\n"

/* 0 if the request is accepted; `request` may be NULL. */
static unsigned parse(struct text input, struct message *request)
{
    CLEANUP(message_free) struct message unwanted = {0};
    struct http_fault fault;
    size_t used;
    enum parse_result result = http1_parse_request(&(struct http1_scan){0}, input,
                                                   request ? request : &unwanted, &used, &fault);
    assert_int_not_equal(result, PARSE_MORE);
    assert_int_equal(property_http1_request(input), result == PARSE_DONE);
    return result == PARSE_DONE ? 0 : fault.status;
}

static void expect_refused(const struct text *inputs, size_t count, unsigned status)
{
    for (size_t i = 0; i < count; i++)
        if (parse(inputs[i], NULL) != status)
            fail_msg("not refused with %u: %.*s", status, TEXT_ARGUMENTS(inputs[i]));
}

static void expect_forwarded(const char *input, bool closes, const char *output)
{
    CLEANUP(message_free) struct message request = {0};
    CLEANUP(buffer_free) struct buffer out = BUFFER(4096);
    assert_int_equal(parse(text_of(input), &request), 0);
    http1_write_request(&out, &request, closes);
    assert_string_equal(buffer_string(&out), output);
}

static void ambiguous_framing_is_refused(void **state UNUSED)
{
    const struct text inputs[] = {
        TEXT(POST "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n"),
        TEXT(POST "Transfer-Encoding: chunked\r\nContent-Length: 0\r\n\r\n"),
        TEXT(POST "Content-Length: 1\r\nContent-Length: 1\r\n\r\n"),
        TEXT(POST "Content-Length: 1, 1\r\n\r\n"),
        TEXT(POST "Content-Length: 1,\r\n\r\n"),
        TEXT(POST "Content-Length: +1\r\n\r\n"),
        TEXT(POST "Content-Length: -0\r\n\r\n"),
        TEXT(POST "Content-Length: 0x1\r\n\r\n"),
        TEXT(POST "Content-Length: 1 1\r\n\r\n"),
        TEXT(POST "Content-Length:\r\n\r\n"),
        TEXT(POST "Content-Length: 9223372036854775808\r\n\r\n"),
        TEXT(POST "Content_Length: 1\r\n\r\n"),
        TEXT(POST "Content.Length: 1\r\n\r\n"),
        TEXT(POST "Transfer_Encoding: chunked\r\n\r\n"),
        TEXT(POST "Transfer--Encoding: chunked\r\n\r\n"),
        TEXT(POST "Transfer-Encoding: gzip, chunked\r\n\r\n"),
        TEXT(POST "Transfer-Encoding: identity\r\n\r\n"),
        TEXT(POST "Transfer-Encoding: \"chunked\"\r\n\r\n"),
        TEXT(POST "Transfer-Encoding: chunked,\r\n\r\n"),
        TEXT(POST "Transfer-Encoding: \vchunked\r\n\r\n"),
        TEXT(POST "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked\r\n\r\n"),
        TEXT(POST "Expect: y 100-continue\r\n\r\n"),
        TEXT("POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n"),
        TEXT("CONNECT a:443 HTTP/1.1\r\nContent-Length: 1\r\n\r\n"),
        TEXT(GET "Upgrade: websocket\r\nConnection: upgrade\r\nContent-Length: 1\r\n\r\n"),
    };
    expect_refused(inputs, ARRAY_LENGTH(inputs), 400);
}

static void ambiguous_lines_are_refused(void **state UNUSED)
{
    const struct text inputs[] = {
        TEXT(GET "A: 1\r\n 2\r\n\r\n"),
        TEXT(GET "A : 1\r\n\r\n"),
        TEXT(GET "A: 1\nB: 2\r\n\r\n"),
        TEXT(GET "A: 1\rB: 2\r\n\r\n"),
        TEXT(GET "A: 1\r\r\n\r\n"),
        TEXT(GET "A: 1\0\r\n\r\n"),
        TEXT(GET "A\0: 1\r\n\r\n"),
        TEXT(GET "A: \x7f\r\n\r\n"),
        TEXT(GET ": 1\r\n\r\n"),
        TEXT(GET "A\r\n\r\n"),
        TEXT(GET "\xc3\xa9: 1\r\n\r\n"),
        TEXT(GET "\n"),
        TEXT(LINE("GET  / HTTP/1.1")),
        TEXT(LINE("GET /\tHTTP/1.1")),
        TEXT(LINE("GET / HTTP/1.1 ")),
        TEXT(LINE("GET /a b HTTP/1.1")),
        TEXT(LINE(" GET / HTTP/1.1")),
        TEXT(LINE("GET / http/1.1")),
        TEXT(LINE("GET /")),
        TEXT("\r\n\r\n" GET "\r\n"),
        TEXT("\x16\x03\x01"),
    };
    expect_refused(inputs, ARRAY_LENGTH(inputs), 400);
}

static void ambiguous_targets_are_refused(void **state UNUSED)
{
    const struct text inputs[] = {
        TEXT("GET / HTTP/1.1\r\n\r\n"),
        TEXT("GET http://a/ HTTP/1.1\r\n\r\n"),
        TEXT("GET / HTTP/1.1\r\nHost:\r\n\r\n"),
        TEXT("GET / HTTP/1.1\r\nHost: a, b\r\n\r\n"),
        TEXT("GET / HTTP/1.1\r\nHost: a/b\r\n\r\n"),
        TEXT("GET / HTTP/1.1\r\nHost: u@a\r\n\r\n"),
        TEXT("CONNECT a:443 HTTP/1.1\r\nHost: a:444\r\n\r\n"),
        TEXT("CONNECT u@a:443 HTTP/1.1\r\n\r\n"),
        TEXT(GET "host: a\r\n\r\n"),
        TEXT(LINE("CONNECT b:443 HTTP/1.1")),
        TEXT(LINE("GET http://b/ HTTP/1.1")),
        TEXT(LINE("GET http://a:81/ HTTP/1.1")),
        TEXT(LINE("GET https://a:80/ HTTP/1.1")),
        TEXT(LINE("GET http://u@a/ HTTP/1.1")),
        TEXT(LINE("GET http://a#@b/ HTTP/1.1")),
        TEXT(LINE("GET http:///x HTTP/1.1")),
        TEXT(LINE("GET ftp://a/ HTTP/1.1")),
        TEXT(LINE("GET a HTTP/1.1")),
        TEXT(LINE("GET * HTTP/1.1")),
        TEXT(LINE("GET /#x HTTP/1.1")),
        TEXT(LINE("GET /?a#x HTTP/1.1")),
        TEXT(LINE("GET /a\0 HTTP/1.1")),
        TEXT(LINE("GET /a\rb HTTP/1.1")),
        TEXT(LINE("GET /secret\xa0 HTTP/1.1")),
    };
    expect_refused(inputs, ARRAY_LENGTH(inputs), 400);
}

static void odd_methods_and_versions_have_their_own_status(void **state UNUSED)
{
    assert_int_equal(parse(TEXT(LINE("post / HTTP/1.1")), NULL), 501);
    assert_int_equal(parse(TEXT(LINE("ABCDEFGHIJKLMNOPQRSTUVWXYZ-ABCDE / HTTP/1.1")), NULL), 0);
    assert_int_equal(parse(TEXT(LINE("ABCDEFGHIJKLMNOPQRSTUVWXYZ-ABCDEF / HTTP/1.1")), NULL), 501);
    assert_int_equal(parse(TEXT("PRI * HTTP/2.0\r\n\r\n"), NULL), 505);
}

static void headers_that_reroute_or_stop_here_are_dropped(void **state UNUSED)
{
    expect_forwarded(GET
                     "X-Forwarded-Host: b\r\nx_forwarded_host: b\r\nX-Host: b\r\nX.Host: b\r\n"
                     "Forwarded: host=b\r\nX-Original-URL: /b\r\nX-Rewrite-Url: /b\r\n"
                     "SCRIPT_NAME: /b\r\nHost_: b\r\nKeep-Alive: 5\r\nProxy: b\r\n"
                     "Proxy-Connection: x\r\nUpgrade: h2c\r\nHTTP2-Settings: x\r\n"
                     "Connection: Upgrade, x-hop\r\nX-Hop: 1\r\nX-Hostel: \t kept \r\nE:\r\n\r\n",
                     false, GET "X-Hostel: kept\r\nE: \r\n\r\n");
}

static void connection_cannot_remove_the_host_or_the_framing(void **state UNUSED)
{
    expect_forwarded(POST "Connection: host, content-length\r\nContent-Length: 007\r\n\r\n", false,
                     POST "Content-Length: 7\r\n\r\n");
    expect_forwarded(POST "Connection: transfer-encoding\r\ntransfer-encoding: Chunked\r\n\r\n",
                     false, POST "Transfer-Encoding: chunked\r\n\r\n");
}

static void every_form_of_target_is_forwarded(void **state UNUSED)
{
    expect_forwarded(LINE("GET HTTP://a HTTP/1.1"), false, GET "\r\n");
    expect_forwarded("\r\n" LINE("GET http://a?q HTTP/1.1"), false, LINE("GET /?q HTTP/1.1"));
    expect_forwarded("GET https://a/ HTTP/1.1\r\nHost: A.:443\r\n\r\n", false, GET "\r\n");
    expect_forwarded(LINE("OPTIONS http://a HTTP/1.1"), false, LINE("OPTIONS * HTTP/1.1"));
    expect_forwarded(LINE("GET /@s%2fn?\xc3\xa9 HTTP/1.0"), false,
                     LINE("GET /@s%2fn?\xc3\xa9 HTTP/1.1"));
    expect_forwarded(GET "TE: trailers\r\n\r\n", true, GET "Connection: close\r\n\r\n");
}

static void upgrades_trailers_and_expectations_are_forwarded(void **state UNUSED)
{
    expect_forwarded(GET "connection: keep-alive, upgrade\r\nupgrade: h2c, WebSocket\r\n\r\n",
                     false, GET "Upgrade: websocket\r\nConnection: Upgrade\r\n\r\n");
    expect_forwarded(GET "Upgrade: websocket\r\n\r\n", false, GET "\r\n");
    expect_forwarded(GET "connection: upgrade\r\nupgrade: SPDY/3.1\r\n\r\n", false,
                     GET "Upgrade: SPDY/3.1\r\nConnection: Upgrade\r\n\r\n");
    expect_forwarded(GET "Connection: upgrade\r\nUpgrade: tcp, h2c\r\n\r\n", false, GET "\r\n");
    expect_forwarded(GET "Connection: upgrade\r\nUpgrade: TLS/1.2\r\n\r\n", false, GET "\r\n");
    expect_forwarded(GET "TE: gzip, trailers\r\n\r\n", false,
                     GET "TE: trailers\r\nConnection: TE\r\n\r\n");
    expect_forwarded(POST "Expect: 100-continue\r\n\r\n", false,
                     POST "Expect: 100-continue\r\n\r\n");
    expect_forwarded("POST / HTTP/1.0\r\nHost: a\r\nExpect: 100-continue\r\n\r\n", false,
                     POST "\r\n");
}

static bool closes(struct text input)
{
    CLEANUP(message_free) struct message request = {0};
    assert_int_equal(parse(input, &request), 0);
    return request.closes;
}

static void persistence_follows_the_version(void **state UNUSED)
{
    assert_false(closes(TEXT(GET "\r\n")));
    assert_true(closes(TEXT(GET "Connection: keep-alive, Close\r\n\r\n")));
    assert_true(closes(TEXT("GET / HTTP/1.0\r\n\r\n")));
    assert_false(closes(TEXT("GET / HTTP/1.0\r\nConnection: Keep-Alive\r\n\r\n")));
}

static void pipelined_requests_are_taken_one_at_a_time(void **state UNUSED)
{
    struct text input = TEXT(LINE("GET /1 HTTP/1.1") LINE("GET /2 HTTP/1.1"));
    struct http1_scan scan = {0};
    for (const char *const *path = (const char *[]){"/1", "/2", NULL}; *path; path++) {
        CLEANUP(message_free) struct message request = {0};
        size_t used;
        assert_int_equal(
            http1_parse_request(&scan, input, &request, &used, &(struct http_fault){0}),
            PARSE_DONE);
        expect_text(request.target, *path);
        input = text_skip(input, used);
    }
    assert_int_equal(input.length, 0);
}

static unsigned parse_repeated(const char *before, const char *piece, size_t count,
                               const char *after)
{
    CLEANUP(buffer_free) struct buffer input = repeated(before, piece, count, after);
    return parse(buffer_text(&input), NULL);
}

static void limits_hold_exactly(void **state UNUSED)
{
    size_t room = MESSAGE_HEAD_MAX - TEXT(GET "A: \r\n\r\n").length;
    assert_int_equal(parse_repeated(GET "A: ", "x", room, "\r\n\r\n"), 0);
    assert_int_equal(parse_repeated(GET "A: ", "x", room + 1, "\r\n\r\n"), 431);
    assert_int_equal(parse_repeated("GET /", "x", MESSAGE_HEAD_MAX, ""), 414);
    assert_int_equal(parse_repeated(GET, "A: 1\r\n", MESSAGE_FIELDS_MAX - 1, "\r\n"), 0);
    assert_int_equal(parse_repeated(GET, "A: 1\r\n", MESSAGE_FIELDS_MAX, "\r\n"), 431);
    size_t options = HTTP_CONNECTION_OPTIONS_MAX;
    assert_int_equal(parse_repeated(GET "Connection: ", "a,", options, "\r\n\r\n"), 0);
    assert_int_equal(parse_repeated(GET "Connection: ", "a,", options + 1, "\r\n\r\n"), 431);
}

static void sniffing_tells_http_from_other_protocols(void **state UNUSED)
{
    assert_int_equal(http1_sniff(TEXT("GET /x HTTP/1.")), PARSE_DONE);
    assert_int_equal(http1_sniff(TEXT("")), PARSE_MORE);
    assert_int_equal(http1_sniff(TEXT("GET /x HTTP")), PARSE_MORE);
    assert_int_equal(http1_sniff(TEXT("SSH-2.0-OpenSSH_9.2\r\n")), PARSE_BAD);
    assert_int_equal(http1_sniff(TEXT("GET key\r\n")), PARSE_BAD);
    assert_int_equal(http1_sniff(TEXT("PRI * HTTP/2.0")), PARSE_BAD);
    assert_int_equal(http1_sniff(TEXT("\x16\x03")), PARSE_BAD);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ambiguous_framing_is_refused),
        cmocka_unit_test(ambiguous_lines_are_refused),
        cmocka_unit_test(ambiguous_targets_are_refused),
        cmocka_unit_test(odd_methods_and_versions_have_their_own_status),
        cmocka_unit_test(headers_that_reroute_or_stop_here_are_dropped),
        cmocka_unit_test(connection_cannot_remove_the_host_or_the_framing),
        cmocka_unit_test(every_form_of_target_is_forwarded),
        cmocka_unit_test(upgrades_trailers_and_expectations_are_forwarded),
        cmocka_unit_test(persistence_follows_the_version),
        cmocka_unit_test(pipelined_requests_are_taken_one_at_a_time),
        cmocka_unit_test(limits_hold_exactly),
        cmocka_unit_test(sniffing_tells_http_from_other_protocols),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
