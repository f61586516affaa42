#include "wire/http/normalize.h"

#include "rules/host.h"
#include "wire/http/syntax.h"

#include <string.h>

bool target_is_tunnel(const struct message *request)
{
    return text_equal(request->method, TEXT("CONNECT"));
}

static bool is_options(const struct message *request)
{
    return text_equal(request->method, TEXT("OPTIONS"));
}

/* RFC 9112 sections 3.2.1 and 3.2.4: what an absolute target with an empty path stands for. */
static bool supply_path(struct message *request, struct text query, struct http_fault *fault)
{
    if (query.length == 0) {
        request->target = is_options(request) ? TEXT("*") : TEXT("/");
        return true;
    }
    char *target = arena_reserve(request, query.length + 1);
    if (!target)
        return http_refuse_memory(fault);
    target[0] = '/';
    memcpy(target + 1, query.data, query.length);
    request->target = (struct text){target, query.length + 1};
    return true;
}

static bool split_absolute(struct message *request, struct text target, struct http_fault *fault)
{
    if (text_starts_nocase(target, TEXT("http://")))
        request->scheme = TEXT("http");
    else if (text_starts_nocase(target, TEXT("https://")))
        request->scheme = TEXT("https");
    else
        return http_refuse(fault, 400, "the target is neither a path nor an http or https URL");
    struct text rest = text_skip(target, request->scheme.length + TEXT("://").length);
    request->authority = text_head(rest, size_min(text_find(rest, '/'), text_find(rest, '?')));
    if (request->authority.length == 0)
        return http_refuse(fault, 400, "the URL has no host");
    request->target = text_skip(rest, request->authority.length);
    return text_starts(request->target, TEXT("/")) || supply_path(request, request->target, fault);
}

bool target_split(struct message *request, struct text target, struct http_fault *fault)
{
    if (target_is_tunnel(request))
        request->authority = target;
    else if (text_starts(target, TEXT("/")) || text_equal(target, TEXT("*")))
        request->target = target;
    else
        return split_absolute(request, target, fault);
    return true;
}

static bool host_agrees(const struct message *request, struct text field)
{
    if (text_equal_nocase(request->authority, field))
        return true;
    uint16_t default_port = text_equal(request->scheme, TEXT("https")) ? 443 : 80;
    struct host asked, named;
    uint16_t asked_port, named_port;
    if (!host_parse_authority(request->authority, default_port, &asked, &asked_port))
        return false;
    /* Many clients leave the port out of the Host of a CONNECT. */
    if (target_is_tunnel(request))
        default_port = asked_port;
    return host_parse_authority(field, default_port, &named, &named_port) &&
           host_equal(&asked, &named) && asked_port == named_port;
}

/* Takes a Host field's value as the authority, or checks it against the one there is. */
static bool target_add_host(struct message *request, struct text host, struct http_fault *fault)
{
    if (host.length == 0)
        return http_refuse(fault, 400, "Host is empty");
    if (request->authority.length == 0)
        request->authority = host;
    return host_agrees(request, host) || http_refuse(fault, 400, "Host differs from the target");
}

/* Some servers ignore a method's case, so "post" must not pass for something other than POST. */
static bool method_is_plain(struct text method)
{
    for (size_t i = 0; i < method.length; i++) {
        char byte = method.data[i];
        if ((byte < 'A' || byte > 'Z') && byte != '-' && byte != '_')
            return false;
    }
    return method.length && method.length <= HTTP_METHOD_MAX;
}

static bool authority_is_plain(struct text authority)
{
    for (size_t i = 0; i < authority.length; i++) {
        char byte = authority.data[i];
        if (!ascii_is_letter(byte) && !ascii_is_digit(byte) && !text_has(TEXT(".-_:[]"), byte))
            return false;
    }
    return true;
}

/*
 * curl sends a query's UTF-8 as it is. A path must be ASCII, because servers that read it as
 * Latin-1 take 0x85 and 0xA0 for spaces.
 */
static bool check_bytes(struct text target, struct http_fault *fault)
{
    bool in_query = false;
    for (size_t i = 0; i < target.length; i++) {
        uint8_t byte = (uint8_t)target.data[i];
        in_query |= byte == '?';
        if (byte == '#')
            return http_refuse(fault, 400, "the target has a fragment");
        if (byte <= ' ' || byte == 0x7f || (byte > 0x7f && !in_query))
            return http_refuse(fault, 400, "the target has a byte that must be percent-encoded");
    }
    return true;
}

