#include "wire/scrub.h"

#include "base/base64.h"
#include "wire/http/syntax.h"

#include <openssl/crypto.h>
#include <stdlib.h>
#include <string.h>

#define PATTERN_MAX (64 * 1024)
#define BLOCK 512
/* With more anchors than this, looking each position up by its hash is the faster search. */
#define BLOCK_ANCHORS_MAX 32
#define HASH_BITS 16

/* The search of a block is written so that compilers vectorise it. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__)
#define ALSO_FOR_AVX2 __attribute__((target_clones("avx2", "default")))
#else
#define ALSO_FOR_AVX2
#endif

struct pattern {
    struct pattern *next;
    size_t length;
    unsigned owner;
    bool is_token; /* all its bytes pass is_token_byte */
    uint8_t bytes[];
};

struct scrub_patterns {
    struct pattern *first;
    size_t longest;
    uint8_t anchor_hashes[(1 << HASH_BITS) / 8]; /* a bit for each pattern's anchor */
};

/* The anchors of the patterns that count in one search. */
struct anchors {
    uint8_t bytes[BLOCK_ANCHORS_MAX][SCRUB_ANCHOR]; /* all different */
    size_t count;
    bool is_complete;
};

/* The characters of RFC 9110's token68, and of percent-encoding. */
static bool is_token_byte(uint8_t byte)
{
    return ascii_is_letter((char)byte) || ascii_is_digit((char)byte) ||
           text_has(TEXT("-._~+/=%"), (char)byte);
}

struct scrub_patterns *scrub_patterns_new(void)
{
    return calloc(1, sizeof(struct scrub_patterns));
}

void scrub_patterns_free(struct scrub_patterns *patterns)
{
    if (!patterns)
        return;
    for (struct pattern *pattern; (pattern = patterns->first);) {
        patterns->first = pattern->next;
        explicit_bzero(pattern->bytes, pattern->length);
        free(pattern);
    }
    explicit_bzero(patterns, sizeof *patterns);
    free(patterns);
}

static uint32_t anchor_hash(const uint8_t *anchor)
{
    uint32_t word;
    memcpy(&word, anchor, sizeof word);
    return word * UINT32_C(0x9e3779b1) >> (32 - HASH_BITS);
}

static bool add_pattern(struct scrub_patterns *patterns, struct text text, unsigned owner)
{
    if (text.length < SCRUB_ANCHOR)
        return true;
    struct pattern *pattern = malloc(sizeof *pattern + text.length);
    if (!pattern)
        return false;
    *pattern = (struct pattern){patterns->first, text.length, owner, true};
    memcpy(pattern->bytes, text.data, text.length);
    for (size_t i = 0; i < text.length; i++)
        pattern->is_token &= is_token_byte(pattern->bytes[i]);
    patterns->first = pattern;
    if (text.length > patterns->longest)
        patterns->longest = text.length;
    uint32_t hash = anchor_hash(pattern->bytes);
    patterns->anchor_hashes[hash / 8] |= (uint8_t)(1U << hash % 8);
    return true;
}

/* The Base64 digits that depend on the value alone, when it starts `offset` bytes into a group. */
static bool add_base64(struct scrub_patterns *patterns, struct text value, size_t offset,
                       unsigned owner)
{
    CLEANUP(buffer_wipe) struct buffer plain = BUFFER(PATTERN_MAX);
    CLEANUP(buffer_wipe) struct buffer encoded = BUFFER(PATTERN_MAX);
    buffer_add(&plain, text_head(TEXT("::"), offset));
    buffer_add(&plain, value);
    base64_encode(&encoded, buffer_text(&plain));
    struct text digits = text_head(buffer_text(&encoded), (offset + value.length) * 8 / 6);
    return !plain.failed && !encoded.failed &&
           add_pattern(patterns, text_skip(digits, (offset * 8 + 5) / 6), owner);
}

bool scrub_patterns_add(struct scrub_patterns *patterns, struct text value, unsigned owner)
{
    INVARIANT(owner < 64);
    if (value.length < SCRUB_ANCHOR)
        return true;
    CLEANUP(buffer_wipe) struct buffer escaped = BUFFER(PATTERN_MAX);
    query_add_escaped(&escaped, value);
    return !escaped.failed && add_pattern(patterns, value, owner) &&
           (buffer_length(&escaped) == value.length ||
            add_pattern(patterns, buffer_text(&escaped), owner)) &&
           add_base64(patterns, value, 0, owner) && add_base64(patterns, value, 1, owner) &&
           add_base64(patterns, value, 2, owner);
}

size_t scrub_patterns_longest(const struct scrub_patterns *patterns)
{
    return patterns->longest;
}

/* May an anchor start in the first BLOCK bytes? Reads SCRUB_ANCHOR - 1 bytes more. */
ALSO_FOR_AVX2 static bool block_has_anchor(const struct anchors *anchors, const uint8_t *block)
{
    uint8_t least = UINT8_MAX;
    for (size_t i = 0; i < anchors->count; i++) {
        const uint8_t *anchor = anchors->bytes[i];
        for (size_t at = 0; at < BLOCK; at++) {
            uint8_t difference = (uint8_t)((block[at] ^ anchor[0]) | (block[at + 1] ^ anchor[1]) |
                                           (block[at + 3] ^ anchor[3]));
            least = difference < least ? difference : least;
        }
    }
    return least == 0;
}

