#include "rules/url_path.h"

#include "base/utf8.h"

#include <string.h>

/* Every step leaves a path no longer than it was, so all work in place. */
enum path_step {
    STEP_DOTS, /* a segment that was sent as a lone dot is dropped (RFC 3986, section 5.2.4) */
    STEP_DECODE,
    STEP_SPLIT,      /* a decoded slash ends its segment */
    STEP_CUT,        /* a decoded ? or # ends the path, as behind a proxy that decodes */
    STEP_BACKSLASH,  /* is a slash */
    STEP_PARAMETERS, /* from ; to the end of the segment is dropped */
    STEP_MERGE,      /* doubled slashes are one */
};

/* A variant takes some of these, in this order: as sent, decoded once, and decoded twice. */
static const enum path_step sequence[] = {
    STEP_DOTS, STEP_BACKSLASH, STEP_PARAMETERS, STEP_DECODE, STEP_SPLIT,
    STEP_CUT,  STEP_BACKSLASH, STEP_PARAMETERS, STEP_DECODE, STEP_SPLIT,
    STEP_CUT,  STEP_BACKSLASH, STEP_PARAMETERS, STEP_MERGE,
};

#define STEP_COUNT ARRAY_LENGTH(sequence)
#define VARIANT_DROPS_DOTS 1U /* the bit for sequence[0] */

/* The byte that the escape at `at` stands for, or -1 if there is none. */
static int escape_at(struct text text, size_t at)
{
    if (text.data[at] != '%' || text.length - at < 3)
        return -1;
    int high = ascii_hex_value(text.data[at + 1]);
    int low = ascii_hex_value(text.data[at + 2]);
    return high < 0 || low < 0 ? -1 : high << 4 | low;
}

static bool is_control(int byte)
{
    return byte < ' ' || byte == 0x7f;
}

const char *path_normalize(struct text text, bool keep_stars, struct url_path *path)
{
    static const char hex[] = "0123456789ABCDEF";
    path->length = 0;
    for (size_t at = 0; at < text.length; at++) {
        int byte = (uint8_t)text.data[at];
        if (is_control(byte) || byte == ' ' || byte == '?' || byte == '#')
            return "holds a space, a control character, ? or #";
        bool escaped = byte == '%' || byte > 0x7f || (byte == '*' && !keep_stars);
        if (byte == '%') {
            byte = escape_at(text, at);
            at += 2;
        }
        if (byte < 0)
            return "holds a % that starts no escape (a per cent sign is %25)";
        if (path->length + (escaped ? 3 : 1) > PATH_LENGTH_MAX)
            return "is longer than 8192 bytes";
        if (escaped) {
            path->bytes[path->length++] = '%';
            path->bytes[path->length++] = hex[byte >> 4];
            byte = (uint8_t)hex[byte & 15];
        }
        path->bytes[path->length++] = (char)byte;
    }
    return NULL;
}

/* Control characters become NUL, so that none can pass for a mark. */
static void decode(struct url_path *path)
{
    struct text text = path_text(path);
    path->length = 0;
    for (size_t at = 0; at < text.length; at++) {
        int byte = escape_at(text, at);
        if (byte < 0) {
            path->bytes[path->length++] = text.data[at];
            continue;
        }
        at += 2;
        if (is_control(byte))
            byte = 0;
        path->bytes[path->length++] = (char)(byte == '/' ? MARK_INNER_SLASH : byte);
    }
}

static void make_slashes(struct url_path *path, char from)
{
    for (size_t at = 0; at < path->length; at++) {
        if (path->bytes[at] == from)
            path->bytes[at] = '/';
    }
}

static void drop_parameters(struct url_path *path)
{
    size_t kept = 0;
    bool dropping = false;
    for (size_t at = 0; at < path->length; at++) {
        char byte = path->bytes[at];
        dropping = byte == ';' || (dropping && byte != '/');
        if (!dropping)
            path->bytes[kept++] = byte;
    }
    path->length = kept;
}

static void merge_slashes(struct url_path *path)
{
    size_t kept = 0;
    for (size_t at = 0; at < path->length; at++) {
        if (path->bytes[at] != '/' || kept == 0 || path->bytes[kept - 1] != '/')
            path->bytes[kept++] = path->bytes[at];
    }
    path->length = kept;
}

/* Is the byte at `at` a whole segment, and a dot? */
static bool is_dot_segment(struct text text, size_t at)
{
    return text.data[at] == '.' && at > 0 && text.data[at - 1] == '/' &&
           (at + 1 == text.length || text.data[at + 1] == '/');
}

static void drop_dot_segments(struct url_path *path)
{
    size_t kept = 0;
    for (size_t at = 0; at < path->length; at++) {
        if (is_dot_segment(path_text(path), at))
            at++; /* and the slash after it */
        else
            path->bytes[kept++] = path->bytes[at];
    }
    path->length = kept;
}

static void step_take(enum path_step step, struct url_path *path)
{
    switch (step) {
    case STEP_DOTS:
        drop_dot_segments(path);
        break;
    case STEP_DECODE:
        decode(path);
        break;
    case STEP_SPLIT:
        make_slashes(path, MARK_INNER_SLASH);
        break;
    case STEP_CUT:
        path->length = size_min(text_find(path_text(path), '?'), text_find(path_text(path), '#'));
        break;
    case STEP_BACKSLASH:
        make_slashes(path, '\\');
        break;
    case STEP_PARAMETERS:
        drop_parameters(path);
        break;
    case STEP_MERGE:
        merge_slashes(path);
        break;
    }
}

