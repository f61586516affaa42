/* What has been read of one request's body. The readers of each API fill it in. */
#pragma once

#include "base/cursor.h"
#include "rules/action.h"
#include "wire/http/message.h"

/* Of the bytes that are held, and of a compressed body's content. */
#define BODY_SIZE_MAX (32U * 1024 * 1024)
/* Different tools and methods in one JSON body. The refs of a push are limited by size alone. */
#define BODY_NAMES_MAX 100

#define BODY_TOO_LARGE "the body is larger than 32 MiB"

/* The reader's place in a push. See wire/body/git_push.c. */
enum push_state {
    PUSH_START,
    PUSH_COMMANDS,
    PUSH_CERTIFICATE_HEAD,
    PUSH_CERTIFICATE_COMMANDS,
    PUSH_CERTIFICATE_SIGNATURE,
    PUSH_CERTIFICATE_END,
};

struct body_reading {
    enum request_api api;
    struct buffer actions; /* see reading_next_action */
    size_t action_count;
    struct http_fault fault; /* why the body is refused; never quotes the body */

    /* Asked before each large allocation. NULL stands for yes. */
    bool (*has_memory)(void *context, size_t bytes);
    void *context;

    /* What a refusal needs. */
    struct buffer ids; /* of JSON-RPC requests, as JSON, each followed by a newline */
    bool is_batch;
    bool wants_report, wants_sideband; /* git's capabilities */

    enum push_state push_state;
    size_t push_offset; /* of the first packet that has not been read */
};

void reading_start(struct body_reading *reading, enum request_api api);
void reading_free(struct body_reading *reading);

/* These three return false after setting `fault`. */
bool reading_refuse(struct body_reading *reading, unsigned status, const char *detail);
MUST_USE bool reading_reserve(struct body_reading *reading, size_t bytes);
/* Copies the name. A tool or method that is there already is not added again. */
MUST_USE bool reading_add_action(struct body_reading *reading, enum action_kind kind,
                                 struct text name);

/* In the body's order. Start *position at 0. The name lasts until the next action is added. */
bool reading_next_action(const struct body_reading *reading, size_t *position,
                         struct action *action);
