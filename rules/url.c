#include "rules/url.h"

#include "rules/name_libraries.h"

#include <string.h>

#define TYPED_NAME_MAX 1024

static const struct scheme {
    const char *name;
    enum protocol protocol;
    uint16_t port;
    bool websocket;
} schemes[] = {
    {"tcp", PROTOCOL_TCP, 0, false},           {"https", PROTOCOL_TLS, PORT_HTTPS, false},
    {"http", PROTOCOL_HTTP, PORT_HTTP, false}, {"wss", PROTOCOL_TLS, PORT_HTTPS, true},
    {"ws", PROTOCOL_HTTP, PORT_HTTP, true},    {"ssh", PROTOCOL_TCP, 22, false},
};

static bool is_ascii(struct text text)
{
    for (size_t i = 0; i < text.length; i++) {
        if ((uint8_t)text.data[i] > 0x7f)
            return false;
    }
    return true;
}

/* As browsers do it: UTS 46, without the transitional mappings. */
static bool international_parse(struct text text, struct host *host, struct error *error)
{
    uint8_t typed[TYPED_NAME_MAX + 1] = "";
    if (text.length > TYPED_NAME_MAX || text_has(text, '\0'))
        return error_set(error, "the host is not a valid name");
    memcpy(typed, text.data, text.length);
    struct name_libraries library;
    if (!name_libraries_load(&library, error))
        return false;
    uint8_t *ascii = NULL;
    int result = library.idn2_lookup_u8(typed, &ascii, IDN2_NONTRANSITIONAL);
    bool parsed = result == IDN2_OK && host_parse(text_of((const char *)ascii), host) &&
                  host->address.version == 0;
    library.idn2_free(ascii);
    return parsed ||
           error_set(error,
                     "the host is not a valid international name (%s); look for curly quotes "
                     "or dashes, save the file as UTF-8, or write the name's xn-- form",
                     result == IDN2_OK ? "it maps to no name" : library.idn2_strerror(result));
}

bool host_parse_typed(struct text text, struct host *host, struct error *error)
{
    return is_ascii(text) ? host_parse_ascii(text, host, error)
                          : international_parse(text, host, error);
}

static bool scheme_take(struct text *rest, const struct scheme **scheme, struct error *error)
{
    size_t end = text_find_text(*rest, TEXT("://"));
    *scheme = NULL;
    if (end == rest->length || text_find(*rest, '/') < end)
        return true;
    for (size_t i = 0; i < ARRAY_LENGTH(schemes); i++) {
        if (text_equal_nocase(text_head(*rest, end), text_of(schemes[i].name)))
            *scheme = &schemes[i];
    }
    *rest = text_skip(*rest, end + 3);
    return *scheme || error_set(error, "the scheme is unknown; write tcp://HOST:PORT");
}

static bool authority_parse(struct text authority, struct url *url, struct error *error)
{
    /* Browsers end the authority at a backslash, and curl does not. */
    if (text_has(authority, '\\'))
        return error_set(error, "clients disagree on a backslash before the path; remove it");
    while (text_has(authority, '@')) {
        url->has_credentials = true;
        text_split(&authority, '@');
    }
    bool bracketed = text_starts(authority, TEXT("["));
    size_t end = bracketed ? text_find(authority, ']') + 1 : text_find(authority, ':');
    struct text port = text_skip(authority, end);
    if (!host_parse_typed(text_head(authority, end), &url->to.host, error))
        return false;
    if (port.length > 0 && (port.data[0] != ':' || !port_parse(text_skip(port, 1), &url->to.port)))
        return error_set(error, "the port is not valid; write a number from 1 to 65535");
    return url->to.port != 0 || error_set(error, "tcp:// needs a port; write tcp://HOST:PORT");
}

bool url_parse(struct text text, struct url *url, struct error *error)
{
    text = text_head(text, size_min(text_find(text, '?'), text_find(text, '#')));
    const struct scheme *scheme;
    if (!scheme_take(&text, &scheme, error))
        return false;
    size_t slash = text_find(text, '/');
    *url = (struct url){
        .to.port = scheme ? scheme->port : PORT_HTTPS,
        .path = slash < text.length ? text_skip(text, slash) : TEXT("/"),
        .has_scheme = scheme != NULL,
        .websocket = scheme && scheme->websocket,
    };
    if (!authority_parse(text_head(text, slash), url, error))
        return false;
    url->to.protocol = scheme ? scheme->protocol : protocol_of_port(url->to.port);
    return true;
}
