/* Writes HTTP/1.1. Headers about the host, the length and the connection come from members only. */
#include "wire/http/http1.h"

#include <string.h>

static void add_field(struct buffer *out, struct text name, struct text value)
{
    size_t length = name.length + value.length + 4;
    char *at = buffer_reserve(out, length);
    if (!at)
        return;
    at = mempcpy(mempcpy(at, name.data, name.length), ": ", 2);
    if (value.length)
        at = mempcpy(at, value.data, value.length);
    at[0] = '\r';
    at[1] = '\n';
    buffer_commit(out, length);
}

static void add_fields(struct buffer *out, const struct message *message)
{
    for (size_t i = 0; i < message->field_count; i++)
        add_field(out, message->fields[i].name, message->fields[i].value);
}

static void add_framing(struct buffer *out, const struct message *message, enum framing framing)
{
    /* Only a response may give the length of a body that does not follow. */
    bool only_tells = framing == FRAMING_NONE && message->has_length &&
                      (message->status != 0 || message->length == 0);
    if (framing == FRAMING_STREAM) {
        buffer_add(out, TEXT("Transfer-Encoding: chunked\r\n"));
    } else if (framing == FRAMING_LENGTH || only_tells) {
        buffer_add(out, TEXT("Content-Length: "));
        buffer_add_decimal(out, message->length);
        buffer_add(out, TEXT("\r\n"));
    }
}

static void add_upgrade(struct buffer *out, const struct message *message)
{
    add_field(out, TEXT("Upgrade"), message->upgrade);
    buffer_add(out, TEXT("Connection: Upgrade\r\n"));
}

void http1_write_request(struct buffer *out, const struct message *request, bool closes)
{
    buffer_add(out, request->method);
    buffer_add(out, TEXT(" "));
    buffer_add(out, request->target);
    buffer_add(out, TEXT(" HTTP/1.1\r\n"));
    http1_write_request_fields(out, request, closes);
}

void http1_write_request_fields(struct buffer *out, const struct message *request, bool closes)
{
    add_field(out, TEXT("Host"), request->authority);
    add_fields(out, request);
    add_framing(out, request, request->framing);
    if (request->upgrade.length)
        add_upgrade(out, request);
    else if (closes) /* alone, since some servers do not read Connection as a list */
        buffer_add(out, TEXT("Connection: close\r\n"));
    else if (request->accepts_trailers)
        buffer_add(out, TEXT("TE: trailers\r\nConnection: TE\r\n"));
    buffer_add(out, TEXT("\r\n"));
}

/* HTTP/2 has no reason phrases, and HTTP/1 clients show them to people. Empty is legal. */
static struct text usual_phrase(unsigned status)
{
    static const struct {
        unsigned status;
        const char *phrase;
    } phrases[] = {
        {100, "Continue"},
        {200, "OK"},
        {201, "Created"},
        {204, "No Content"},
        {206, "Partial Content"},
        {301, "Moved Permanently"},
        {302, "Found"},
        {304, "Not Modified"},
        {400, "Bad Request"},
        {401, "Unauthorized"},
        {403, "Forbidden"},
        {404, "Not Found"},
        {414, "URI Too Long"},
        {429, "Too Many Requests"},
        {431, "Request Header Fields Too Large"},
        {500, "Internal Server Error"},
        {501, "Not Implemented"},
        {502, "Bad Gateway"},
        {503, "Service Unavailable"},
        {504, "Gateway Timeout"},
        {505, "HTTP Version Not Supported"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(phrases); i++)
        if (phrases[i].status == status)
            return text_of(phrases[i].phrase);
    return TEXT("");
}

void http1_write_response(struct buffer *out, const struct message *response, enum framing framing,
                          bool closes, unsigned client_version)
{
    buffer_add(out, TEXT("HTTP/1.1 "));
    buffer_add_decimal(out, response->status);
    buffer_add(out, TEXT(" "));
    buffer_add(out, response->phrase.length ? response->phrase : usual_phrase(response->status));
    buffer_add(out, TEXT("\r\n"));
    add_fields(out, response);
    add_framing(out, response, framing);
    bool is_final = response->status >= 200;
    if (is_final && !closes && response->keep_alive.length)
        add_field(out, TEXT("Keep-Alive"), response->keep_alive);
    if (response->upgrade.length)
        add_upgrade(out, response);
    else if (is_final && closes)
        buffer_add(out, TEXT("Connection: close\r\n"));
    else if (is_final && client_version == 10)
        buffer_add(out, TEXT("Connection: keep-alive\r\n"));
    buffer_add(out, TEXT("\r\n"));
}

void http1_write_chunk(struct buffer *out, struct text content)
{
    INVARIANT(content.length > 0);
    char digits[2 * sizeof content.length];
    size_t at = sizeof digits;
    for (size_t rest = content.length; rest; rest /= 16)
        digits[--at] = "0123456789abcdef"[rest % 16];
    buffer_add(out, (struct text){digits + at, sizeof digits - at});
    buffer_add(out, TEXT("\r\n"));
    buffer_add(out, content);
    buffer_add(out, TEXT("\r\n"));
}

void http1_write_last_chunk(struct buffer *out, const struct message *trailers)
{
    buffer_add(out, TEXT("0\r\n"));
    if (trailers)
        add_fields(out, trailers);
    buffer_add(out, TEXT("\r\n"));
}
