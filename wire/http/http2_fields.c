#include "wire/http/http2_fields.h"

#include "wire/http/normalize.h"
#include "wire/http/syntax.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static struct text *request_member(struct message *request, struct text name)
{
    if (text_equal(name, TEXT(":method")))
        return &request->method;
    if (text_equal(name, TEXT(":scheme")))
        return &request->scheme;
    if (text_equal(name, TEXT(":authority")))
        return &request->authority;
    return text_equal(name, TEXT(":path")) ? &request->target : NULL;
}

/* RFC 9113 section 8.3. What the values hold is checked once the block is whole. */
static bool add_pseudo(struct message *message, enum http2_block block, struct field field,
                       struct http_fault *fault)
{
    if (message->field_count)
        return http_refuse(fault, 400, "a pseudo-header follows a header");
    if (block == HTTP2_RESPONSE && text_equal(field.name, TEXT(":status")) && !message->status)
        return syntax_status(field.value, &message->status) ||
               http_refuse(fault, 400, ":status is malformed");
    struct text *member = block == HTTP2_REQUEST ? request_member(message, field.name) : NULL;
    if (!member || member->length || field.value.length == 0)
        return http_refuse(fault, 400, "a pseudo-header is unknown, repeated or empty");
    if (!arena_keep(message, &field.value))
        return http_refuse_memory(fault);
    *member = field.value;
    return true;
}

static bool is_lower_token(struct text name)
{
    for (size_t i = 0; i < name.length; i++)
        if (name.data[i] >= 'A' && name.data[i] <= 'Z')
            return false;
    return syntax_is_token(name);
}

/* RFC 9113 section 8.2.2. */
static bool is_about_connection(struct field field)
{
    if (text_equal(field.name, TEXT("te")))
        return !text_equal_nocase(field.value, TEXT("trailers"));
    return text_equal(field.name, TEXT("connection")) || text_equal(field.name, TEXT("upgrade")) ||
           text_equal(field.name, TEXT("transfer-encoding")) ||
           text_equal(field.name, TEXT("keep-alive")) ||
           text_equal(field.name, TEXT("proxy-connection"));
}

bool http2_fields_add(struct message *message, enum http2_block block, struct text name,
                      struct text value, struct http_fault *fault)
{
    struct field field = {name, block == HTTP2_REQUEST ? value : syntax_trim(value)};
    if (!arena_charge(message, arena_field_size(field), fault))
        return false;
    if (!syntax_is_value(field.value))
        return http_refuse(fault, 400, "a header's value has a control byte, or a space at an end");
    if (text_starts(name, TEXT(":")))
        return add_pseudo(message, block, field, fault);
    if (!is_lower_token(name))
        return http_refuse(fault, 400, "a header's name is not a token in lower case");
    if (is_about_connection(field))
        return http_refuse(fault, 400, "HTTP/2 has no headers about the connection");
    if (block == HTTP2_TRAILERS && !normalize_allows_trailer(name))
        return true;
    if (!arena_keep(message, &field.name) || !arena_keep(message, &field.value))
        return http_refuse_memory(fault);
    return arena_append(message, field, fault);
}

static bool is_cookie(struct field field)
{
    return text_equal(field.name, TEXT("cookie"));
}

/* RFC 9113 section 8.2.3: HTTP/1 allows one Cookie line. It takes the place of the first. */
static bool join_cookies(struct message *request, struct http_fault *fault)
{
    size_t count = 0, room = 0;
    for (size_t i = 0; i < request->field_count; i++) {
        if (is_cookie(request->fields[i])) {
            count++;
            room += request->fields[i].value.length + TEXT("; ").length;
        }
    }
    if (count < 2)
        return true;
    char *joined = arena_reserve(request, room);
    if (!joined)
        return http_refuse_memory(fault);
    size_t kept = 0, length = 0, first = SIZE_MAX;
    for (size_t i = 0; i < request->field_count; i++) {
        struct field field = request->fields[i];
        if (is_cookie(field) && field.value.length) {
            char *end = length ? mempcpy(joined + length, "; ", 2) : joined;
            length = (size_t)((char *)mempcpy(end, field.value.data, field.value.length) - joined);
        }
        if (is_cookie(field) && first == SIZE_MAX)
            first = kept;
        if (!is_cookie(field) || first == kept)
            request->fields[kept++] = field;
    }
    request->field_count = kept;
    request->fields[first].value = (struct text){joined, length};
    return true;
}

