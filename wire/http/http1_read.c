/*
 * Reads HTTP/1 (RFC 9112): lines, then heads, then bodies. Requests are read strictly. Responses
 * are read `tolerant`ly, as far as the RFC allows; they are written anew, so no client sees the
 * fault.
 */
#include "wire/http/http1.h"

#include "wire/http/normalize.h"
#include "wire/http/syntax.h"

#include <string.h>

/* A first line that still looks like HTTP after this many bytes is taken for HTTP. */
#define SNIFF_LENGTH_MAX 1024
#define SIZE_DIGITS_MAX 16

static enum parse_result refuse(struct http_fault *fault, unsigned status, const char *detail)
{
    http_refuse(fault, status, detail);
    return PARSE_BAD;
}

/* Looks for the empty line, and gives the length of the section including it. */
static enum parse_result lines_find_end(struct http1_scan *scan, struct text input, bool tolerant,
                                        size_t *length, struct http_fault *fault)
{
    input = text_head(input, MESSAGE_HEAD_MAX);
    for (;;) {
        size_t feed = scan->searched + text_find(text_skip(input, scan->searched), '\n');
        if (feed >= input.length)
            break;
        scan->searched = feed + 1;
        bool has_return = feed > 0 && input.data[feed - 1] == '\r';
        if (!has_return && !tolerant)
            return refuse(fault, 400, "a line ends in LF without CR");
        size_t end = feed - has_return;
        if (end == 0 || input.data[end - 1] == '\n') {
            *length = feed + 1;
            *scan = (struct http1_scan){0};
            return PARSE_DONE;
        }
    }
    scan->searched = input.length;
    if (input.length < MESSAGE_HEAD_MAX)
        return PARSE_MORE;
    if (text_has(input, '\n'))
        return refuse(fault, 431, "the headers are longer than 64 KiB");
    return refuse(fault, 414, "the first line is longer than 64 KiB");
}

/*
 * Folded lines are joined (RFC 9112 section 5.2), and stray control bytes become spaces (RFC 9110
 * section 5.5). NUL and a lone CR stay, to be refused.
 */
static void repair_lines(char *bytes, size_t length)
{
    for (size_t i = 0; i + 1 < length; i++) {
        char byte = bytes[i];
        if ((uint8_t)byte >= ' ' && byte != 0x7f)
            continue;
        if (byte == '\n' && i > 0 && syntax_is_blank(bytes[i + 1])) {
            bytes[i] = ' ';
            if (bytes[i - 1] == '\r')
                bytes[i - 1] = ' ';
        } else if (!text_has(TEXT("\r\n\t\0"), byte)) {
            bytes[i] = ' ';
        }
    }
}

/* Replaces *lines with a copy that the message owns. If `tolerant`, repairs the copy. */
static bool lines_keep(struct message *message, struct text *lines, bool tolerant,
                       struct http_fault *fault)
{
    char *copy = arena_reserve(message, lines->length);
    if (!copy)
        return http_refuse_memory(fault);
    memcpy(copy, lines->data, lines->length);
    if (tolerant)
        repair_lines(copy, lines->length);
    lines->data = copy;
    return arena_charge(message, lines->length, fault);
}

static struct text lines_next(struct text *lines)
{
    struct text line = text_split(lines, '\n');
    if (line.length && line.data[line.length - 1] == '\r')
        line.length--;
    return line;
}

static bool add_field(struct message *message, struct text line, bool tolerant,
                      struct http_fault *fault)
{
    if (syntax_is_blank(line.data[0]))
        return http_refuse(fault, 400, "a header is folded over two lines");
    struct text name = text_head(line, syntax_token_length(line));
    struct text rest = text_skip(line, name.length);
    /* RFC 9112 section 5.1: a proxy removes a server's space before the colon. */
    if (tolerant)
        rest = syntax_skip_blanks(rest);
    if (name.length == 0 || rest.length == 0 || rest.data[0] != ':')
        return http_refuse(fault, 400, "a header's name is not a token followed by a colon");
    struct text value = syntax_trim(text_skip(rest, 1));
    if (syntax_has_control(value))
        return http_refuse(fault, 400, "a header's value has a control byte");
    return arena_append(message, (struct field){name, value}, fault);
}

static bool lines_add_fields(struct message *message, struct text lines, bool tolerant,
                             struct http_fault *fault)
{
    for (struct text line; (line = lines_next(&lines)).length;)
        if (!add_field(message, line, tolerant, fault))
            return false;
    return true;
}

/* PARSE_MORE if `input` ends before it can differ from `prefix`. */
static enum parse_result match_prefix(struct text input, struct text prefix)
{
    if (!text_starts(prefix, text_head(input, prefix.length)))
        return PARSE_BAD;
    return input.length < prefix.length ? PARSE_MORE : PARSE_DONE;
}

enum parse_result http1_sniff(struct text input)
{
    input = text_head(input, SNIFF_LENGTH_MAX);
    size_t at = syntax_token_length(input);
    if (at > HTTP_METHOD_MAX)
        return PARSE_BAD;
    if (at == input.length)
        return PARSE_MORE;
    if (at == 0 || input.data[at] != ' ')
        return PARSE_BAD;
    size_t target = ++at;
    while (at < input.length && (uint8_t)input.data[at] > ' ')
        at++;
    if (at == target && at < input.length)
        return PARSE_BAD;
    enum parse_result result = match_prefix(text_skip(input, at), TEXT(" HTTP/1."));
    return result == PARSE_MORE && input.length == SNIFF_LENGTH_MAX ? PARSE_DONE : result;
}

