#include "wire/placeholder.h"

#include <stdio.h>
#include <string.h>

/* A placeholder is a prefix, MARK, at least DIGITS_LEAST hex digits, and a suffix. */
#define MARK "postern"
#define DIGITS_LEAST 24
#define DIGITS_USUAL 32

/* Clients check these. `length` is that of a real token, so the value's own is never shown. */
static const struct token_shape {
    const char *prefix;
    size_t length;
    const char *suffix;
} shapes[] = {
    /* A prefix comes before any shorter one that it starts with. */
    {"sk-ant-api03-", 108, "AA"},
    {"sk-ant-oat01-", 108, "AA"},
    {"sk-ant-admin01-", 110, "AA"},
    {"sk-ant-", 108, ""},
    {"sk-proj-", 164, ""},
    {"sk-svcacct-", 167, ""},
    {"sk-or-v1-", 73, ""},
    {"sk-", 51, ""},
    {"github_pat_", 93, ""},
    {"ghp_", 40, ""},
    {"gho_", 40, ""},
    {"ghu_", 40, ""},
    {"ghs_", 40, ""},
    {"glpat-", 37, ""},
    {"npm_", 40, ""},
    {"pypi-", 128, ""},
    {"hf_", 37, ""},
    {"AIza", 39, ""},
    {"ya29.", 128, ""},
    {"xoxb-", 56, ""},
    {"xoxp-", 56, ""},
    {"sk_live_", 107, ""},
    {"sk_test_", 107, ""},
};

static struct token_shape shape_for(const char *prefix, struct text value)
{
    for (size_t i = 0; i < ARRAY_LENGTH(shapes); i++) {
        struct text known = text_of(shapes[i].prefix);
        if (prefix ? text_equal(text_of(prefix), known) : text_starts(value, known))
            return shapes[i];
    }
    return (struct token_shape){prefix ? prefix : "", 0, ""};
}

/* SHA-256 of a key of fixed length and then the input. No digest is shown whole, to be extended. */
static struct digest keyed_digest(const struct digest *key, size_t block, const char *name)
{
    char input[512];
    (void)snprintf(input, sizeof input, "%s %zu %s", key->hex, block, name);
    return digest_of(text_of(input));
}

struct placeholder placeholder_make(const struct digest *key, const char *name, const char *prefix,
                                    struct text value)
{
    struct placeholder made;
    struct token_shape shape = shape_for(prefix, value);
    size_t at = (size_t)snprintf(made.text, sizeof made.text, "%.64s" MARK "%s", shape.prefix,
                                 shape.length ? "" : "_");
    size_t end = shape.length ? shape.length - strlen(shape.suffix) : at + DIGITS_USUAL;
    INVARIANT(end >= at + DIGITS_LEAST && end + strlen(shape.suffix) < sizeof made.text);
    for (size_t block = 0; at < end; block++) {
        size_t count = size_min(end - at, DIGITS_USUAL);
        memcpy(made.text + at, keyed_digest(key, block, name).hex, count);
        at += count;
    }
    memcpy(made.text + at, shape.suffix, strlen(shape.suffix) + 1);
    return made;
}

bool placeholder_form_in(struct text text)
{
    while (text.length) {
        text = text_skip(text, text_find_text(text, TEXT(MARK)) + strlen(MARK));
        struct text digits = text_skip(text, text_starts(text, TEXT("_")));
        size_t count = 0;
        while (count < digits.length && ascii_hex_value(digits.data[count]) >= 0)
            count++;
        if (count >= DIGITS_LEAST)
            return true;
    }
    return false;
}
