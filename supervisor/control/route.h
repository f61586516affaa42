/* Which operation of docs/openapi.yaml a request asks for, and whether its body fits. No I/O. */
#pragma once

#include "base/error.h"
#include "wire/http/message.h"

#include <jansson.h>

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
    OPERATION_CUT,
    OPERATION_RESUME,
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
