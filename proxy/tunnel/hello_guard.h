/*
 * Watches the start of a tunnel for a name that has not been judged yet, and then gets out of the
 * way.
 *
 * After a TLS hello, a HelloRetryRequest lets the client send another, so the records that follow
 * are held until the origin's answer shows whether one is due. In a stream of any bytes nothing is
 * held but the piece that would complete a hello or a request's head for a name that is refused.
 */
#pragma once

#include "proxy/flow/flow.h"
#include "wire/client_hello.h"
#include "wire/http/http1.h"

#define GUARD_INPUT_MAX (2 * HELLO_SIZE_MAX + 2)

struct hello_guard {
    size_t cleared; /* how much of the client's input may go */
    size_t sent;    /* for the caller: how much has */
    enum {
        GUARD_RAW,
        GUARD_AWAITING_ANSWER,
        GUARD_AWAITING_HELLO,
        GUARD_OVER,
    } phase;
    struct hello_scan hello_scan;
    struct http1_scan head_scan;
    size_t answer_length;
    char answer[HELLO_RETRY_SIZE_MAX];
};

/* `hello_size` is that of the hello that was judged, or 0 for any bytes. Release with free(). */
MUST_USE struct hello_guard *hello_guard_new(size_t hello_size);
/* `input` is all that the client has sent. After PARSE_BAD the denial has been logged. */
MUST_USE enum parse_result hello_guard_upload(struct hello_guard *guard, struct flow *flow,
                                              struct text input);
/* The origin's next bytes. */
void hello_guard_download(struct hello_guard *guard, struct text bytes);
