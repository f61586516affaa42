#include "audit/learn/path_patterns.h"

#include "audit/tally.h"
#include "rules/suggest.h"

#include <stdlib.h>

#define ANY_DEPTH TEXT("/**")
#define SEGMENT_LITERAL_MAX 100
#define WORD_SEPARATORS TEXT("-_.@:=+~,")

struct char_stats {
    size_t digits, hex, vowels, capitals;
    size_t changes; /* between digits and other characters */
};

static struct char_stats char_stats_of(struct text word)
{
    struct char_stats stats = {0};
    for (size_t i = 0; i < word.length; i++) {
        char byte = word.data[i];
        stats.digits += ascii_is_digit(byte);
        stats.hex += ascii_hex_value(byte) >= 0;
        stats.vowels += text_has(TEXT("aeiouy"), ascii_lower(byte));
        stats.capitals += byte != ascii_lower(byte);
        stats.changes += i > 0 && ascii_is_digit(byte) != ascii_is_digit(word.data[i - 1]);
    }
    return stats;
}

/* A long word is random if it is hex, mixes digits or capitals in, or has few vowels. */
static bool word_looks_random(struct text word)
{
    if (word.length < 16)
        return false;
    struct char_stats stats = char_stats_of(word);
    return word.length >= 40 || stats.hex == word.length || stats.changes >= 4 ||
           stats.vowels * 5 < word.length ||
           (stats.capitals * 4 > word.length && stats.capitals < word.length - stats.digits);
}

bool name_looks_encoded(struct text name)
{
    if (name.length > 120)
        return true;
    /* Data can also be split into many short hex words. */
    size_t hex_run = 0;
    while (name.length) {
        struct text label = text_split(&name, '.');
        if (text_starts(label, TEXT("xn--")))
            continue;
        while (label.length) {
            struct text word = text_split(&label, '-');
            hex_run = char_stats_of(word).hex == word.length ? hex_run + word.length : 0;
            if (hex_run >= 24 || word_looks_random(word))
                return true;
        }
    }
    return false;
}

/*
 * Is the word a version, hash or id? `rest` starts with it. "v2" names an API; "v2.1" is a version.
 */
static bool word_varies(struct text word, struct text rest)
{
    struct char_stats stats = char_stats_of(word);
    if (word.length == 0)
        return false;
    if (word.data[0] == 'v' && word.length > 1 && stats.digits == word.length - 1)
        return rest.length > word.length + 1 && rest.data[word.length] == '.' &&
               ascii_is_digit(rest.data[word.length + 1]);
    bool hash =
        stats.hex == word.length && (word.length >= 8 || (word.length == 7 && stats.digits));
    return ascii_is_digit(word.data[0]) || hash || word_looks_random(word);
}

/* The part of a segment before its first version, hash or id: "six-" of "six-1.16.0.tar.gz". */
static struct text segment_stem(struct text segment)
{
    for (size_t start = 0, end = 0; start < segment.length; start = ++end) {
        while (end < segment.length && !text_has(WORD_SEPARATORS, segment.data[end]))
            end++;
        struct text rest = text_skip(segment, start);
        if (end > SEGMENT_LITERAL_MAX || word_varies(text_head(rest, end - start), rest))
            return text_head(segment, start);
    }
    return segment;
}

/* Content stores name directories after the start of a hash: ab/cd/abcd1234... */
static bool is_hash_dir(struct text segment, struct text rest)
{
    for (int depth = 0; depth < 4 && segment.length == 2 && char_stats_of(segment).hex == 2;
         depth++) {
        segment = text_split(&rest, '/');
        struct text start = text_head(segment, 16);
        if (char_stats_of(start).hex == 16)
            return true;
    }
    return false;
}

static bool has_encoded_slash(struct text segment)
{
    for (; segment.length; segment = text_skip(segment, 1))
        if (text_starts_nocase(segment, TEXT("%2f")))
            return true;
    return false;
}

/* Do all servers read this as the same single segment? Only common escapes are accepted. */
static bool segment_is_plain(struct text segment)
{
    static const char *const escapes[] = {"%2f", "%40", "%3a", "%2b", "%20", "%7e", "%21"};
    for (size_t i = 0; i < segment.length; i++) {
        char byte = segment.data[i];
        bool plain = ascii_is_letter(byte) || ascii_is_digit(byte) || byte == '!' ||
                     text_has(WORD_SEPARATORS, byte);
        for (size_t e = 0; byte == '%' && e < ARRAY_LENGTH(escapes); e++)
            plain |= text_starts_nocase(text_skip(segment, i), text_of(escapes[e]));
        if (!plain)
            return false;
    }
    return true;
}

