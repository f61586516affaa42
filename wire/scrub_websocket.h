/*
 * Scrubs the frames that a WebSocket server sends (RFC 6455 section 5). A value is found across the
 * fragments of one message. Every frame keeps its header and its length.
 */
#pragma once

#include "wire/scrub.h"

/* A place in the stream of frames. */
struct websocket_position {
    uint64_t payload_left; /* 0 at the start of a frame */
    bool is_final;         /* the frame ends its message */
};

/* Zeroed, it is at the start of a stream. */
struct websocket_scrubber {
    struct buffer frames;  /* input that has not been passed on */
    size_t scrubbed;       /* how much of it the scrubber has been given */
    struct buffer payload; /* scrubbed, and waiting to replace the payload in `frames` */
    struct websocket_position reader, writer;
};

void websocket_scrubber_free(struct websocket_scrubber *websocket);
/*
 * Appends to `out` what can be passed on. Returns false if memory runs out, or for a frame that is
 * masked or uses an extension, whose payload cannot be searched.
 */
MUST_USE bool websocket_scrubber_add(struct websocket_scrubber *websocket,
                                     struct scrubber *scrubber, struct text input,
                                     struct buffer *out);