static bool target_check(const struct message *request, struct http_fault *fault)
{
    if (!method_is_plain(request->method))
        return http_refuse(fault, 501, "the method is not a short word in capitals");
    if (!authority_is_plain(request->authority))
        return http_refuse(fault, 400, "the host has a user name, or a byte that no host has");
    if (target_is_tunnel(request))
        return true;
    if (text_equal(request->target, TEXT("*")))
        return is_options(request) || http_refuse(fault, 400, "only OPTIONS may ask for *");
    if (!text_starts(request->target, TEXT("/")))
        return http_refuse(fault, 400, "the path does not start with a slash");
    return check_bytes(request->target, fault);
}

/* What the headers of one message have said so far. */
struct normalizer {
    struct message *message;
    struct http_fault *fault;
    bool is_request;
    bool has_host, chunked, upgrade_is_websocket;
    bool says_close, says_keep_alive, says_upgrade;
    struct text upgrade;  /* the last Upgrade header */
    struct text *options; /* the other names in Connection */
    size_t option_count;
};

static bool refuse(struct normalizer *state, const char *detail)
{
    return http_refuse(state->fault, 400, detail);
}

static bool list_has(struct text list, struct text word)
{
    while (list.length)
        if (text_equal_nocase(syntax_list_next(&list), word))
            return true;
    return false;
}

static bool normalize_host(struct normalizer *state, struct text value)
{
    if (state->has_host)
        return refuse(state, "Host is repeated");
    state->has_host = true;
    return !state->is_request || target_add_host(state->message, value, state->fault);
}

/* RFC 9110 section 8.6 lets a recipient accept "5, 5". Postern accepts it only in a response. */
static bool normalize_length(struct normalizer *state, struct text value)
{
    struct message *message = state->message;
    if (state->is_request && (message->has_length || text_has(value, ',')))
        return refuse(state, "Content-Length is repeated");
    do {
        uint64_t length;
        if (!text_to_number(syntax_list_next(&value), INT64_MAX, &length))
            return refuse(state, "Content-Length is not a plain number");
        if (message->has_length && length != message->length)
            return refuse(state, "there are two different lengths");
        message->has_length = true;
        message->length = length;
    } while (value.length);
    return true;
}

static bool normalize_transfer_encoding(struct normalizer *state, struct text value)
{
    if (state->message->version != 11)
        return refuse(state, "only HTTP/1.1 has Transfer-Encoding");
    if (state->chunked || !text_equal_nocase(value, TEXT("chunked")))
        return refuse(state, "Transfer-Encoding is not a lone \"chunked\"");
    state->chunked = true;
    return true;
}

static bool normalize_connection(struct normalizer *state, struct text value)
{
    while (value.length) {
        struct text option = syntax_list_next(&value);
        if (text_equal_nocase(option, TEXT("close")))
            state->says_close = true;
        else if (text_equal_nocase(option, TEXT("keep-alive")))
            state->says_keep_alive = true;
        else if (text_equal_nocase(option, TEXT("upgrade")))
            state->says_upgrade = true;
        else if (state->option_count < HTTP_CONNECTION_OPTIONS_MAX)
            state->options[state->option_count++] = option;
        else
            return http_refuse(state->fault, 431, "Connection names more than 32 headers");
    }
    return true;
}

/* RFC 9110 section 10.1.1. Servers disagree on whether a body follows any other expectation. */
static bool normalize_expect(struct normalizer *state, struct text value, bool *keep)
{
    *keep = state->message->version != 10;
    return !state->is_request || text_equal_nocase(value, TEXT("100-continue")) ||
           refuse(state, "Expect is not \"100-continue\"");
}