static bool read_version(struct message *message, struct text version, struct http_fault *fault)
{
    if (text_equal(version, TEXT("HTTP/1.1")))
        message->version = 11;
    else if (text_equal(version, TEXT("HTTP/1.0")))
        message->version = 10;
    else if (version.length == TEXT("HTTP/1.1").length && text_starts(version, TEXT("HTTP/")))
        return http_refuse(fault, 505, "the version is neither HTTP/1.0 nor HTTP/1.1");
    else
        return http_refuse(fault, 400, "the first line is malformed");
    return true;
}

static bool read_request_line(struct message *request, struct text line, struct http_fault *fault)
{
    request->method = text_split(&line, ' ');
    struct text target = text_split(&line, ' ');
    if (!syntax_is_token(request->method) || target.length == 0)
        return http_refuse(fault, 400, "the first line is malformed");
    return read_version(request, line, fault) && target_split(request, target, fault);
}

static bool read_status_line(struct message *response, struct text line, struct http_fault *fault)
{
    if (!read_version(response, text_split(&line, ' '), fault))
        return false;
    line = syntax_skip_blanks(line);
    if (!syntax_status(text_split(&line, ' '), &response->status) || syntax_has_control(line))
        return http_refuse(fault, 400, "the status line is malformed");
    response->phrase = syntax_trim(line);
    return true;
}

static enum parse_result read_head(struct http1_scan *scan, struct text input, bool is_response,
                                   struct message *message, size_t *used, struct http_fault *fault)
{
    /* RFC 9112 section 2.2: old peers send an empty line after a body. */
    enum parse_result empty_line = match_prefix(input, TEXT("\r\n"));
    size_t skipped = empty_line == PARSE_DONE ? 2 : 0;
    input = text_skip(input, skipped);
    if (empty_line == PARSE_MORE || input.length == 0)
        return PARSE_MORE;
    if (is_response ? match_prefix(input, TEXT("HTTP/")) == PARSE_BAD
                    : !syntax_is_token(text_head(input, 1)))
        return refuse(fault, 400, "this is not HTTP");
    size_t length;
    enum parse_result result = lines_find_end(scan, input, is_response, &length, fault);
    if (result != PARSE_DONE)
        return result;
    *used = skipped + length;
    struct text lines = text_head(input, length);
    if (!lines_keep(message, &lines, is_response, fault))
        return PARSE_BAD;
    struct text first = lines_next(&lines);
    bool good = is_response ? read_status_line(message, first, fault)
                            : read_request_line(message, first, fault);
    return good && lines_add_fields(message, lines, is_response, fault) ? PARSE_DONE : PARSE_BAD;
}

enum parse_result http1_parse_request(struct http1_scan *scan, struct text input,
                                      struct message *message, size_t *used,
                                      struct http_fault *fault)
{
    *message = (struct message){0};
    enum parse_result result = read_head(scan, input, false, message, used, fault);
    return result == PARSE_DONE && !normalize_request(message, fault) ? PARSE_BAD : result;
}

enum parse_result http1_parse_response(struct http1_scan *scan, struct text input,
                                       struct text method, struct message *message, size_t *used,
                                       struct http_fault *fault)
{
    *message = (struct message){0};
    enum parse_result result = read_head(scan, input, true, message, used, fault);
    return result == PARSE_DONE && !normalize_response(message, method, fault) ? PARSE_BAD : result;
}

/*
 * Chunks go round SIZE -> CONTENT -> CHUNK_END until a size of 0 leads to TRAILERS. Other bodies
 * are all CONTENT. A step that returns PARSE_DONE has consumed its part and chosen the next state.
 */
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
        return refuse(fault, 400, "a chunk's size is malformed");
    struct text extensions = text_skip(line, digits);
    /* Some servers pad the size with spaces. */
    if (!extensions_are_legal(body->tolerant ? syntax_trim(extensions) : extensions))
        return refuse(fault, 400, "a chunk's extension is malformed");
    /* Extensions are never forwarded or counted, so they may not far outweigh the content. */
    body->overhead += extensions.length;
    body->overhead -= size < body->overhead ? (size_t)size : body->overhead;
    if (body->overhead > HTTP1_CHUNK_OVERHEAD_MAX)
        return refuse(fault, 400, "chunk extensions far outweigh the content");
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
        return refuse(fault, 400, "a chunk's size line is longer than 4 KiB");
    }
    if (feed == 0 || window.data[feed - 1] != '\r')
        return refuse(fault, 400, "a line ends in LF without CR");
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
        return refuse(fault, 400, "a chunk is longer than its size says");
    if (input->length < 2)
        return PARSE_MORE;
    *input = text_skip(*input, 2);
    body->state = BODY_SIZE;
    return PARSE_DONE;
}

static bool keep_trailers(struct http1_body *body, struct text lines, struct http_fault *fault)
{
    struct message *trailers = &body->trailers;
    if (!lines_keep(trailers, &lines, body->tolerant, fault) ||
        !lines_add_fields(trailers, lines, body->tolerant, fault))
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
    enum parse_result result = lines_find_end(&body->scan, *input, body->tolerant, &length, fault);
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
