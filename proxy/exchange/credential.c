#include "proxy/exchange/credential.h"

#include "rules/secret.h"

#define WORD_MAX 64
/* Room for "x-access-token" and a login, but not for an API's token. */
#define USER_LENGTH_MAX 19
#define SCHEME_LENGTH_MAX 16

bool credential_is_header(struct text name)
{
    char folded[WORD_MAX];
    if (name.length > sizeof folded)
        return false;
    for (size_t i = 0; i < name.length; i++)
        folded[i] = (char)(name.data[i] == '_' ? '-' : name.data[i]);
    return header_is_credential((struct text){folded, name.length}) ||
           text_equal_nocase(name, TEXT("cookie"));
}

/* Percent-decoded, in lower case, and letters only: api_key, apiKey and api%2Dkey are one name. */
static struct text parameter_letters(struct text name, char letters[WORD_MAX])
{
    size_t length = 0;
    for (size_t i = 0; i < name.length && length < WORD_MAX; i++) {
        char byte = name.data[i];
        if (byte == '%' && i + 2 < name.length && ascii_hex_value(name.data[i + 1]) >= 0 &&
            ascii_hex_value(name.data[i + 2]) >= 0) {
            byte =
                (char)(ascii_hex_value(name.data[i + 1]) * 16 + ascii_hex_value(name.data[i + 2]));
            i += 2;
        }
        if (ascii_is_letter(byte))
            letters[length++] = ascii_lower(byte);
    }
    return (struct text){letters, length};
}

bool credential_in_query(struct text target)
{
    static const char *const names[] = {
        "accesstoken", "apikey",    "apitoken",   "authtoken",     "clientsecret",
        "jobtoken",    "key",       "oauthtoken", "password",      "privatetoken",
        "sig",         "signature", "token",      "xamzsignature", "xgoogsignature"};
    struct text query = text_skip(target, text_find(target, '?') + 1);
    while (query.length) {
        size_t end = 0;
        while (end < query.length && query.data[end] != '&' && query.data[end] != ';')
            end++;
        char letters[WORD_MAX];
        struct text parameter = text_head(query, end);
        struct text name = parameter_letters(text_split(&parameter, '='), letters);
        for (size_t i = 0; i < ARRAY_LENGTH(names); i++)
            if (text_equal(name, text_of(names[i])))
                return true;
        query = text_skip(query, end + 1);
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
