/*
 * jansson reads about 70 MB a second and copies every string, and nearly all of a conversation is
 * strings that no rule looks at. So a first pass checks the strings, and makes an outline: the same
 * text with long string values cut short. jansson then parses the outline. The first pass knows
 * only where strings begin and end, and leaves the grammar to jansson.
 */
#include "wire/body/strict_json.h"

#include "base/json.h"
#include "base/random.h"
#include "base/utf8.h"

#include <errno.h>
#include <string.h>

/* What jansson allocates for a value, at most: an empty object that is a member of another. */
#define BYTES_PER_VALUE 320
#define NOT_JSON "the body is not one valid JSON object or array in UTF-8"

/* Takes \uXXXX, and returns its number or -1. */
static int take_code_unit(struct text *rest)
{
    int unit = 0;
    if (rest->length < 6 || !text_starts(*rest, TEXT("\\u")))
        return -1;
    for (size_t i = 2; i < 6; i++) {
        int digit = ascii_hex_value(rest->data[i]);
        if (digit < 0)
            return -1;
        unit = unit * 16 + digit;
    }
    *rest = text_skip(*rest, 6);
    return unit;
}

/* Takes one character of a string that is a \u escape, a control character, or beyond ASCII. */
static bool take_special(struct text *rest)
{
    uint32_t character;
    if (rest->data[0] != '\\')
        return (uint8_t)rest->data[0] >= 0x80 && utf8_take(rest, &character);
    int unit = take_code_unit(rest);
    if (unit >= 0xd800 && unit <= 0xdbff)
        return take_code_unit(rest) >> 10 == 0xdc00 >> 10;
    return unit >= 0 && !character_is_surrogate((uint32_t)unit);
}

static bool is_short_escape(struct text text)
{
    static const bool follows_backslash[256] = {
        ['"'] = 1, ['\\'] = 1, ['/'] = 1, ['b'] = 1, ['f'] = 1, ['n'] = 1, ['r'] = 1, ['t'] = 1};
    return text.length >= 2 && text.data[0] == '\\' && follows_backslash[(uint8_t)text.data[1]];
}

/*
 * Takes a string's content and its closing quote. Sets *kept to how many of the content's bytes go
 * into the outline. Most of a body passes through this loop.
 */
static bool take_string(struct text *rest, size_t *kept)
{
    const struct text text = *rest;
    for (size_t at = 0, characters = 0; at < text.length; characters++) {
        char byte = text.data[at];
        if (characters <= JSON_STRING_KEPT)
            *kept = at;
        if ((int8_t)byte >= ' ' && byte != '"' && byte != '\\') {
            at++;
        } else if (byte == '"') {
            *kept = characters > ACTION_NAME_MAX ? *kept : at;
            *rest = text_skip(text, at + 1);
            return true;
        } else if (is_short_escape((struct text){text.data + at, text.length - at})) {
            at += 2;
        } else {
            struct text after = text_skip(text, at);
            if (!take_special(&after))
                return false;
            at = text.length - after.length;
        }
    }
    return false;
}

static bool is_space(char byte)
{
    return byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t';
}

static bool precedes_colon(struct text rest)
{
    size_t at = 0;
    while (at < rest.length && is_space(rest.data[at]))
        at++;
    return at < rest.length && rest.data[at] == ':';
}

struct json_outline {
    struct body_reading *reading;
    struct buffer text;
    size_t depth, values;
};

static bool outline_add(struct json_outline *outline, struct text bytes)
{
    size_t length = buffer_length(&outline->text) + bytes.length;
    if (length > outline->text.capacity && !reading_reserve(outline->reading, 2 * length))
        return false;
    buffer_add(&outline->text, bytes);
    return true;
}

static bool outline_count(struct json_outline *outline, char byte)
{
    bool opens = byte == '{' || byte == '[';
    outline->depth += opens;
    outline->depth -= (byte == '}' || byte == ']') && outline->depth > 0;
    outline->values += opens || byte == ',';
    if (outline->depth > JSON_DEPTH_MAX)
        return reading_refuse(outline->reading, 413, "the JSON is nested more than 128 deep");
    if (outline->values > JSON_VALUES_MAX)
        return reading_refuse(outline->reading, 413, "the JSON has more than 500,000 values");
    /* jansson overlooks a NUL that follows a number or a word. */
    return byte != '\0' || reading_refuse(outline->reading, 400, NOT_JSON);
}

