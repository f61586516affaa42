#include "rules/method.h"

#include <stdlib.h>
#include <string.h>

bool methods_have(struct text methods, struct text method)
{
    while (methods.length > 0) {
        if (text_equal_nocase(text_split(&methods, ','), method))
            return true;
    }
    return false;
}

bool method_is_known(struct text method)
{
    return methods_have(TEXT("GET,HEAD,POST,PUT,PATCH,DELETE,OPTIONS,CONNECT,TRACE,QUERY,PROPFIND,"
                             "PROPPATCH,MKCOL,COPY,MOVE,LOCK,UNLOCK,REPORT," METHOD_WEBSOCKET),
                        method);
}

static bool is_upper_case_word(struct text word)
{
    for (size_t i = 0; i < word.length; i++) {
        char byte = word.data[i];
        if (!(byte >= 'A' && byte <= 'Z') && !(i > 0 && (byte == '-' || byte == '_')))
            return false;
    }
    return word.length > 0 && word.length <= METHOD_LENGTH_MAX;
}

static int method_order(const void *a, const void *b)
{
    return strcmp(a, b);
}

bool methods_parse(struct text typed, struct buffer *out, struct error *error)
{
    char methods[METHODS_MAX][METHOD_LENGTH_MAX + 1] = {""};
    size_t count = 0;
    for (bool more = true; more; count++) {
        more = text_has(typed, ',');
        struct text word = text_trim(text_split(&typed, ','));
        if (!method_is_known(word) && !is_upper_case_word(word))
            return error_set(error, "what stands before the space is not a list of methods; write "
                                    "one rule at a time, as in GET,HEAD example.com/a/**, with "
                                    "%%20 for a space in a path");
        if (count == METHODS_MAX)
            return error_set(error, "it has more than %d methods; split it", METHODS_MAX);
        for (size_t i = 0; i < word.length; i++)
            methods[count][i] = ascii_is_letter(word.data[i]) ? word.data[i] & ~0x20 : word.data[i];
    }
    qsort(methods, count, sizeof methods[0], method_order);
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || strcmp(methods[i], methods[i - 1]) != 0)
            buffer_format(out, "%s%s", i > 0 ? "," : "", methods[i]);
    }
    return true;
}

static bool has_stray_body(const struct request_info *request)
{
    return request->has_body && methods_have(TEXT("GET,HEAD"), request->method);
}

bool request_has_override_or_body(const struct request_info *request)
{
    return request->overrides_method || has_stray_body(request);
}

bool methods_allow(struct text methods, const struct request_info *request)
{
    if (methods.length == 0)
        return !request->websocket;
    /* Methods are case-sensitive (RFC 9110, 9.1), so "get" is not what GET allows. */
    if (request_has_override_or_body(request) || !is_upper_case_word(request->method))
        return false;
    if (request->websocket)
        return methods_have(methods, TEXT(METHOD_WEBSOCKET)) &&
               methods_have(TEXT("GET,CONNECT"), request->method);
    return methods_have(methods, request->method) &&
           !text_equal(request->method, TEXT(METHOD_WEBSOCKET));
}

bool methods_deny(struct text methods, const struct request_info *request)
{
    if (methods.length == 0 || request->overrides_method || methods_have(methods, request->method))
        return true;
    if (request->websocket &&
        (methods_have(methods, TEXT(METHOD_WEBSOCKET)) || methods_have(methods, TEXT("GET"))))
        return true;
    return has_stray_body(request) && methods_have(methods, TEXT("POST"));
}
