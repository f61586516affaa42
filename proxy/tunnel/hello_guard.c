#include "proxy/tunnel/hello_guard.h"

#include "proxy/flow/host_check.h"

#include <stdlib.h>
#include <string.h>

#define TLS_RECORD_TYPE_FIRST 20
#define TLS_RECORD_TYPE_LAST 24

struct hello_guard *hello_guard_new(size_t hello_size)
{
    struct hello_guard *guard = calloc(1, sizeof *guard);
    if (guard && hello_size) {
        guard->phase = GUARD_AWAITING_ANSWER;
        guard->cleared = hello_size;
    }
    return guard;
}

static enum parse_result guard_conclude(struct flow *flow, struct verdict verdict,
                                        const char *detail)
{
    if (verdict_passes(verdict))
        return PARSE_DONE;
    flow_deny(flow, verdict, detail);
    return PARSE_BAD;
}

/* PARSE_DONE with a host, PARSE_BAD when there will be none. */
static enum parse_result sniff_host(struct hello_guard *guard, struct text input, struct host *host,
                                    struct http_fault *fault)
{
    struct hello hello;
    enum hello_result tls = hello_read(&guard->hello_scan, input, &hello);
    if (tls == HELLO_MORE)
        return PARSE_MORE;
    if (tls != HELLO_NOT_TLS)
        return tls == HELLO_DONE && host_parse(hello_name(&hello), host) ? PARSE_DONE : PARSE_BAD;
    CLEANUP(message_free) struct message request = {0};
    size_t used;
    uint16_t port;
    enum parse_result http = http1_sniff(input);
    if (http == PARSE_DONE)
        http = http1_parse_request(&guard->head_scan, input, &request, &used, fault);
    if (http == PARSE_DONE && !host_parse_authority(request.authority, 80, host, &port))
        return PARSE_BAD;
    return http;
}

static enum parse_result guard_raw(struct hello_guard *guard, struct flow *flow, struct text input)
{
    struct host host;
    const char *detail = NULL;
    struct http_fault fault = {0};
    enum parse_result found = input.length ? sniff_host(guard, input, &host, &fault) : PARSE_MORE;
    if (fault.status == 503) /* out of memory: the request may name a denied host */
        return guard_conclude(flow, verdict_deny(REASON_LIMIT), fault.detail);
    if (found == PARSE_DONE) {
        struct verdict verdict = check_sniffed_host(flow, &host, &detail);
        return guard_conclude(flow, verdict, detail);
    }
    guard->cleared = input.length;
    return found == PARSE_MORE && input.length < GUARD_INPUT_MAX ? PARSE_MORE : PARSE_DONE;
}

static enum parse_result guard_second_hello(struct hello_guard *guard, struct flow *flow,
                                            struct text input)
{
    struct hello hello;
    const char *detail = NULL;
    enum hello_result result = hello_read(&guard->hello_scan, input, &hello);
    if (result == HELLO_MORE)
        return PARSE_MORE;
    if (result != HELLO_DONE)
        return guard_conclude(flow, verdict_deny(REASON_BAD_REQUEST),
                              "the second TLS hello is malformed");
    struct verdict verdict = check_sni(flow, hello_name(&hello), &detail);
    return guard_conclude(flow, verdict, detail);
}

enum parse_result hello_guard_upload(struct hello_guard *guard, struct flow *flow,
                                     struct text input)
{
    if (guard->phase == GUARD_RAW)
        return guard_raw(guard, flow, input);
    struct text held = text_skip(input, guard->cleared);
    struct cursor next = cursor_over(held);
    uint8_t type;
    if (guard->phase == GUARD_OVER)
        return PARSE_DONE;
    if (!cursor_u8(&next, &type))
        return PARSE_MORE;
    if (guard->phase == GUARD_AWAITING_HELLO)
        return guard_second_hello(guard, flow, held);
    /* No server reads a hello after something that is not even a record. */
    return type >= TLS_RECORD_TYPE_FIRST && type <= TLS_RECORD_TYPE_LAST ? PARSE_MORE : PARSE_DONE;
}

void hello_guard_download(struct hello_guard *guard, struct text bytes)
{
    if (guard->phase != GUARD_AWAITING_ANSWER || bytes.length == 0)
        return;
    bytes = text_head(bytes, sizeof guard->answer - guard->answer_length);
    memcpy(guard->answer + guard->answer_length, bytes.data, bytes.length);
    guard->answer_length += bytes.length;
    bool retry = false;
    enum parse_result result =
        hello_is_retry((struct text){guard->answer, guard->answer_length}, &retry);
    if (result == PARSE_MORE)
        return;
    guard->phase = result == PARSE_DONE && retry ? GUARD_AWAITING_HELLO : GUARD_OVER;
    guard->hello_scan.second = true;
}
