/* Reads the heads of HTTP/1 requests and responses. */
#include "wire/http/http1.h"

#include "wire/http/arena.h"
#include "wire/http/http1_lines.h"
#include "wire/http/normalize.h"
#include "wire/http/syntax.h"
#include "wire/http/target.h"

/* A first line that still looks like HTTP after this much is taken for it. */
#define SNIFF_LENGTH_MAX 1024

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
        return http1_refuse(fault, 400, "this is not HTTP");
    size_t length;
    enum parse_result result = http1_lines_find_end(scan, input, is_response, &length, fault);
    if (result != PARSE_DONE)
        return result;
    *used = skipped + length;
    struct text lines = text_head(input, length);
    if (!http1_lines_keep(message, &lines, is_response, fault))
        return PARSE_BAD;
    struct text first = http1_lines_next(&lines);
    bool good = is_response ? read_status_line(message, first, fault)
                            : read_request_line(message, first, fault);
    return good && http1_lines_add_fields(message, lines, is_response, fault) ? PARSE_DONE
                                                                              : PARSE_BAD;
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
