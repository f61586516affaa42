#include "wire/scrub_websocket.h"

#include "base/cursor.h"

#define QUEUE_MAX (1024 * 1024)

#define FRAME_FINAL 0x80
#define FRAME_RESERVED 0x70
#define FRAME_CONTROL 0x08
#define FRAME_MASKED 0x80
#define LENGTH_16_BITS 126
#define LENGTH_64_BITS 127

/*
 * Takes a data frame's header and sets *position. A control frame, which may come between two
 * fragments, is taken whole, and *control is its payload.
 */
static enum parse_result take_frame(struct cursor *cursor, struct websocket_position *position,
                                    struct text *control)
{
    uint8_t flags, size;
    uint16_t medium = 0;
    uint32_t high = 0, low = 0;
    if (!cursor_u8(cursor, &flags) || !cursor_u8(cursor, &size))
        return PARSE_MORE;
    if (flags & FRAME_RESERVED || size & FRAME_MASKED ||
        (flags & FRAME_CONTROL && size >= LENGTH_16_BITS))
        return PARSE_BAD;
    if (flags & FRAME_CONTROL) {
        position->is_final = false;
        return cursor_bytes(cursor, size, control) ? PARSE_DONE : PARSE_MORE;
    }
    if ((size == LENGTH_16_BITS && !cursor_u16(cursor, &medium)) ||
        (size == LENGTH_64_BITS && !(cursor_u32(cursor, &high) && cursor_u32(cursor, &low))))
        return PARSE_MORE;
    position->payload_left = size < LENGTH_16_BITS ? size : (uint64_t)high << 32 | low | medium;
    position->is_final = flags & FRAME_FINAL;
    return PARSE_DONE;
}

static bool read_frames(struct websocket_scrubber *websocket, struct scrubber *scrubber)
{
    struct websocket_position *at = &websocket->reader;
    struct text frames = buffer_text(&websocket->frames);
    while (websocket->scrubbed < frames.length) {
        struct cursor cursor = cursor_over(text_skip(frames, websocket->scrubbed));
        struct text control = {0};
        enum parse_result result =
            at->payload_left ? PARSE_DONE : take_frame(&cursor, at, &control);
        if (result != PARSE_DONE)
            return result == PARSE_MORE;
        scrubber_overwrite(scrubber, (char *)control.data, control.length);
        struct text payload =
            text_head(cursor.rest, at->payload_left < QUEUE_MAX ? at->payload_left : QUEUE_MAX);
        at->payload_left -= payload.length;
        scrubber_add(scrubber, payload, at->is_final && !at->payload_left, &websocket->payload);
        websocket->scrubbed = frames.length - cursor_left(&cursor) + payload.length;
    }
    return true;
}

static void write_frames(struct websocket_scrubber *websocket, struct buffer *out)
{
    struct websocket_position *at = &websocket->writer;
    while (websocket->scrubbed) {
        struct text next = buffer_text(&websocket->frames);
        if (at->payload_left) {
            next = text_head(buffer_text(&websocket->payload),
                             at->payload_left < QUEUE_MAX ? at->payload_left : QUEUE_MAX);
            if (next.length == 0)
                return;
            at->payload_left -= next.length;
            buffer_consume(&websocket->payload, next.length);
        } else {
            struct cursor cursor = cursor_over(next);
            enum parse_result result = take_frame(&cursor, at, &(struct text){0});
            INVARIANT(result == PARSE_DONE); /* as it was for read_frames */
            next.length -= cursor_left(&cursor);
        }
        buffer_add(out, next);
        buffer_consume(&websocket->frames, next.length);
        websocket->scrubbed -= next.length;
    }
}

bool websocket_scrubber_add(struct websocket_scrubber *websocket, struct scrubber *scrubber,
                            struct text input, struct buffer *out)
{
    websocket->frames.ceiling = websocket->payload.ceiling = QUEUE_MAX;
    buffer_add(&websocket->frames, input);
    if (!read_frames(websocket, scrubber) || websocket->frames.failed || websocket->payload.failed)
        return false;
    write_frames(websocket, out);
    buffer_release_if_empty(&websocket->frames);
    buffer_release_if_empty(&websocket->payload);
    return !out->failed;
}

void websocket_scrubber_free(struct websocket_scrubber *websocket)
{
    buffer_wipe(&websocket->frames);
    buffer_free(&websocket->payload);
}
