#include "wire/http/syntax.h"

#include <string.h>

#define KEY_LENGTH_MAX 24
#define KEY(literal) \
    { \
        literal, sizeof(literal) - 1 \
    }

static bool is_token_byte(char byte)
{
    /* One bit per ASCII byte: letters, digits and !#$%&'*+-.^_`|~ */
    static const uint64_t bits[4] = {0x03ff6cfa00000000, 0x57ffffffc7fffffe, 0, 0};
    return bits[(uint8_t)byte / 64] >> ((uint8_t)byte % 64) & 1;
}

size_t syntax_token_length(struct text text)
{
    size_t length = 0;
    while (length < text.length && is_token_byte(text.data[length]))
        length++;
    return length;
}

bool syntax_is_token(struct text text)
{
    return text.length && syntax_token_length(text) == text.length;
}

bool syntax_is_blank(char byte)
{
    return byte == ' ' || byte == '\t';
}

/* But not tab. */
static bool syntax_is_control(char byte)
{
    return ((uint8_t)byte < 0x20 && byte != '\t') || byte == 0x7f;
}

bool syntax_has_control(struct text text)
{
    for (size_t i = 0; i < text.length; i++)
        if (syntax_is_control(text.data[i]))
            return true;
    return false;
}

struct text syntax_skip_blanks(struct text text)
{
    size_t count = 0;
    while (count < text.length && syntax_is_blank(text.data[count]))
        count++;
    return text_skip(text, count);
}

struct text syntax_trim(struct text text)
{
    text = syntax_skip_blanks(text);
    while (text.length && syntax_is_blank(text.data[text.length - 1]))
        text.length--;
    return text;
}

bool syntax_is_value(struct text text)
{
    return !syntax_has_control(text) && syntax_trim(text).length == text.length;
}

struct text syntax_list_next(struct text *list)
{
    return syntax_trim(text_split(list, ','));
}

bool syntax_status(struct text text, unsigned *status)
{
    uint64_t number;
    if (text.length != 3 || !text_to_number(text, 999, &number) || number < 100)
        return false;
    *status = (unsigned)number;
    return true;
}

struct text query_of(struct text target)
{
    return text_skip(target, text_find(target, '?') + 1);
}

bool query_next(struct text *query, struct text *name, struct text *value)
{
    size_t end = 0;
    if (query->length == 0)
        return false;
    while (end < query->length && query->data[end] != '&' && query->data[end] != ';')
        end++;
    *value = text_head(*query, end);
    *name = text_split(value, '=');
    *query = text_skip(*query, end + 1);
    return true;
}

char query_take_byte(struct text *rest)
{
    struct text at = *rest;
    bool escaped = at.length >= 3 && at.data[0] == '%' && ascii_hex_value(at.data[1]) >= 0 &&
                   ascii_hex_value(at.data[2]) >= 0;
    *rest = text_skip(at, escaped ? 3 : 1);
    if (escaped)
        return (char)(ascii_hex_value(at.data[1]) * 16 + ascii_hex_value(at.data[2]));
    return at.data[0];
}

