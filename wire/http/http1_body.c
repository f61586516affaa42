/*
 * Takes the framing off a body (RFC 9112 sections 6 and 7). Chunks go round
 * SIZE -> CONTENT -> CHUNK_END until a size of 0 leads to TRAILERS; other bodies are all CONTENT.
 * A step that returns PARSE_DONE has consumed its part and chosen the next state.
 */
#include "wire/http/http1.h"

#include "wire/http/http1_lines.h"
#include "wire/http/normalize.h"
#include "wire/http/syntax.h"

#define SIZE_DIGITS_MAX 16

enum body_state {
    BODY_ENDED,
    BODY_SIZE,
    BODY_CONTENT,
    BODY_CHUNK_END,
    BODY_TRAILERS,
};

void http1_body_start(struct http1_body *body, const struct message *head)
{
    *body = (struct http1_body){.framing = head->framing, .tolerant = head->status != 0};
    if (head->framing == FRAMING_LENGTH)
        body->left = head->length;
    if (head->framing == FRAMING_STREAM)
        body->state = BODY_SIZE;
    else if (head->framing == FRAMING_TO_CLOSE || body->left)
        body->state = BODY_CONTENT;
}

static bool take_token(struct text *rest)
{
    size_t length = syntax_token_length(*rest);
    *rest = text_skip(*rest, length);
    return length > 0;
}

/* Takes `mark` with the blanks on either side, or nothing. */
static bool take_mark(struct text *rest, char mark)
{
    struct text ahead = syntax_skip_blanks(*rest);
    if (ahead.length == 0 || ahead.data[0] != mark)
        return false;
    *rest = syntax_skip_blanks(text_skip(ahead, 1));
    return true;
}

static bool take_quoted(struct text *rest)
{
    if (!text_starts(*rest, TEXT("\"")))
        return false;
    for (size_t i = 1; i < rest->length; i += rest->data[i] == '\\' ? 2 : 1) {
        if (rest->data[i] == '"') {
            *rest = text_skip(*rest, i + 1);
            return true;
        }
    }
    return false;
}

/* RFC 9112 section 7.1.1. They are checked and dropped. */
static bool extensions_are_legal(struct text rest)
{
    if (syntax_has_control(rest))
        return false;
    while (rest.length) {
        if (!take_mark(&rest, ';') || !take_token(&rest))
            return false;
        if (take_mark(&rest, '=') && !take_token(&rest) && !take_quoted(&rest))
            return false;
    }
    return true;
}

static enum parse_result read_size_line(struct http1_body *body, struct text line,
                                        struct http_fault *fault)
{
    uint64_t size = 0;
    size_t digits = 0;
    for (; digits < line.length && ascii_hex_value(line.data[digits]) >= 0; digits++)
        size = size << 4 | (uint64_t)ascii_hex_value(line.data[digits]);
    if (digits == 0 || digits > SIZE_DIGITS_MAX || size > INT64_MAX)
        return http1_refuse(fault, 400, "a chunk's size is malformed");
    struct text extensions = text_skip(line, digits);
    /* Some servers pad the size with spaces. */
    if (!extensions_are_legal(body->tolerant ? syntax_trim(extensions) : extensions))
        return http1_refuse(fault, 400, "a chunk's extension is malformed");
    /* Extensions are never forwarded or counted, so content has to pay for them. */
    body->overhead += extensions.length;
    body->overhead -= size < body->overhead ? (size_t)size : body->overhead;
    if (body->overhead > HTTP1_CHUNK_OVERHEAD_MAX)
        return http1_refuse(fault, 400, "chunk extensions far outweigh the content");
    body->left = size;
    body->state = size ? BODY_CONTENT : BODY_TRAILERS;
    return PARSE_DONE;
}

static enum parse_result read_size(struct http1_body *body, struct text *input,
                                   struct http_fault *fault)
{
    struct text window = text_head(*input, HTTP1_CHUNK_LINE_MAX);
    size_t feed = body->scan.searched + text_find(text_skip(window, body->scan.searched), '\n');
    if (feed >= window.length) {
        body->scan.searched = window.length;
        if (window.length < HTTP1_CHUNK_LINE_MAX)
            return PARSE_MORE;
        return http1_refuse(fault, 400, "a chunk's size line is longer than 4 KiB");
    }
    if (feed == 0 || window.data[feed - 1] != '\r')
        return http1_refuse(fault, 400, "a line ends in LF without CR");
    body->scan.searched = 0;
    *input = text_skip(*input, feed + 1);
    return read_size_line(body, text_head(window, feed - 1), fault);
}

static enum parse_result read_content(struct http1_body *body, struct text *input, size_t most,
                                      struct text *content)
{
    if (content->length)
        return PARSE_MORE;
    bool endless = body->framing == FRAMING_TO_CLOSE;
    *content = text_head(*input, endless || most < body->left ? most : (size_t)body->left);
    *input = text_skip(*input, content->length);
    if (endless)
        return PARSE_MORE;
    body->left -= content->length;
    if (body->left)
        return PARSE_MORE;
    body->state = body->framing == FRAMING_STREAM ? BODY_CHUNK_END : BODY_ENDED;
    return PARSE_DONE;
}

static enum parse_result read_chunk_end(struct http1_body *body, struct text *input,
                                        struct http_fault *fault)
{
    if (!text_starts(TEXT("\r\n"), text_head(*input, 2)))
        return http1_refuse(fault, 400, "a chunk is longer than its size says");
    if (input->length < 2)
        return PARSE_MORE;
    *input = text_skip(*input, 2);
    body->state = BODY_SIZE;
    return PARSE_DONE;
}

static bool keep_trailers(struct http1_body *body, struct text lines, struct http_fault *fault)
{
    struct message *trailers = &body->trailers;
    if (!http1_lines_keep(trailers, &lines, body->tolerant, fault) ||
        !http1_lines_add_fields(trailers, lines, body->tolerant, fault))
        return false;
    for (size_t i = trailers->field_count; i-- > 0;)
        if (!normalize_allows_trailer(trailers->fields[i].name))
            message_remove(trailers, i);
    return true;
}

static enum parse_result read_trailers(struct http1_body *body, struct text *input,
                                       struct http_fault *fault)
{
    size_t length;
    enum parse_result result =
        http1_lines_find_end(&body->scan, *input, body->tolerant, &length, fault);
    if (result != PARSE_DONE)
        return result;
    if (length > 2 && !keep_trailers(body, text_head(*input, length), fault))
        return PARSE_BAD;
    *input = text_skip(*input, length);
    body->state = BODY_ENDED;
    return PARSE_DONE;
}

enum parse_result http1_body_read(struct http1_body *body, struct text *input, size_t most,
                                  struct text *content, struct http_fault *fault)
{
    *content = text_head(*input, 0);
    enum parse_result result = PARSE_DONE;
    while (result == PARSE_DONE && body->state != BODY_ENDED) {
        if (body->state == BODY_SIZE)
            result = read_size(body, input, fault);
        else if (body->state == BODY_CONTENT)
            result = read_content(body, input, most, content);
        else if (body->state == BODY_CHUNK_END)
            result = read_chunk_end(body, input, fault);
        else
            result = read_trailers(body, input, fault);
    }
    return result;
}
