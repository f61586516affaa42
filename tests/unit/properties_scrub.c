#include "tests/unit/properties.h"
#include "wire/http/range.h"
#include "wire/scrub_websocket.h"

#include <string.h>

#define ROOM (1024 * 1024)

static void in_pieces(struct scrubber scrubber, struct text input, size_t size, struct buffer *out)
{
    for (; input.length; input = text_skip(input, size))
        scrubber_add(&scrubber, text_head(input, size), false, out);
    scrubber_add(&scrubber, input, true, out);
    scrubber_free(&scrubber);
}

/* Every occurrence is masked from byte `from` on, and every other change is a mask too. */
static void check_masked(struct text input, struct text output, struct text value, size_t from)
{
    INVARIANT(output.length == input.length);
    for (size_t at = 0; at < input.length; at++) {
        INVARIANT(output.data[at] == input.data[at] || output.data[at] == SCRUB_MASK);
        for (size_t i = from; text_starts(text_skip(input, at), value) && i < value.length; i++)
            INVARIANT(output.data[at + i] == SCRUB_MASK);
    }
}

static bool frames_in_pieces(struct scrubber scrubber, struct text input, size_t size,
                             struct buffer *out)
{
    struct websocket_scrubber websocket = {0};
    bool valid = true;
    for (; valid && input.length; input = text_skip(input, size))
        valid = websocket_scrubber_add(&websocket, &scrubber, text_head(input, size), out);
    websocket_scrubber_free(&websocket);
    scrubber_free(&scrubber);
    return valid;
}

static void check_frames(struct scrubber scrubber, struct text input, size_t size)
{
    CLEANUP(buffer_free) struct buffer whole = BUFFER(ROOM);
    CLEANUP(buffer_free) struct buffer cut = BUFFER(ROOM);
    bool valid = frames_in_pieces(scrubber, input, input.length, &whole);
    INVARIANT(valid == frames_in_pieces(scrubber, input, size, &cut));
    INVARIANT(!valid || text_equal(buffer_text(&whole), buffer_text(&cut)));
}

static void check_range(struct text headers)
{
    const uint64_t margin = 9;
    struct byte_range wanted;
    struct content_range received, kept;
    if (byte_range_parse(text_split(&headers, '\n'), &wanted) &&
        content_range_parse(text_split(&headers, '\n'), &received) &&
        content_range_cut(received, wanted, margin, &kept) == RANGE_SAFE) {
        INVARIANT(kept.first <= kept.last && kept.last <= received.last);
        INVARIANT(received.first == 0 || kept.first >= received.first + margin);
        INVARIANT(received.last + 1 == received.total || kept.last + margin <= received.last);
    }
}

bool property_scrub(struct text input)
{
    check_range(input);
    struct text value = text_head(text_split(&input, '\n'), 100);
    for (size_t i = 0; i < value.length; i++)
        if ((uint8_t)value.data[i] < ' ')
            return false;
    if (value.length < SCRUB_ANCHOR)
        return false;
    struct scrub_patterns *patterns = scrub_patterns_new();
    INVARIANT(patterns && scrub_patterns_add(patterns, value, 1));
    struct scrubber scrubber = {.patterns = patterns, .owners = 2};
    CLEANUP(buffer_free) struct buffer whole = BUFFER(ROOM);
    in_pieces(scrubber, input, input.length, &whole);
    check_masked(input, buffer_text(&whole), value, 0);
    for (size_t size = 1; size < input.length; size += size / 2 + 1) {
        CLEANUP(buffer_free) struct buffer cut = BUFFER(ROOM);
        CLEANUP(buffer_free) struct buffer eager = BUFFER(ROOM);
        in_pieces(scrubber, input, size, &cut);
        INVARIANT(text_equal(buffer_text(&whole), buffer_text(&cut)));
        in_pieces((struct scrubber){.patterns = patterns, .owners = 2, .eager = true}, input, size,
                  &eager);
        check_masked(input, buffer_text(&eager), value, SCRUB_ANCHOR - 1);
        check_frames(scrubber, input, size);
    }
    scrub_patterns_free(patterns);
    return !text_equal(input, buffer_text(&whole));
}