void path_apply(struct text spelled, struct path_variant variant, struct url_path *path)
{
    INVARIANT(spelled.length > 0 && spelled.length <= PATH_LENGTH_MAX);
    memcpy(path->bytes, spelled.data, spelled.length);
    path->length = spelled.length;
    for (size_t i = 0; variant.steps >> i; i++) {
        if (variant.steps >> i & 1)
            step_take(sequence[i], path);
    }
}

struct path_variant path_variant_fullest(void)
{
    struct path_variant variant = {0};
    for (size_t i = 0; i < STEP_COUNT; i++) {
        if (sequence[i] != STEP_CUT && sequence[i] != STEP_PARAMETERS)
            variant.steps |= (uint16_t)(1U << i);
    }
    return variant;
}

/* One bit for each `enum path_step` that would change the text. */
static unsigned steps_with_effect(struct text text)
{
    unsigned steps = 0;
    for (size_t at = 0; at < text.length; at++) {
        char byte = text.data[at];
        if (byte == '%' && escape_at(text, at) >= 0)
            steps |= 1U << STEP_DECODE;
        else if (byte == MARK_INNER_SLASH)
            steps |= 1U << STEP_SPLIT;
        else if (byte == '?' || byte == '#')
            steps |= 1U << STEP_CUT;
        else if (byte == '\\')
            steps |= 1U << STEP_BACKSLASH;
        else if (byte == ';')
            steps |= 1U << STEP_PARAMETERS;
        else if (byte == '/' && at > 0 && text.data[at - 1] == '/')
            steps |= 1U << STEP_MERGE;
        else if (is_dot_segment(text, at))
            steps |= 1U << STEP_DOTS;
    }
    return steps;
}

static struct text without_trailing_dots(struct text segment)
{
    while (segment.length > 0 &&
           (segment.data[segment.length - 1] == '.' || segment.data[segment.length - 1] == ' '))
        segment.length--;
    return segment;
}

/* IIS reads %u002e as a dot. */
static bool has_wide_escape(struct text text)
{
    for (size_t at; (at = text_find(text, '%')) < text.length;) {
        text = text_skip(text, at + 1);
        size_t digits = 0;
        while (digits < 4 && digits + 1 < text.length &&
               ascii_hex_value(text.data[digits + 1]) >= 0)
            digits++;
        if (digits == 4 && ascii_lower(text.data[0]) == 'u')
            return true;
    }
    return false;
}

static const char *variant_fault(struct text text, bool decoded)
{
    if (decoded && text_has(text, '\0'))
        return "holds an escaped control character";
    if (decoded && (!utf8_valid(text) || has_wide_escape(text)))
        return "holds escapes that are not UTF-8";
    while (text.length > 0) {
        struct text segment = text_split(&text, '/');
        if (segment.length > 0 && without_trailing_dots(segment).length == 0)
            return "holds a dot segment (.. in some spelling, or . in other than its plain one)";
    }
    return NULL;
}

static size_t decodings(struct path_variant variant)
{
    size_t count = 0;
    for (size_t i = 0; variant.steps >> i; i++)
        count += sequence[i] == STEP_DECODE && (variant.steps >> i & 1);
    return count;
}

/* Adds each variant that is `from` and one later step, if that step makes a difference. */
static const char *variants_extend(struct path_variants *variants, struct path_variant from,
                                   unsigned useful)
{
    if (decodings(from) == 2 && (useful & 1U << STEP_DECODE))
        return "is escaped more than twice";
    bool skipped_decoding = false; /* the steps after it would only repeat those before */
    for (size_t i = 0; useful && i < STEP_COUNT; i++) {
        if (from.steps >> i)
            continue;
        if ((useful & 1U << sequence[i]) && (!skipped_decoding || sequence[i] == STEP_MERGE)) {
            if (variants->count == VARIANTS_MAX)
                return "can be read in too many ways";
            variants->each[variants->count++].steps = (uint16_t)(from.steps | 1U << i);
        }
        skipped_decoding |= sequence[i] == STEP_DECODE;
    }
    return NULL;
}

const char *path_find_variants(struct text sent, struct path_variants *variants)
{
    if (!text_starts(sent, TEXT("/")))
        return "does not start with /";
    const char *fault = path_normalize(sent, false, &variants->sent);
    variants->each[0] = (struct path_variant){0};
    variants->count = 1;
    bool has_dots = false;
    for (size_t i = 0; !fault && i < variants->count; i++) {
        struct url_path path;
        struct path_variant variant = variants->each[i];
        path_apply(path_text(&variants->sent), variant, &path);
        unsigned useful = steps_with_effect(path_text(&path));
        has_dots |= i == 0 && (useful & 1U << STEP_DOTS);
        /* A variant that keeps the plain dots is checked through the same variant without them. */
        if (!has_dots || (variant.steps & VARIANT_DROPS_DOTS))
            fault = variant_fault(path_text(&path), decodings(variant) > 0);
        if (!fault)
            fault = variants_extend(variants, variant, useful);
    }
    return fault;
}

bool path_casefold(struct url_path *path)
{
    struct text rest = text_skip(path_text(path), 1);
    bool ended_in_slash = text_ends(path_text(path), TEXT("/"));
    path->length = 0;
    while (rest.length > 0) {
        struct text segment = without_trailing_dots(text_split(&rest, '/'));
        if (segment.length > 0)
            path->bytes[path->length++] = '/';
        for (size_t i = 0; i < segment.length; i++)
            path->bytes[path->length++] = ascii_lower(segment.data[i]);
    }
    return ended_in_slash;
}
