#include "base/text.h"

#include <stdlib.h>
#include <string.h>

#define NEAREST_LENGTH_MAX 64

char ascii_lower(char byte)
{
    if (byte >= 'A' && byte <= 'Z')
        return (char)(byte - 'A' + 'a');
    return byte;
}

bool ascii_is_digit(char byte)
{
    return byte >= '0' && byte <= '9';
}

bool ascii_is_letter(char byte)
{
    return ascii_lower(byte) >= 'a' && ascii_lower(byte) <= 'z';
}

int ascii_hex_value(char byte)
{
    if (ascii_is_digit(byte))
        return byte - '0';
    byte = ascii_lower(byte);
    return byte >= 'a' && byte <= 'f' ? byte - 'a' + 10 : -1;
}

struct text text_of(const char *string)
{
    return (struct text){string, string ? strlen(string) : 0};
}

bool text_equal(struct text a, struct text b)
{
    return a.length == b.length && (a.length == 0 || memcmp(a.data, b.data, a.length) == 0);
}

bool text_equal_nocase(struct text a, struct text b)
{
    if (a.length != b.length)
        return false;
    for (size_t i = 0; i < a.length; i++)
        if (ascii_lower(a.data[i]) != ascii_lower(b.data[i]))
            return false;
    return true;
}

bool text_starts(struct text text, struct text prefix)
{
    return text_equal(text_head(text, prefix.length), prefix);
}

bool text_starts_nocase(struct text text, struct text prefix)
{
    return text_equal_nocase(text_head(text, prefix.length), prefix);
}

bool text_ends(struct text text, struct text suffix)
{
    return text.length >= suffix.length &&
           text_equal(text_skip(text, text.length - suffix.length), suffix);
}

size_t text_find(struct text text, char byte)
{
    const char *found = text.length ? memchr(text.data, byte, text.length) : NULL;
    return found ? (size_t)(found - text.data) : text.length;
}

size_t text_find_text(struct text text, struct text needle)
{
    if (text.length == 0 || needle.length == 0)
        return 0;
    const char *found = memmem(text.data, text.length, needle.data, needle.length);
    return found ? (size_t)(found - text.data) : text.length;
}

bool text_has(struct text text, char byte)
{
    return text_find(text, byte) < text.length;
}

bool text_is_among(struct text word, const char *words)
{
    for (struct text rest = text_of(words); rest.length > 0;) {
        if (text_equal(text_split(&rest, ' '), word))
            return true;
    }
    return false;
}

struct text text_head(struct text text, size_t count)
{
    return (struct text){text.data, size_min(count, text.length)};
}

struct text text_skip(struct text text, size_t count)
{
    count = size_min(count, text.length);
    return count ? (struct text){text.data + count, text.length - count} : text;
}

static bool is_blank(char byte)
{
    return byte == ' ' || byte == '\t' || byte == '\r' || byte == '\n';
}

struct text text_trim(struct text text)
{
    while (text.length && is_blank(text.data[0]))
        text = text_skip(text, 1);
    while (text.length && is_blank(text.data[text.length - 1]))
        text.length--;
    return text;
}

struct text text_split(struct text *rest, char separator)
{
    struct text before = text_head(*rest, text_find(*rest, separator));
    *rest = text_skip(*rest, before.length + 1);
    return before;
}

bool text_to_number(struct text text, uint64_t most, uint64_t *number)
{
    uint64_t value = 0;
    for (size_t i = 0; i < text.length; i++)
        if (!ascii_is_digit(text.data[i]) || __builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, text.data[i] - '0', &value))
            return false;
    if (text.length == 0 || value > most)
        return false;
    *number = value;
    return true;
}

char *text_copy(struct text text)
{
    char *copy = malloc(text.length + 1);
    if (!copy)
        return NULL;
    if (text.length)
        memcpy(copy, text.data, text.length);
    copy[text.length] = '\0';
    return copy;
}

/* Insertions, deletions, changes and swaps of neighbours, ignoring case. */
static size_t edit_distance(struct text a, struct text b)
{
    uint8_t cost[NEAREST_LENGTH_MAX + 1][NEAREST_LENGTH_MAX + 1] = {{0}};
    for (size_t i = 0; i <= a.length; i++) {
        for (size_t j = 0; j <= b.length; j++) {
            size_t best = i + j;
            if (i && j) {
                bool differ = ascii_lower(a.data[i - 1]) != ascii_lower(b.data[j - 1]);
                best = size_min(cost[i - 1][j - 1] + differ,
                                size_min(cost[i - 1][j], cost[i][j - 1]) + 1);
            }
            if (i > 1 && j > 1 && a.data[i - 1] == b.data[j - 2] && a.data[i - 2] == b.data[j - 1])
                best = size_min(best, cost[i - 2][j - 2] + 1U);
            cost[i][j] = (uint8_t)best;
        }
    }
    return cost[a.length][b.length];
}

const char *text_nearest(struct text word, const char *const *candidates, size_t count)
{
    word = text_head(word, NEAREST_LENGTH_MAX);
    const char *nearest = NULL;
    size_t least = word.length / 3 + 2;
    for (size_t i = 0; i < count; i++) {
        size_t distance =
            edit_distance(word, text_head(text_of(candidates[i]), NEAREST_LENGTH_MAX));
        if (distance < least) {
            least = distance;
            nearest = candidates[i];
        }
    }
    return nearest;
}
