/* Where in a request a placeholder may go, and replacing it with the value. */
#pragma once

#include "proxy/exchange/secret_store.h"
#include "rules/eval.h"
#include "wire/http/message.h"

/* Each placeholder in a request costs another search of the rest of its header. */
#define PLACEHOLDERS_MAX 16
#define SECRET_NAMES_MAX (64 * 1024)

/* A request's head as it is written to the origin. It borrows from the head that was judged. */
struct outgoing_head {
    struct message message;
    struct field fields[MESSAGE_FIELDS_MAX];
    struct buffer values[PLACEHOLDERS_MAX]; /* the target and headers that hold a secret */
    size_t value_count;
};

void outgoing_head_start(struct outgoing_head *head, const struct message *request);
/* Wipes the values. */
void outgoing_head_free(struct outgoing_head *head);

struct secret_query {
    const struct message *request;
    const struct request_info *info;
    const struct destination *to;
    bool is_alias; /* `to` is a bare address, and the request names a site there */
};

struct secret_result {
    const char *detail; /* why the request is denied, as a constant; NULL if it is not */
    enum reason reason;
    const char *hint; /* a constant, if a placeholder goes out as it is */
    bool exclusive;   /* the host takes no credential but a secret */
};

/*
 * Judges the placeholders and credentials in a request. Sets `names` to the secrets that it uses,
 * with commas between, or to the one that it is denied for. No value is read unless `head` is
 * given: then the values are put into `head`, which outgoing_head_start made from the request.
 */
MUST_USE struct secret_result secrets_apply(const struct secrets *secrets,
                                            const struct secret_query *query, struct buffer *names,
                                            struct outgoing_head *head);
/* May each of these secrets still go into such a request? */
MUST_USE bool secrets_allow(const struct secrets *secrets, struct text names,
                            const struct destination *to, const struct request_info *info);