/* False if this segment and all later ones must become one wildcard of any depth. */
static bool add_segment(struct text segment, struct text rest, struct buffer *out)
{
    struct text stem = is_hash_dir(segment, rest) ? TEXT("") : segment_stem(segment);
    bool varies = stem.length < segment.length;
    if (!segment_is_plain(segment) || (varies && has_encoded_slash(segment)))
        return false;
    buffer_add_byte(out, '/');
    suggest_path_segment(stem, out);
    buffer_add(out, varies ? TEXT("*") : TEXT(""));
    return true;
}

void pattern_from_path(struct text path, bool partial, struct buffer *out)
{
    size_t start = buffer_length(out);
    struct text rest = text_skip(path, 1);
    for (size_t depth = 0; depth < PATTERN_DEPTH_MAX; depth++) {
        bool last = !text_has(rest, '/');
        struct text segment = text_split(&rest, '/');
        bool fits = buffer_length(out) - start < PATTERN_LENGTH_MAX - 3 * SEGMENT_LITERAL_MAX - 12;
        if (!fits || (last && partial) || (!last && !segment.length) ||
            !add_segment(segment, rest, out))
            break;
        if (last)
            return;
    }
    buffer_add(out, ANY_DEPTH);
}

void pattern_shorten(struct text pattern, size_t depth, struct buffer *out)
{
    for (size_t i = 0; i < pattern.length; i++) {
        if (pattern.data[i] == '/' && depth-- == 0) {
            buffer_add(out, text_head(pattern, i));
            buffer_add(out, ANY_DEPTH);
            return;
        }
    }
    buffer_add(out, pattern);
}

#define READ_METHODS 3U /* GET and HEAD */

static const char *const method_names[] = {
    "GET",      "HEAD",      "OPTIONS", "POST",  "PUT",  "PATCH", "DELETE", "WEBSOCKET",
    "PROPFIND", "PROPPATCH", "REPORT",  "MKCOL", "COPY", "MOVE",  "LOCK",   "UNLOCK",
};

const char *pattern_method(size_t index)
{
    return index < ARRAY_LENGTH(method_names) ? method_names[index] : NULL;
}

bool pattern_methods_read_only(uint32_t methods)
{
    return (methods & ~READ_METHODS) == 0;
}

uint32_t pattern_method_bit(const struct request_info *request)
{
    bool upgrade = request->websocket;
    if (request->overrides_method || text_equal(request->method, TEXT("WEBSOCKET")) ||
        (upgrade && (request->has_body || !text_equal(request->method, TEXT("GET")))))
        return 0;
    for (size_t i = 0; i < ARRAY_LENGTH(method_names); i++)
        if (text_equal(upgrade ? TEXT("WEBSOCKET") : request->method, text_of(method_names[i])))
            return request->has_body && pattern_methods_read_only(1U << i) ? 0 : 1U << i;
    return 0;
}

static bool pattern_set_put(struct pattern_set *patterns, struct text pattern, uint32_t methods,
                            uint64_t requests)
{
    CLEANUP(buffer_free) struct buffer shortened = BUFFER(PATTERN_LENGTH_MAX);
    pattern_shorten(pattern, PATTERN_DEPTH_MAX - patterns->depths_dropped, &shortened);
    if (shortened.failed)
        return false;
    struct path_pattern *entry =
        tally_get(&patterns->by_pattern, buffer_text(&shortened), sizeof *entry);
    if (!entry)
        return false;
    entry->methods |= methods;
    tally_add(&entry->requests, requests);
    return true;
}

bool pattern_set_add(struct pattern_set *patterns, struct text pattern, uint32_t methods,
                     uint64_t requests)
{
    bool done = pattern_set_put(patterns, pattern, methods, requests);
    while (done && patterns->by_pattern.count > PATTERN_SET_MAX) {
        struct pattern_set deeper = *patterns;
        *patterns = (struct pattern_set){.depths_dropped = deeper.depths_dropped + 1};
        size_t position = 0;
        for (const struct path_pattern *old;
             done && (old = hashmap_next(&deeper.by_pattern, &position));)
            done = pattern_set_put(patterns, old->pattern, old->methods, old->requests);
        pattern_set_free(&deeper);
    }
    return done;
}

bool pattern_set_has_wider(const struct pattern_set *patterns, const struct path_pattern *entry)
{
    size_t position = 0;
    for (const struct path_pattern *wide; (wide = hashmap_next(&patterns->by_pattern, &position));)
        if (wide != entry && (entry->methods & ~wide->methods) == 0 &&
            text_ends(wide->pattern, TEXT("/**")) &&
            text_starts(entry->pattern, text_head(wide->pattern, wide->pattern.length - 2)))
            return true;
    return false;
}

void pattern_set_free(struct pattern_set *patterns)
{
    hashmap_free(&patterns->by_pattern, free);
}