/* A key is a name's letters and digits, in lower case. */
static const struct known_field {
    struct text key;
    enum field_role role;
    bool is_prefix;
    const char *spelling; /* if set, other spellings do not get the role */
} known_fields[] = {
    {KEY("host"), FIELD_HOST, false, "host"},
    {KEY("contentlength"), FIELD_CONTENT_LENGTH, false, "content-length"},
    {KEY("transferencoding"), FIELD_TRANSFER_ENCODING, false, "transfer-encoding"},
    {KEY("connection"), FIELD_CONNECTION, false, "connection"},
    {KEY("upgrade"), FIELD_UPGRADE, false, "upgrade"},
    {KEY("te"), FIELD_TE, false, "te"},
    {KEY("expect"), FIELD_EXPECT, false, "expect"},
    {KEY("keepalive"), FIELD_KEEP_ALIVE, false, "keep-alive"},
    {KEY("proxyauthorization"), FIELD_CREDENTIAL, false, "proxy-authorization"},
    {KEY("mcpmethod"), FIELD_ORDINARY, false, "mcp-method"},
    {KEY("mcpname"), FIELD_ORDINARY, false, "mcp-name"},

    {KEY("proxyconnection"), .role = FIELD_HOP},
    {KEY("http2settings"), .role = FIELD_HOP},
    {KEY("altsvc"), .role = FIELD_HOP}, /* offers QUIC and ports that the gateway would refuse */
    {KEY("secwebsocketkey1"), .role = FIELD_HOP}, /* an old draft, with a body of no length */

    {KEY("proxy"), .role = FIELD_REROUTES, .is_prefix = true}, /* CGI reads Proxy as $HTTP_PROXY */
    {KEY("forwarded"), .role = FIELD_REROUTES},
    {KEY("xforwarded"), .role = FIELD_REROUTES, .is_prefix = true},
    {KEY("xhost"), .role = FIELD_REROUTES},
    {KEY("xrealhost"), .role = FIELD_REROUTES},
    {KEY("xhttphostoverride"), .role = FIELD_REROUTES},
    {KEY("xoriginalhost"), .role = FIELD_REROUTES},
    {KEY("xoriginalurl"), .role = FIELD_REROUTES},
    {KEY("xoriginaluri"), .role = FIELD_REROUTES},
    {KEY("xrewriteurl"), .role = FIELD_REROUTES},
    {KEY("xoverrideurl"), .role = FIELD_REROUTES},
    {KEY("xenvoyoriginal"), .role = FIELD_REROUTES, .is_prefix = true},
    {KEY("xscriptname"), .role = FIELD_REROUTES},
    {KEY("scriptname"), .role = FIELD_REROUTES},
    {KEY("pathinfo"), .role = FIELD_REROUTES},
    {KEY("requesturi"), .role = FIELD_REROUTES},

    {KEY("xhttpmethod"), .role = FIELD_METHOD_OVERRIDE, .is_prefix = true},
    {KEY("xmethodoverride"), .role = FIELD_METHOD_OVERRIDE},
    {KEY("httpmethodoverride"), .role = FIELD_METHOD_OVERRIDE},
    {KEY("xoriginalmethod"), .role = FIELD_METHOD_OVERRIDE},

    {KEY("authorization"), .role = FIELD_CREDENTIAL},
    {KEY("cookie"), .role = FIELD_CREDENTIAL},
    {KEY("setcookie"), .role = FIELD_CREDENTIAL},
    {KEY("apikey"), .role = FIELD_CREDENTIAL},
    {KEY("xapikey"), .role = FIELD_CREDENTIAL},
    {KEY("xgoogapikey"), .role = FIELD_CREDENTIAL},
    {KEY("xauthtoken"), .role = FIELD_CREDENTIAL},
    {KEY("privatetoken"), .role = FIELD_CREDENTIAL},

    {KEY("cachecontrol"), .role = FIELD_HEAD_ONLY},
    {KEY("contentencoding"), FIELD_HEAD_ONLY, false, "content-encoding"},
    {KEY("contentrange"), .role = FIELD_HEAD_ONLY},
    {KEY("contenttype"), FIELD_HEAD_ONLY, false, "content-type"},
    {KEY("location"), .role = FIELD_HEAD_ONLY},
    {KEY("maxforwards"), .role = FIELD_HEAD_ONLY},
    {KEY("range"), .role = FIELD_HEAD_ONLY},
    {KEY("trailer"), .role = FIELD_HEAD_ONLY},
    {KEY("wwwauthenticate"), .role = FIELD_HEAD_ONLY},
};

static size_t key_of(struct text name, char key[KEY_LENGTH_MAX])
{
    size_t length = 0;
    for (size_t i = 0; i < name.length && length < KEY_LENGTH_MAX; i++) {
        char byte = name.data[i];
        if (byte >= 'A' && byte <= 'Z')
            key[length++] = (char)(byte - 'A' + 'a');
        else if ((byte >= 'a' && byte <= 'z') || (byte >= '0' && byte <= '9'))
            key[length++] = byte;
    }
    return length;
}

static enum field_role role_as_spelled(const struct known_field *known, struct text name)
{
    if (!known->spelling || text_equal_nocase(name, text_of(known->spelling)))
        return known->role;
    bool frames = known->role == FIELD_CONTENT_LENGTH || known->role == FIELD_TRANSFER_ENCODING;
    return frames ? FIELD_FALSE_FRAMING : FIELD_HOP;
}

enum field_role field_role_of(struct text name)
{
    char key[KEY_LENGTH_MAX] = "";
    size_t length = key_of(name, key);
    for (size_t i = 0; i < ARRAY_LENGTH(known_fields); i++) {
        const struct known_field *known = &known_fields[i];
        if (known->key.data[0] == key[0] &&
            (known->is_prefix ? length >= known->key.length : length == known->key.length) &&
            memcmp(key, known->key.data, known->key.length) == 0)
            return role_as_spelled(known, name);
    }
    return FIELD_ORDINARY;
}

void query_add_escaped(struct buffer *out, struct text bytes)
{
    if (!buffer_reserve(out, 3 * bytes.length + 1))
        return;
    for (size_t i = 0; i < bytes.length; i++) {
        char byte = bytes.data[i];
        if (ascii_is_letter(byte) || ascii_is_digit(byte) || text_has(TEXT("-._~"), byte))
            buffer_add_byte(out, (uint8_t)byte);
        else
            buffer_format(out, "%%%02X", (uint8_t)byte);
    }
}
