#include "proxy/tunnel/hello_guard.h"

#include "proxy/flow/host_check.h"

#include <stdlib.h>
#include <string.h>

#define TLS_RECORD_TYPE_FIRST 20
#define TLS_RECORD_TYPE_LAST 24

struct hello_guard *hello_guard_new(size_t hello_size)
{
    struct hello_guard *screen = calloc(1, sizeof *screen);
    if (screen && hello_size) {
        screen->phase = SCREEN_AWAITING_ANSWER;
        screen->cleared = hello_size;
    }
    return screen;
}

static enum parse_result screen_conclude(struct flow *flow, struct verdict verdict,
                                         const char *detail)
{
    if (verdict_passes(verdict))
        return PARSE_DONE;
    flow_deny(flow, verdict, detail);
    return PARSE_BAD;
}

/* PARSE_DONE with a host, PARSE_BAD when there will be none. */
static enum parse_result glimpse_host(struct hello_guard *screen, struct text input,
                                      struct host *host, struct http_fault *fault)
{
    struct hello hello;
    enum hello_result tls = hello_read(&screen->hello_scan, input, &hello);
    if (tls == HELLO_MORE)
        return PARSE_MORE;
    if (tls != HELLO_NOT_TLS)
        return tls == HELLO_DONE && host_parse(hello_name(&hello), host) ? PARSE_DONE : PARSE_BAD;
    CLEANUP(message_free) struct message request = {0};
    size_t used;
    uint16_t port;
    enum parse_result http = http1_sniff(input);
    if (http == PARSE_DONE)
        http = http1_parse_request(&screen->head_scan, input, &request, &used, fault);
    if (http == PARSE_DONE && !host_parse_authority(request.authority, 80, host, &port))
        return PARSE_BAD;
    return http;
}

static enum parse_result screen_raw(struct hello_guard *screen, struct flow *flow,
                                    struct text input)
{
    struct host host;
    const char *detail = NULL;
    struct http_fault fault = {0};
    enum parse_result found =
        input.length ? glimpse_host(screen, input, &host, &fault) : PARSE_MORE;
    if (fault.status == 503) /* out of memory: the request may name a denied host */
        return screen_conclude(flow, verdict_deny(REASON_LIMIT), fault.detail);
    if (found == PARSE_DONE) {
        struct verdict verdict = check_sniffed_host(flow, &host, &detail);
        return screen_conclude(flow, verdict, detail);
    }
    screen->cleared = input.length;
    return found == PARSE_MORE && input.length < SCREEN_INPUT_MAX ? PARSE_MORE : PARSE_DONE;
}

static enum parse_result screen_second_hello(struct hello_guard *screen, struct flow *flow,
                                             struct text input)
{
    struct hello hello;
    const char *detail = NULL;
    enum hello_result result = hello_read(&screen->hello_scan, input, &hello);
    if (result == HELLO_MORE)
        return PARSE_MORE;
    if (result != HELLO_DONE)
        return screen_conclude(flow, verdict_deny(REASON_BAD_REQUEST),
                               "the second TLS hello is malformed");
    struct verdict verdict = check_sni(flow, hello_name(&hello), &detail);
    return screen_conclude(flow, verdict, detail);
}

enum parse_result hello_guard_upload(struct hello_guard *screen, struct flow *flow,
                                     struct text input)
{
    if (screen->phase == SCREEN_RAW)
        return screen_raw(screen, flow, input);
    struct text held = text_skip(input, screen->cleared);
    struct cursor next = cursor_over(held);
    uint8_t type;
    if (screen->phase == SCREEN_OVER)
        return PARSE_DONE;
    if (!cursor_u8(&next, &type))
        return PARSE_MORE;
    if (screen->phase == SCREEN_AWAITING_HELLO)
        return screen_second_hello(screen, flow, held);
    /* No server reads a hello after something that is not even a record. */
    return type >= TLS_RECORD_TYPE_FIRST && type <= TLS_RECORD_TYPE_LAST ? PARSE_MORE : PARSE_DONE;
}

void hello_guard_download(struct hello_guard *screen, struct text bytes)
{
    if (screen->phase != SCREEN_AWAITING_ANSWER || bytes.length == 0)
        return;
    bytes = text_head(bytes, sizeof screen->answer - screen->answer_length);
    memcpy(screen->answer + screen->answer_length, bytes.data, bytes.length);
    screen->answer_length += bytes.length;
    bool retry = false;
    enum parse_result result =
        hello_is_retry((struct text){screen->answer, screen->answer_length}, &retry);
    if (result == PARSE_MORE)
        return;
    screen->phase = result == PARSE_DONE && retry ? SCREEN_AWAITING_HELLO : SCREEN_OVER;
    screen->hello_scan.second = true;
}
