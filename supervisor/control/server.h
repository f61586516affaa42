/* A small HTTP server. Each connection carries one request, whose reply may come much later. */
#pragma once

#include "supervisor/control/request.h"
#include "supervisor/waitgroup.h"

#include <ev.h>
#include <jansson.h>
#include <sys/types.h>

#define SERVER_CLIENTS_MAX 256     /* clients that are sending a request or reading a reply */
#define SERVER_DEADLINE_SECONDS 10 /* for sending a request, and again for taking the reply */
#define REPLY_MAX (256 * 1024 * 1024)

struct call {
    struct request request;
    uid_t uid;
    unsigned waiting_before; /* the calls that were unfinished when this one arrived */
    /* The reply is sent when this is finished. If it failed, the reply is its error. */
    struct waitgroup job;
    /* If set, called before the reply is sent, whether or not the job failed. */
    void (*conclude)(struct call *call);
    void *subject;

    unsigned status; /* 200 at first */
    const char *content_type;
    struct buffer reply;
};

struct server_spec {
    uint32_t body_max;
    /* May be NULL. Accepts or refuses a new connection, before any of it is read. */
    bool (*admit)(int fd, uid_t *uid, struct error *error);
    void (*handle)(void *owner, struct call *call);
};

/* Takes `listener`, also when it fails. */
MUST_USE struct server *server_new(struct ev_loop *loop, int listener,
                                   const struct server_spec *spec, void *owner,
                                   struct error *error);
/* Stops accepting, and turns the loop until every call's job is finished. */
void server_free(struct server *server);

/* For a call that changes the protocol. The server sends no reply. */
MUST_USE int call_take_connection(struct call *call);
/* Takes `value`; NULL fails the call as out of memory. */
void call_reply(struct call *call, json_t *value);
void call_fail(struct call *call, unsigned status, const struct error *error);
