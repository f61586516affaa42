/*
 * Parses a request of the control API: first as HTTP, in pieces of any size, and then as an
 * operation of docs/openapi.yaml with a JSON body. No I/O.
 */
#pragma once

#include "base/error.h"
#include "wire/http/http1.h"

#include <jansson.h>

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
/* On PARSE_BAD, `fault` says why. After PARSE_MORE, `input` has room. */
MUST_USE enum parse_result request_advance(struct request *request);

enum operation {
    OPERATION_HEALTH,
    OPERATION_METRICS,
    OPERATION_STATUS,
    OPERATION_RELOAD_BASE,
    OPERATION_CUT_ALL,
    OPERATION_RESUME_ALL,
    OPERATION_REOPEN_LOG,
    OPERATION_LIST,
    OPERATION_ATTACH,
    OPERATION_SHOW,
    OPERATION_DETACH,
    OPERATION_VERIFY,
    OPERATION_ASSIGN,
    OPERATION_RELOAD,
    OPERATION_GRANT,
    OPERATION_REVOKE,
    OPERATION_CUT,
    OPERATION_RESUME,
    OPERATION_RENEWER,
    OPERATION_QUESTIONS,
    OPERATION_ANSWER,
    OPERATION_COUNT,
};

struct route {
    enum operation operation;
    struct text name; /* of the sandbox in the path, if there is one; a view of the head */
    json_t *body;     /* an object with no member that is unknown or of the wrong type */
};

/* Returns 0, or else a status, with `error`. */
MUST_USE unsigned route_find(const struct message *head, struct route *route, struct error *error);
/* Sets `route->body`, which the caller releases. */
MUST_USE bool route_read_body(struct route *route, struct text body, struct error *error);
