#include "wire/http/normalize.h"

#include "wire/http/arena.h"
#include "wire/http/header_table.h"
#include "wire/http/syntax.h"
#include "wire/http/target.h"

struct lift {
    struct message *message;
    struct http_fault *fault;
    bool is_request;
    bool has_host, chunked, upgrade_is_websocket;
    bool says_close, says_keep_alive, says_upgrade;
    struct text upgrade;  /* the last Upgrade header */
    struct text *options; /* the other names in Connection */
    size_t option_count;
};

static bool refuse(struct lift *lift, const char *detail)
{
    return http_refuse(lift->fault, 400, detail);
}

static bool list_has(struct text list, struct text word)
{
    while (list.length)
        if (text_equal_nocase(syntax_list_next(&list), word))
            return true;
    return false;
}

static bool normalize_host(struct lift *lift, struct text value)
{
    if (lift->has_host)
        return refuse(lift, "Host is repeated");
    lift->has_host = true;
    return !lift->is_request || target_add_host(lift->message, value, lift->fault);
}

/* RFC 9110 section 8.6 lets a recipient accept "5, 5". Only a server gets that kindness. */
static bool normalize_length(struct lift *lift, struct text value)
{
    struct message *message = lift->message;
    if (lift->is_request && (message->has_length || text_has(value, ',')))
        return refuse(lift, "Content-Length is repeated");
    do {
        uint64_t length;
        if (!text_to_number(syntax_list_next(&value), INT64_MAX, &length))
            return refuse(lift, "Content-Length is not a plain number");
        if (message->has_length && length != message->length)
            return refuse(lift, "there are two different lengths");
        message->has_length = true;
        message->length = length;
    } while (value.length);
    return true;
}

static bool normalize_transfer_encoding(struct lift *lift, struct text value)
{
    if (lift->message->version != 11)
        return refuse(lift, "only HTTP/1.1 has Transfer-Encoding");
    if (lift->chunked || !text_equal_nocase(value, TEXT("chunked")))
        return refuse(lift, "Transfer-Encoding is not a lone \"chunked\"");
    lift->chunked = true;
    return true;
}

static bool normalize_connection(struct lift *lift, struct text value)
{
    while (value.length) {
        struct text option = syntax_list_next(&value);
        if (text_equal_nocase(option, TEXT("close")))
            lift->says_close = true;
        else if (text_equal_nocase(option, TEXT("keep-alive")))
            lift->says_keep_alive = true;
        else if (text_equal_nocase(option, TEXT("upgrade")))
            lift->says_upgrade = true;
        else if (lift->option_count < HTTP_CONNECTION_OPTIONS_MAX)
            lift->options[lift->option_count++] = option;
        else
            return http_refuse(lift->fault, 431, "Connection names more than 32 headers");
    }
    return true;
}

/* RFC 9110 section 10.1.1. Servers disagree on whether a body follows any other expectation. */
static bool normalize_expect(struct lift *lift, struct text value, bool *keep)
{
    *keep = lift->message->version != 10;
    return !lift->is_request || text_equal_nocase(value, TEXT("100-continue")) ||
           refuse(lift, "Expect is not \"100-continue\"");
}

static bool normalize_field(struct lift *lift, struct field field, bool *keep)
{
    *keep = false;
    switch (field_role_of(field.name)) {
    case FIELD_HOST:
        return normalize_host(lift, field.value);
    case FIELD_CONTENT_LENGTH:
        return normalize_length(lift, field.value);
    case FIELD_TRANSFER_ENCODING:
        return normalize_transfer_encoding(lift, field.value);
    case FIELD_CONNECTION:
        return normalize_connection(lift, field.value);
    case FIELD_EXPECT:
        return normalize_expect(lift, field.value, keep);
    case FIELD_UPGRADE:
        lift->upgrade_is_websocket |= list_has(field.value, TEXT("websocket"));
        lift->upgrade = field.value;
        return true;
    case FIELD_KEEP_ALIVE:
        if (!lift->is_request)
            lift->message->keep_alive = field.value;
        return true;
    case FIELD_TE:
        lift->message->accepts_trailers |= list_has(field.value, TEXT("trailers"));
        return true;
    case FIELD_FALSE_FRAMING:
        return !lift->is_request ||
               refuse(lift, "a header could be read as Content-Length or Transfer-Encoding");
    case FIELD_HOP:
        return true;
    case FIELD_REROUTES:
        *keep = !lift->is_request;
        if (lift->is_request)
            lift->message->removed = field.name;
        return true;
    default:
        *keep = true;
        return true;
    }
}

