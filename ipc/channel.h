/*
 * Carries messages between two of Postern's processes, in order, over a SOCK_SEQPACKET socket.
 * A datagram holds up to CHANNEL_BATCH_MAX messages, each after its 32-bit length. Descriptors
 * belong to the datagram's last message. Sending never blocks: what the peer is slow to take is
 * queued. One datagram is read in each turn of the loop, so no peer can starve another.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#include <ev.h>

#define CHANNEL_MESSAGE_MAX (96 * 1024)
#define CHANNEL_BATCH_MAX 64
#define CHANNEL_FDS_MAX 160

/* Valid during the handler's call. Descriptors that it does not fd_take() are closed after it. */
struct channel_message {
    struct text bytes;
    int *fds;
    size_t fd_count;
    bool fds_lost; /* descriptors were sent that this process had no room for */
};

struct channel_options {
    /* Returns false if the message is malformed or not allowed, which closes the channel. */
    bool (*on_message)(void *owner, struct channel_message *message);
    /* `fault` is NULL if the peer closed its end. No message follows. */
    void (*on_closed)(void *owner, const char *fault);
    size_t queue_max; /* bytes that may wait for the peer; past that, sending fails */
    bool accepts_fds;
};

MUST_USE bool channel_pair(int fds[2], struct error *error);
/* Owns `fd`, also when it fails. Both handlers may free the channel. */
MUST_USE struct channel *channel_new(struct ev_loop *loop, int fd,
                                     const struct channel_options *options, void *owner);
/* Takes NULL. Messages that are still queued are dropped. */
void channel_free(struct channel *channel);

/* Starts a message. Append its bytes to the result, then call channel_end. */
struct buffer *channel_begin(struct channel *channel);
/*
 * Borrows `fds`. A message with descriptors is sent at once, and any other at the next
 * channel_flush. On failure the message is dropped whole, and the channel stays usable.
 */
MUST_USE bool channel_end(struct channel *channel, const int *fds, size_t fd_count);
void channel_flush(struct channel *channel);
/* False for NULL, and once on_closed has been called. */
bool channel_is_open(const struct channel *channel);
/* Bytes that the peer has not yet made room for. */
size_t channel_backlog(const struct channel *channel);

/* Handles one datagram, and waits up to `timeout_ms` (-1: no limit) for it. False if none came. */
bool channel_receive(struct channel *channel, int timeout_ms);
/* Blocks until all that is queued has been sent, or `timeout_ms` is up. */
void channel_finish(struct channel *channel, int timeout_ms);