static bool outline_make(struct json_outline *outline, struct text text)
{
    struct text uncopied = text;
    while (text.length > 0) {
        char byte = text.data[0];
        text = (struct text){text.data + 1, text.length - 1};
        if (byte != '"') {
            if (!outline_count(outline, byte))
                return false;
            continue;
        }
        size_t start = uncopied.length - text.length, kept = 0;
        if (!take_string(&text, &kept))
            return reading_refuse(outline->reading, 400, NOT_JSON);
        size_t closing_quote = uncopied.length - text.length - 1;
        if (start + kept == closing_quote || precedes_colon(text))
            continue;
        if (!outline_add(outline, text_head(uncopied, start + kept)) ||
            !outline_add(outline, TEXT("\\u0000")))
            return false;
        uncopied = text_skip(uncopied, closing_quote);
    }
    return outline_add(outline, uncopied);
}

static void outline_free(struct json_outline *outline)
{
    buffer_free(&outline->text);
}

json_t *strict_json_parse(struct body_reading *reading, struct text text)
{
    const size_t flags = JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL;
    CLEANUP(outline_free) struct json_outline outline = {reading, BUFFER(BODY_SIZE_MAX), 0, 0};
    /* A key or a number is in jansson's own buffer, then decoded, and then in its object. */
    if (!outline_make(&outline, text) ||
        !reading_reserve(reading,
                         outline.values * BYTES_PER_VALUE + 3 * buffer_length(&outline.text)))
        return NULL;
    if (outline.text.failed) {
        reading->fault = HTTP_FAULT_MEMORY;
        return NULL;
    }
    /* Without a seed jansson opens /dev/urandom, which a confined process cannot. */
    uint32_t seed;
    random_bytes(&seed, sizeof seed);
    json_object_seed(seed | 1);
    json_error_t error;
    json_t *value = json_from_text(buffer_text(&outline.text), flags, &error);
    if (!value && errno != ENOMEM && json_error_code(&error) == json_error_numeric_overflow)
        value = json_from_text(buffer_text(&outline.text), flags | JSON_DECODE_INT_AS_REAL, &error);
    if (!value && errno == ENOMEM)
        reading->fault = HTTP_FAULT_MEMORY;
    else if (!value)
        reading_refuse(reading, 400,
                       json_error_code(&error) == json_error_duplicate_key
                           ? "the JSON has a repeated key"
                           : NOT_JSON);
    return value;
}

static bool is_separator(char byte)
{
    return byte == '_' || byte == '-' || byte == ' ';
}

/* Are they equal but for case and separators? `wanted` is in lower case. */
static bool keys_are_alike(const char *key, const char *wanted)
{
    for (;; key++, wanted++) {
        while (is_separator(*key))
            key++;
        while (is_separator(*wanted))
            wanted++;
        if ((*key >= 'A' && *key <= 'Z' ? *key + ('a' - 'A') : *key) != *wanted)
            return false;
        if (!*key)
            return true;
    }
}

/* `seen` has the lower-case forms of the object's other keys with capitals. */
static bool check_capitals(struct body_reading *reading, const json_t *object, const char *key,
                           json_t **seen)
{
    CLEANUP(buffer_free) struct buffer folded = BUFFER(BODY_SIZE_MAX);
    for (; *key; key++)
        buffer_add_byte(&folded, (uint8_t)ascii_lower(*key));
    const char *lower = buffer_string(&folded);
    if (!*seen)
        *seen = json_object();
    if (lower && (json_object_get(object, lower) || json_object_get(*seen, lower)))
        return reading_refuse(reading, 400, "the JSON has keys that differ only in case");
    if (lower && json_object_set_new_nocheck(*seen, lower, json_null()) == 0)
        return true;
    reading->fault = HTTP_FAULT_MEMORY;
    return false;
}

bool strict_json_check_keys(struct body_reading *reading, json_t *object, const char *const *wanted)
{
    json_auto_t *seen = NULL;
    const char *key;
    json_t *value;
    json_object_foreach (object, key, value) {
        bool has_capitals = false;
        const char *start = key;
        while (is_separator(*start))
            start++;
        char first = ascii_lower(*start);
        for (const char *byte = key; *byte; byte++) {
            if ((int8_t)*byte < ' ')
                return reading_refuse(reading, 400, "the JSON has a key that is not ASCII");
            has_capitals |= *byte >= 'A' && *byte <= 'Z';
        }
        if (has_capitals && !check_capitals(reading, object, key, &seen))
            return false;
        for (const char *const *each = wanted; *each; each++) {
            if (**each == first && strcmp(key, *each) != 0 && keys_are_alike(key, *each))
                return reading_refuse(reading, 400,
                                      "the JSON spells a key of the API in another case or style");
        }
    }
    return true;
}