static void gather_anchors(const struct scrubber *scrubber, struct anchors *anchors)
{
    for (const struct pattern *each = scrubber->patterns->first; each; each = each->next) {
        bool is_new = scrubber->owners >> each->owner & 1;
        for (size_t i = 0; is_new && i < anchors->count; i++)
            is_new = memcmp(anchors->bytes[i], each->bytes, SCRUB_ANCHOR) != 0;
        if (is_new && anchors->count == BLOCK_ANCHORS_MAX)
            return;
        if (is_new)
            memcpy(anchors->bytes[anchors->count++], each->bytes, SCRUB_ANCHOR);
    }
    anchors->is_complete = true;
}

/* The first position from `at` where a pattern may start, or `length`. */
static size_t next_candidate(const struct scrub_patterns *patterns, const struct anchors *anchors,
                             const uint8_t *data, size_t at, size_t length)
{
    while (at + SCRUB_ANCHOR <= length) {
        size_t end = size_min(at - at % BLOCK + BLOCK, length - SCRUB_ANCHOR + 1);
        /* The last block overlaps the one before it. */
        bool is_whole_or_last = at % BLOCK == 0 && end >= BLOCK;
        if (anchors->is_complete && is_whole_or_last &&
            !block_has_anchor(anchors, data + end - BLOCK))
            at = end;
        for (; at < end; at++) {
            uint32_t hash = anchor_hash(data + at);
            if (patterns->anchor_hashes[hash / 8] >> hash % 8 & 1)
                return at;
        }
    }
    return at;
}

/* No value holds a control character. */
static bool could_be_part_of(const struct pattern *pattern, const uint8_t *data, size_t length)
{
    while (length &&
           (pattern->is_token ? is_token_byte(data[length - 1]) : data[length - 1] >= ' '))
        length--;
    return length == 0;
}

/*
 * Sets *matched to the length of the longest pattern that `data` starts with, or 0. Returns false
 * if that cannot be told without more input.
 */
static bool match_at(struct scrubber *scrubber, const uint8_t *data, size_t length, bool last,
                     size_t *matched)
{
    *matched = 0;
    for (const struct pattern *each = scrubber->patterns->first; each; each = each->next) {
        if (!(scrubber->owners >> each->owner & 1) ||
            (length < SCRUB_ANCHOR
                 ? data[0] != each->bytes[0] || memcmp(data, each->bytes, length) != 0
                 : memcmp(data, each->bytes, SCRUB_ANCHOR) != 0))
            continue;
        if (length < each->length) {
            if (!last && could_be_part_of(each, data, length))
                return false;
        } else if (CRYPTO_memcmp(data, each->bytes, each->length) == 0) {
            scrubber->found |= 1ULL << each->owner;
            *matched = each->length > *matched ? each->length : *matched;
        }
    }
    return true;
}

/*
 * Scrubs in place, and returns how many bytes are decided. The others are left as they were.
 * *masked is how many bytes at the front belong to a match: of `data` on entry, and of the
 * undecided bytes on return. A byte is overwritten only once the search has passed it, so that a
 * match cannot hide another that overlaps it.
 */
static size_t search(struct scrubber *scrubber, uint8_t *data, size_t length, bool last,
                     size_t *masked)
{
    size_t mask_from = 0, mask_to = *masked, at = 0, matched;
    struct anchors anchors = {0};
    if (length > BLOCK)
        gather_anchors(scrubber, &anchors);
    for (; (at = next_candidate(scrubber->patterns, &anchors, data, at, length)) < length; at++) {
        if (!match_at(scrubber, data + at, length - at, last, &matched))
            break;
        if (matched == 0)
            continue;
        memset(data + mask_from, SCRUB_MASK, size_min(mask_to, at) - mask_from);
        mask_from = at;
        mask_to = at + matched > mask_to ? at + matched : mask_to;
    }
    memset(data + mask_from, SCRUB_MASK, size_min(mask_to, at) - mask_from);
    *masked = mask_to - size_min(mask_to, at);
    return at;
}

void scrubber_overwrite(struct scrubber *scrubber, char *data, size_t length)
{
    if (length)
        search(scrubber, (uint8_t *)data, length, true, &(size_t){0});
}

void scrubber_free(struct scrubber *scrubber)
{
    buffer_wipe(&scrubber->tail);
}

void scrubber_add(struct scrubber *scrubber, struct text input, bool last, struct buffer *out)
{
    struct text tail = buffer_text(&scrubber->tail);
    size_t length = tail.length + input.length, sent = scrubber->tail_sent;
    char *data = length ? buffer_reserve(out, length) : NULL;
    if (!data)
        return;
    memcpy(data, tail.data, tail.length);
    if (input.length)
        memcpy(data + tail.length, input.data, input.length);
    size_t decided = search(scrubber, (uint8_t *)data, length, last, &scrubber->tail_masked);

    buffer_wipe(&scrubber->tail);
    scrubber->tail = BUFFER(PATTERN_MAX);
    buffer_add(&scrubber->tail, (struct text){data + decided, length - decided});
    size_t passed = decided > sent ? decided : sent;
    if (scrubber->eager && length - decided < SCRUB_ANCHOR) {
        memset(data + decided, SCRUB_MASK, scrubber->tail_masked);
        passed = length;
    }
    scrubber->tail_sent = passed - decided;
    if (sent)
        memmove(data, data + sent, passed - sent);
    buffer_commit(out, passed - sent);
    out->failed |= scrubber->tail.failed;
}
