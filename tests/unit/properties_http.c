#include "tests/unit/properties.h"

#include "wire/http/http1.h"
#include "wire/http/http2_fields.h"
#include "wire/http/method_override.h"

#include <string.h>

#define OUTPUT_MAX (8 * 1024 * 1024)

struct parsed {
    enum parse_result result;
    struct message message;
    size_t used;
    struct http_fault fault;
};

static void parsed_free(struct parsed *parsed)
{
    message_free(&parsed->message);
}

/* A request if `method` is empty. */
static struct parsed parse_head(struct text input, struct text method, bool dribbled)
{
    struct parsed parsed = {0};
    struct http1_scan scan = {0};
    for (size_t cut = dribbled ? 0 : input.length;; cut = property_next_cut(cut, input.length)) {
        struct text part = text_head(input, cut);
        parsed.result = method.length ? http1_parse_response(&scan, part, method, &parsed.message,
                                                             &parsed.used, &parsed.fault)
                                      : http1_parse_request(&scan, part, &parsed.message,
                                                            &parsed.used, &parsed.fault);
        if (parsed.result != PARSE_MORE || cut == input.length)
            return parsed;
    }
}

static void check_same_fields(const struct message *a, const struct message *b)
{
    INVARIANT(a->field_count == b->field_count);
    for (size_t i = 0; i < a->field_count; i++) {
        INVARIANT(text_equal_nocase(a->fields[i].name, b->fields[i].name));
        INVARIANT(text_equal(a->fields[i].value, b->fields[i].value));
    }
}

static void check_same_meaning(const struct message *a, const struct message *b)
{
    INVARIANT(text_equal(a->method, b->method) && text_equal(a->target, b->target));
    INVARIANT(text_equal(a->authority, b->authority));
    INVARIANT(a->status == b->status && a->length == b->length);
    INVARIANT(message_overrides_method(a) == message_overrides_method(b));
    check_same_fields(a, b);
}

/* The writers add a few lines, which can take a head that was just within a limit past it. */
static bool is_near_limits(const struct message *message, size_t size)
{
    return message->field_count > MESSAGE_FIELDS_MAX - 8 || size > MESSAGE_HEAD_MAX / 2;
}

/* Whatever an origin takes for the end of a line, it finds the same lines. */
static void check_plain_lines(struct text head)
{
    for (size_t i = 0; i < head.length; i++) {
        INVARIANT(head.data[i] != '\0');
        INVARIANT((head.data[i] == '\n') == (i > 0 && head.data[i - 1] == '\r'));
    }
    INVARIANT(text_find_text(head, TEXT("\r\n\r\n")) == head.length - 4);
}

static void check_forwarded_as_http1(const struct message *message, struct text method)
{
    CLEANUP(buffer_free) struct buffer out = BUFFER(OUTPUT_MAX);
    if (method.length)
        http1_write_response(&out, message, message->framing, message->closes, 11);
    else
        http1_write_request(&out, message, false);
    INVARIANT(!out.failed);
    check_plain_lines(buffer_text(&out));
    if (is_near_limits(message, buffer_length(&out)))
        return;
    CLEANUP(parsed_free) struct parsed again = parse_head(buffer_text(&out), method, false);
    INVARIANT(again.result == PARSE_DONE && again.used == buffer_length(&out));
    check_same_meaning(message, &again.message);
    INVARIANT(message->websocket == again.message.websocket);
    INVARIANT(text_equal(message->upgrade, again.message.upgrade));
    INVARIANT(message_has_body(message) == message_has_body(&again.message));
    INVARIANT(!message_has_body(message) || message->framing == again.message.framing);
}

/* As nghttp2 would send it. */
static void add_lowered(struct message *message, enum http2_block block, const nghttp2_nv *pair)
{
    CLEANUP(buffer_free) struct buffer name = BUFFER(OUTPUT_MAX);
    struct http_fault fault;
    for (size_t i = 0; i < pair->namelen; i++)
        buffer_add_byte(&name, (uint8_t)ascii_lower((char)pair->name[i]));
    INVARIANT(http2_fields_add(message, block, buffer_text(&name),
                               (struct text){(const char *)pair->value, pair->valuelen}, &fault));
}

static void check_forwarded_as_http2(const struct message *message, struct text method, size_t size)
{
    if (message->upgrade.length || is_near_limits(message, size))
        return;
    enum http2_block block = method.length ? HTTP2_RESPONSE : HTTP2_REQUEST;
    static struct http2_fields fields;
    CLEANUP(message_free) struct message again = {0};
    struct http_fault fault;
    http2_fields_render(&fields, message, block);
    for (size_t i = 0; i < fields.count; i++)
        add_lowered(&again, block, &fields.pairs[i]);
    bool ended = !message_has_body(message) && (block == HTTP2_REQUEST || message->status >= 200);
    INVARIANT(http2_fields_finish(&again, block, ended, method, &fault));
    INVARIANT(message_has_body(message) == message_has_body(&again));
    /* Cookies are joined on the way in. */
    if (!message_find(message, TEXT("cookie")))
        check_same_meaning(message, &again);
}

static void check_forwarded(const struct message *message, struct text method, size_t size)
{
    /* HTTP/1.0 may leave the host out, and the proxy then supplies it. */
    if (!method.length && !message->authority.length)
        return;
    if (text_equal(message->method, TEXT("CONNECT"))) /* is never forwarded */
        return;
    check_forwarded_as_http1(message, method);
    check_forwarded_as_http2(message, method, size);
}

