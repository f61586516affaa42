/*
 * Messages between Postern's processes: one JSON object and some descriptors per SOCK_SEQPACKET
 * datagram. Neither side ever blocks: what the peer is slow to take is queued, up to a limit.
 */
#pragma once

#include "base/error.h"

#include <ev.h>
#include <jansson.h>

#define CHANNEL_MESSAGE_MAX (128 * 1024)
#define CHANNEL_FDS_MAX 160
#define CHANNEL_QUEUE_MAX (64 * 1024 * 1024)

/* Lasts for the call. Descriptors that the handler does not fd_take() are closed after it. */
struct channel_message {
    const char *type; /* the object's "type" */
    json_t *body;
    int fds[CHANNEL_FDS_MAX];
    size_t fd_count;
    bool fds_lost; /* descriptors were sent that this process had no room for */
};

/* The `why` of a peer that has gone. */
#define CHANNEL_CLOSED "it closed the channel"

struct channel_handlers {
    /* Both may free the channel. */
    void (*message)(void *owner, struct channel_message *message);
    /* The peer is gone or sent something that is no message. Nothing follows. */
    void (*closed)(void *owner, const char *why);
};

MUST_USE bool channel_pair(int fds[2], struct error *error);
/* Owns `fd`, also when it fails. */
MUST_USE struct channel *channel_new(struct ev_loop *loop, int fd,
                                     const struct channel_handlers *handlers, void *owner);
void channel_free(struct channel *channel);
/* Takes `body` (NULL fails, so json_pack needs no check) and borrows `fds`. Keeps order. */
MUST_USE bool channel_send(struct channel *channel, json_t *body, const int *fds, size_t fd_count);
/* For a message handler. While this is set, the process handles these messages and nothing else. */
void channel_set_blocking(struct channel *channel, bool blocking);
/* Bytes that the peer has not yet made room for. */
size_t channel_backlog(const struct channel *channel);
/* The peer has gone, or takes no more: `closed` has been called, or soon will be. */
bool channel_is_broken(const struct channel *channel);