static bool normalize_field(struct normalizer *state, struct field field, bool *keep)
{
    *keep = false;
    switch (field_role_of(field.name)) {
    case FIELD_HOST:
        return normalize_host(state, field.value);
    case FIELD_CONTENT_LENGTH:
        return normalize_length(state, field.value);
    case FIELD_TRANSFER_ENCODING:
        return normalize_transfer_encoding(state, field.value);
    case FIELD_CONNECTION:
        return normalize_connection(state, field.value);
    case FIELD_EXPECT:
        return normalize_expect(state, field.value, keep);
    case FIELD_UPGRADE:
        state->upgrade_is_websocket |= list_has(field.value, TEXT("websocket"));
        state->upgrade = field.value;
        return true;
    case FIELD_KEEP_ALIVE:
        if (!state->is_request)
            state->message->keep_alive = field.value;
        return true;
    case FIELD_TE:
        state->message->accepts_trailers |= list_has(field.value, TEXT("trailers"));
        return true;
    case FIELD_FALSE_FRAMING:
        return !state->is_request ||
               refuse(state, "a header could be read as Content-Length or Transfer-Encoding");
    case FIELD_HOP:
        return true;
    case FIELD_REROUTES:
        *keep = !state->is_request;
        if (state->is_request)
            state->message->removed = field.name;
        return true;
    default:
        *keep = true;
        return true;
    }
}

static bool normalize_fields(struct normalizer *state)
{
    struct message *message = state->message;
    size_t kept = 0;
    for (size_t i = 0; i < message->field_count; i++) {
        bool keep;
        if (!normalize_field(state, message->fields[i], &keep))
            return false;
        if (keep)
            message->fields[kept++] = message->fields[i];
    }
    message->field_count = kept;
    /* RFC 9110 section 7.6.1. The host and the framing are members by now, so they stay. */
    for (size_t i = 0; i < state->option_count; i++)
        message_remove_named(message, state->options[i]);
    message->closes = state->says_close || (message->version == 10 && !state->says_keep_alive);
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

static void normalize_upgrade(const struct normalizer *state, struct message *request)
{
    bool is_asked = state->says_upgrade && request->version == 11;
    request->websocket =
        is_asked && state->upgrade_is_websocket && text_equal(request->method, TEXT("GET"));
    if (request->websocket)
        request->upgrade = TEXT("websocket");
    else if (is_asked && !state->upgrade_is_websocket && !state->chunked && !request->length &&
             is_other_protocol(state->upgrade))
        request->upgrade = state->upgrade;
    else if (state->upgrade.length)
        request->removed = TEXT("Upgrade");
}

bool normalize_request(struct message *request, struct http_fault *fault)
{
    struct text options[HTTP_CONNECTION_OPTIONS_MAX];
    struct normalizer state = {
        .message = request, .fault = fault, .is_request = true, .options = options};
    if (!normalize_fields(&state) || !target_check(request, fault))
        return false;
    bool tunnel = target_is_tunnel(request);
    if (!state.has_host && request->version == 11 && !tunnel)
        return refuse(&state, "Host is missing");
    if (state.chunked && request->has_length)
        return refuse(&state, "there are both Content-Length and Transfer-Encoding");
    normalize_upgrade(&state, request);
    if ((tunnel || request->websocket) && (state.chunked || request->length))
        return refuse(&state, "a request to change protocols has a body");
    if (state.chunked)
        request->framing = FRAMING_STREAM;
    else if (request->has_length && !tunnel && !request->websocket)
        request->framing = FRAMING_LENGTH;
    return true;
}

bool normalize_response(struct message *response, struct text method, struct http_fault *fault)
{
    struct text options[HTTP_CONNECTION_OPTIONS_MAX];
    struct normalizer state = {.message = response, .fault = fault, .options = options};
    if (!normalize_fields(&state))
        return false;
    unsigned status = response->status;
    if (status == 101) {
        response->websocket = state.upgrade_is_websocket;
        response->upgrade = response->websocket ? TEXT("websocket") : state.upgrade;
        if (!is_other_protocol(response->upgrade))
            return refuse(&state, "the server switched to no protocol, or to another kind of HTTP");
    }
    bool never_has_body =
        status < 200 || status == 204 || (status < 300 && text_equal(method, TEXT("CONNECT")));
    /* RFC 9112 section 6.1: chunks win over a length, and the connection is not used again. */
    response->closes |= state.chunked && response->has_length;
    if (never_has_body || state.chunked) {
        response->has_length = false;
        response->length = 0;
    }
    if (never_has_body || status == 304 || text_equal(method, TEXT("HEAD")))
        return true;
    if (state.chunked)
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