static bool check_head(struct text input, struct text method)
{
    CLEANUP(parsed_free) struct parsed whole = parse_head(input, method, false);
    CLEANUP(parsed_free) struct parsed dribbled = parse_head(input, method, true);
    INVARIANT(whole.result == dribbled.result);
    if (whole.result == PARSE_BAD)
        INVARIANT(whole.fault.status >= 400 &&
                  strcmp(whole.fault.detail, dribbled.fault.detail) == 0);
    if (whole.result != PARSE_DONE)
        return false;
    INVARIANT(whole.used == dribbled.used && whole.used <= input.length);
    check_same_meaning(&whole.message, &dribbled.message);
    check_forwarded(&whole.message, method, whole.used);
    return true;
}

bool property_http1_request(struct text input)
{
    enum parse_result sniffed = http1_sniff(input);
    enum parse_result early = http1_sniff(text_head(input, input.length / 2));
    INVARIANT(early == PARSE_MORE || early == sniffed);
    bool accepted = check_head(input, TEXT(""));
    INVARIANT(!accepted || sniffed == PARSE_DONE || text_starts(input, TEXT("\r\n")));
    return accepted;
}

bool property_http1_response(struct text input)
{
    check_head(input, TEXT("HEAD"));
    check_head(input, TEXT("CONNECT"));
    return check_head(input, TEXT("GET"));
}

struct unchunked {
    enum parse_result result;
    size_t used;
    struct http1_body body;
    struct buffer content, rechunked;
};

static void unchunked_free(struct unchunked *unchunked)
{
    message_free(&unchunked->body.trailers);
    buffer_free(&unchunked->content);
    buffer_free(&unchunked->rechunked);
}

/* Reads until the parser ends or stops consuming. */
static void unchunk_more(struct unchunked *state, struct text arrived, size_t most)
{
    struct text rest = text_skip(arrived, state->used), content;
    struct http_fault fault;
    size_t before;
    do {
        before = rest.length;
        state->result = http1_body_read(&state->body, &rest, most, &content, &fault);
        INVARIANT(content.length <= most);
        buffer_add(&state->content, content);
        if (content.length)
            http1_write_chunk(&state->rechunked, content);
    } while (state->result == PARSE_MORE && rest.length < before);
    state->used = arrived.length - rest.length;
}

static struct unchunked unchunk(struct text input, unsigned status, bool dribbled)
{
    struct unchunked state = {.content = BUFFER(OUTPUT_MAX), .rechunked = BUFFER(OUTPUT_MAX)};
    http1_body_start(&state.body, &(struct message){.framing = FRAMING_STREAM, .status = status});
    for (size_t cut = dribbled ? 0 : input.length;; cut = property_next_cut(cut, input.length)) {
        unchunk_more(&state, text_head(input, cut), dribbled ? 97 : SIZE_MAX);
        if (state.result != PARSE_MORE || cut == input.length)
            return state;
    }
}

static void check_same_body(const struct unchunked *a, const struct unchunked *b)
{
    INVARIANT(a->result == b->result);
    INVARIANT(text_equal(buffer_text(&a->content), buffer_text(&b->content)));
    check_same_fields(&a->body.trailers, &b->body.trailers);
}

static bool check_chunks(struct text input, unsigned status)
{
    CLEANUP(unchunked_free) struct unchunked whole = unchunk(input, status, false);
    CLEANUP(unchunked_free) struct unchunked dribbled = unchunk(input, status, true);
    check_same_body(&whole, &dribbled);
    if (whole.result != PARSE_DONE)
        return false;
    INVARIANT(whole.used == dribbled.used);
    if (input.length > MESSAGE_HEAD_MAX / 2)
        return true;
    http1_write_last_chunk(&dribbled.rechunked, &dribbled.body.trailers);
    struct text forwarded = buffer_text(&dribbled.rechunked);
    CLEANUP(unchunked_free) struct unchunked again = unchunk(forwarded, 0, false);
    check_same_body(&whole, &again);
    INVARIANT(again.used == forwarded.length);
    return true;
}

bool property_http1_chunks(struct text input)
{
    bool strictly = check_chunks(input, 0), tolerantly = check_chunks(input, 200);
    INVARIANT(tolerantly || !strictly);
    return strictly;
}

static struct text unescape(struct text text, struct buffer *out)
{
    while (text.length) {
        bool escaped = text.length > 2 && text.data[0] == '%' &&
                       ascii_hex_value(text.data[1]) >= 0 && ascii_hex_value(text.data[2]) >= 0;
        int byte = escaped ? ascii_hex_value(text.data[1]) << 4 | ascii_hex_value(text.data[2])
                           : (uint8_t)text.data[0];
        buffer_add_byte(out, (uint8_t)byte);
        text = text_skip(text, escaped ? 3 : 1);
    }
    return buffer_text(out);
}

bool property_http2_to_http1(struct text input)
{
    if (input.length == 0)
        return false;
    bool ended = input.data[0] & 1, is_response = input.data[0] & 2;
    enum http2_block block = is_response ? HTTP2_RESPONSE : HTTP2_REQUEST;
    struct text method = !is_response ? TEXT("") : input.data[0] & 4 ? TEXT("HEAD") : TEXT("GET");
    CLEANUP(message_free) struct message message = {0};
    struct http_fault fault;
    for (struct text lines = text_skip(input, 1); lines.length;) {
        CLEANUP(buffer_free) struct buffer name = BUFFER(OUTPUT_MAX), value = BUFFER(OUTPUT_MAX);
        struct text line = text_split(&lines, '\n');
        unescape(text_split(&line, '='), &name);
        if (!http2_fields_add(&message, block, buffer_text(&name), unescape(line, &value), &fault))
            return false;
    }
    if (!http2_fields_finish(&message, block, ended, method, &fault))
        return false;
    INVARIANT(is_response || message.authority.length);
    INVARIANT(!ended || message.framing == FRAMING_NONE);
    check_forwarded(&message, method, input.length);
    return true;
}