/* `says_empty`: an HTTP/1 peer will need a Content-Length to know that nothing follows. */
static bool set_framing(struct message *message, bool ended, bool says_empty,
                        struct http_fault *fault)
{
    if (!ended) {
        message->framing = message->has_length ? FRAMING_LENGTH : FRAMING_STREAM;
        return true;
    }
    message->framing = FRAMING_NONE;
    message->has_length |= says_empty;
    return message->length == 0 || http_refuse(fault, 400, "the body is shorter than its length");
}

static bool finish_request(struct message *request, bool ended, struct http_fault *fault)
{
    if (target_is_tunnel(request))
        return http_refuse(fault, 501, "CONNECT is not offered over HTTP/2");
    bool web =
        text_equal(request->scheme, TEXT("https")) || text_equal(request->scheme, TEXT("http"));
    if (!web || request->method.length == 0)
        return http_refuse(fault, 400, "the pseudo-headers do not make a request");
    if (!normalize_request(request, fault))
        return false;
    if (request->authority.length == 0)
        return http_refuse(fault, 400, "there is neither :authority nor Host");
    bool uploads = text_equal(request->method, TEXT("POST")) ||
                   text_equal(request->method, TEXT("PUT")) ||
                   text_equal(request->method, TEXT("PATCH"));
    return join_cookies(request, fault) && set_framing(request, ended, uploads, fault);
}

static bool finish_response(struct message *response, bool ended, struct text method,
                            struct http_fault *fault)
{
    if (response->status == 0 || (response->status < 200 && ended))
        return http_refuse(fault, 400, "the response has no final status");
    if (!normalize_response(response, method, fault))
        return false;
    response->closes = false;
    return response->framing == FRAMING_NONE || set_framing(response, ended, true, fault);
}

bool http2_fields_finish(struct message *message, enum http2_block block, bool ended,
                         struct text method, struct http_fault *fault)
{
    message->version = 20;
    if (block == HTTP2_REQUEST)
        return finish_request(message, ended, fault);
    if (block == HTTP2_RESPONSE)
        return finish_response(message, ended, method, fault);
    return ended || http_refuse(fault, 400, "trailers do not end the stream");
}

static void render(struct http2_fields *fields, struct text name, struct text value, uint8_t flags)
{
    INVARIANT(fields->count < ARRAY_LENGTH(fields->pairs));
    fields->pairs[fields->count++] =
        (nghttp2_nv){(uint8_t *)name.data, (uint8_t *)value.data, name.length, value.length, flags};
}

static void render_request(struct http2_fields *fields, const struct message *request)
{
    render(fields, TEXT(":method"), request->method, 0);
    render(fields, TEXT(":authority"), request->authority, 0);
    render(fields, TEXT(":scheme"), request->scheme.length ? request->scheme : TEXT("https"), 0);
    render(fields, TEXT(":path"), request->target, 0);
    if (request->accepts_trailers)
        render(fields, TEXT("te"), TEXT("trailers"), 0);
}

void http2_fields_render(struct http2_fields *fields, const struct message *message,
                         enum http2_block block)
{
    fields->count = 0;
    if (block == HTTP2_REQUEST)
        render_request(fields, message);
    if (block == HTTP2_RESPONSE) {
        (void)snprintf(fields->status, sizeof fields->status, "%u", message->status);
        render(fields, TEXT(":status"), text_of(fields->status), 0);
    }
    for (size_t i = 0; i < message->field_count; i++) {
        struct field field = message->fields[i];
        bool secret = field_role_of(field.name) == FIELD_CREDENTIAL;
        render(fields, field.name, field.value, secret ? NGHTTP2_NV_FLAG_NO_INDEX : 0);
    }
    if (message->has_length || message->framing == FRAMING_LENGTH) {
        (void)snprintf(fields->length, sizeof fields->length, "%" PRIu64, message->length);
        render(fields, TEXT("content-length"), text_of(fields->length), 0);
    }
}