static bool normalize_fields(struct lift *lift)
{
    struct message *message = lift->message;
    size_t kept = 0;
    for (size_t i = 0; i < message->field_count; i++) {
        bool keep;
        if (!normalize_field(lift, message->fields[i], &keep))
            return false;
        if (keep)
            message->fields[kept++] = message->fields[i];
    }
    message->field_count = kept;
    /* RFC 9110 section 7.6.1. The host and the framing are members by now, so they stay. */
    for (size_t i = 0; i < lift->option_count; i++)
        message_remove_named(message, lift->options[i]);
    message->closes = lift->says_close || (message->version == 10 && !lift->says_keep_alive);
    return true;
}

/*
 * One protocol, such as SPDY/3.1 or tcp. After h2c or TLS (RFC 2817) the connection would carry
 * more HTTP requests, which nobody would judge.
 */
static bool is_other_protocol(struct text upgrade)
{
    struct text name = text_split(&upgrade, '/');
    return syntax_is_token(name) && syntax_token_length(upgrade) == upgrade.length &&
           !text_starts_nocase(name, TEXT("h2")) && !text_starts_nocase(name, TEXT("http")) &&
           !text_starts_nocase(name, TEXT("tls"));
}

static void normalize_upgrade(const struct lift *lift, struct message *request)
{
    bool is_asked = lift->says_upgrade && request->version == 11;
    request->websocket =
        is_asked && lift->upgrade_is_websocket && text_equal(request->method, TEXT("GET"));
    if (request->websocket)
        request->upgrade = TEXT("websocket");
    else if (is_asked && !lift->upgrade_is_websocket && !lift->chunked && !request->length &&
             is_other_protocol(lift->upgrade))
        request->upgrade = lift->upgrade;
    else if (lift->upgrade.length)
        request->removed = TEXT("Upgrade");
}

bool normalize_request(struct message *request, struct http_fault *fault)
{
    struct text options[HTTP_CONNECTION_OPTIONS_MAX];
    struct lift lift = {.message = request, .fault = fault, .is_request = true, .options = options};
    if (!normalize_fields(&lift) || !target_check(request, fault))
        return false;
    bool tunnel = target_is_tunnel(request);
    if (!lift.has_host && request->version == 11 && !tunnel)
        return refuse(&lift, "Host is missing");
    if (lift.chunked && request->has_length)
        return refuse(&lift, "there are both Content-Length and Transfer-Encoding");
    normalize_upgrade(&lift, request);
    if ((tunnel || request->websocket) && (lift.chunked || request->length))
        return refuse(&lift, "a request to change protocols has a body");
    if (lift.chunked)
        request->framing = FRAMING_STREAM;
    else if (request->has_length && !tunnel && !request->websocket)
        request->framing = FRAMING_LENGTH;
    return true;
}

bool normalize_response(struct message *response, struct text method, struct http_fault *fault)
{
    struct text options[HTTP_CONNECTION_OPTIONS_MAX];
    struct lift lift = {.message = response, .fault = fault, .options = options};
    if (!normalize_fields(&lift))
        return false;
    unsigned status = response->status;
    if (status == 101) {
        response->websocket = lift.upgrade_is_websocket;
        response->upgrade = response->websocket ? TEXT("websocket") : lift.upgrade;
        if (!is_other_protocol(response->upgrade))
            return refuse(&lift, "the server switched to no protocol, or to another kind of HTTP");
    }
    bool never_has_body =
        status < 200 || status == 204 || (status < 300 && text_equal(method, TEXT("CONNECT")));
    /* RFC 9112 section 6.1: chunks win over a length, and the connection is not used again. */
    response->closes |= lift.chunked && response->has_length;
    if (never_has_body || lift.chunked) {
        response->has_length = false;
        response->length = 0;
    }
    if (never_has_body || status == 304 || text_equal(method, TEXT("HEAD")))
        return true;
    if (lift.chunked)
        response->framing = FRAMING_STREAM;
    else
        response->framing = response->has_length ? FRAMING_LENGTH : FRAMING_TO_CLOSE;
    response->closes |= response->framing == FRAMING_TO_CLOSE;
    return true;
}

bool normalize_allows_trailer(struct text name)
{
    return field_role_of(name) == FIELD_ORDINARY;
}
