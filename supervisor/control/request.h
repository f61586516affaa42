/* Reads one HTTP request with its whole body, however it is cut up. Free of I/O. */
#pragma once

#include "wire/http/http1.h"

struct request {
    struct buffer input; /* add what arrives here, then call request_advance */
    struct message head;
    struct buffer body;
    struct http_fault fault;
    bool has_head;
    struct http1_scan scan;
    struct http1_body framing;
};

void request_init(struct request *request, uint32_t body_max);
void request_free(struct request *request);
/* On PARSE_BAD, `fault` says why. While it says PARSE_MORE, `input` has room. */
MUST_USE enum parse_result request_advance(struct request *request);
