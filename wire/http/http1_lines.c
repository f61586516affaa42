#include "wire/http/http1_lines.h"

#include "wire/http/arena.h"
#include "wire/http/syntax.h"

#include <string.h>

enum parse_result http1_refuse(struct http_fault *fault, unsigned status, const char *detail)
{
    http_refuse(fault, status, detail);
    return PARSE_BAD;
}

enum parse_result http1_lines_find_end(struct http1_scan *scan, struct text input, bool tolerant,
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
            return http1_refuse(fault, 400, "a line ends in LF without CR");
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
        return http1_refuse(fault, 431, "the headers are longer than 64 KiB");
    return http1_refuse(fault, 414, "the first line is longer than 64 KiB");
}

/*
 * Folded lines are joined (RFC 9112 section 5.2), and stray control bytes become spaces (RFC 9110
 * section 5.5). NUL and a lone CR stay, to be refused.
 */
static void mend_lines(char *bytes, size_t length)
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

bool http1_lines_keep(struct message *message, struct text *lines, bool tolerant,
                      struct http_fault *fault)
{
    char *copy = arena_reserve(message, lines->length);
    if (!copy)
        return http_refuse_memory(fault);
    memcpy(copy, lines->data, lines->length);
    if (tolerant)
        mend_lines(copy, lines->length);
    lines->data = copy;
    return arena_charge(message, lines->length, fault);
}

struct text http1_lines_next(struct text *lines)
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

bool http1_lines_add_fields(struct message *message, struct text lines, bool tolerant,
                            struct http_fault *fault)
{
    for (struct text line; (line = http1_lines_next(&lines)).length;)
        if (!add_field(message, line, tolerant, fault))
            return false;
    return true;
}
