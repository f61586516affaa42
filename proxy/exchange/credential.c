#include "proxy/exchange/credential.h"

#include "wire/http/syntax.h"

#define WORD_MAX 64
#define HEADER_NAME_MAX 128 /* longer ones are compared by that much */
/* Room for "x-access-token" and a login, but not for an API's token. */
#define USER_LENGTH_MAX 19
#define SCHEME_LENGTH_MAX 16

static char folded(char byte)
{
    return (char)(ascii_is_letter(byte) || ascii_is_digit(byte) ? ascii_lower(byte) : '-');
}

static struct text header_folded(struct text name, char space[HEADER_NAME_MAX])
{
    name = text_head(name, HEADER_NAME_MAX);
    for (size_t i = 0; i < name.length; i++)
        space[i] = folded(name.data[i]);
    return (struct text){space, name.length};
}

bool credential_is_header(const struct secret *secret, struct text name)
{
    char space[HEADER_NAME_MAX], own_space[HEADER_NAME_MAX];
    name = header_folded(name, space);
    for (const char *const *own = secret->headers; *own; own++)
        if (text_equal(name, header_folded(text_of(*own), own_space)))
            return true;
    return header_is_credential(name) || text_equal(name, TEXT("proxy-authorization"));
}

/* Percent-decoded, in lower case, and letters only: api_key, apiKey and api%2Dkey are one name. */
static struct text parameter_letters(struct text name, char letters[WORD_MAX])
{
    size_t length = 0;
    while (name.length && length < WORD_MAX) {
        char byte = query_take_byte(&name);
        if (ascii_is_letter(byte))
            letters[length++] = ascii_lower(byte);
    }
    return (struct text){letters, length};
}

bool credential_in_query(const struct secret *secret, struct text query)
{
    static const char *const names[] = {
        "accesstoken", "apikey",    "apitoken",   "authtoken",     "clientsecret",
        "jobtoken",    "key",       "oauthtoken", "password",      "privatetoken",
        "sig",         "signature", "token",      "xamzsignature", "xgoogsignature"};
    char own_letters[WORD_MAX];
    struct text own = parameter_letters(text_of(secret->query), own_letters);
    for (struct text given, value; query_next(&query, &given, &value);) {
        char letters[WORD_MAX];
        struct text name = parameter_letters(given, letters);
        if (secret->query && text_equal(name, own))
            return true;
        for (size_t i = 0; i < ARRAY_LENGTH(names); i++)
            if (text_equal(name, text_of(names[i])))
                return true;
    }
    return false;
}

static bool is_scheme(struct text word)
{
    for (size_t i = 0; i < word.length; i++)
        if (!ascii_is_letter(word.data[i]) && word.data[i] != '-')
            return false;
    return word.length <= SCHEME_LENGTH_MAX;
}

bool credential_is_only(struct text value, size_t at, size_t length, bool basic)
{
    struct text before = text_head(value, at);
    struct text after = text_skip(value, at + length);
    if (!basic)
        return after.length == 0 && (at == 0 || text_ends(before, TEXT(" "))) &&
               is_scheme(text_trim(before));
    if (at == 0)
        return text_equal(after, TEXT(":")) || text_equal(after, TEXT(":x")) ||
               text_equal(after, TEXT(":X")) || text_equal(after, TEXT(":x-oauth-basic"));
    return after.length == 0 && text_find(before, ':') == at - 1 && at - 1 <= USER_LENGTH_MAX;
}
