#include "supervisor/control/request.h"

void request_init(struct request *request, uint32_t body_max)
{
    *request = (struct request){.input = BUFFER(2 * MESSAGE_HEAD_MAX), .body = BUFFER(body_max)};
}

void request_free(struct request *request)
{
    buffer_wipe(&request->input);
    buffer_wipe(&request->body);
    message_free(&request->head);
    message_free(&request->framing.trailers);
}

static enum parse_result too_large(struct request *request)
{
    request->fault = (struct http_fault){413, "the request is too large"};
    return PARSE_BAD;
}

static enum parse_result read_head(struct request *request)
{
    size_t used = 0;
    message_free(&request->head);
    enum parse_result result = http1_parse_request(&request->scan, buffer_text(&request->input),
                                                   &request->head, &used, &request->fault);
    if (result != PARSE_DONE)
        return result;
    if (request->head.has_length && request->head.length > request->body.ceiling)
        return too_large(request);
    buffer_consume(&request->input, used);
    http1_body_start(&request->framing, &request->head);
    request->has_head = true;
    return PARSE_DONE;
}

static enum parse_result read_body(struct request *request)
{
    for (;;) {
        struct text input = buffer_text(&request->input);
        struct text content = {0};
        enum parse_result result =
            http1_body_read(&request->framing, &input, SIZE_MAX, &content, &request->fault);
        size_t used = buffer_length(&request->input) - input.length;
        if (content.length)
            buffer_add(&request->body, content);
        buffer_consume(&request->input, used);
        if (request->body.failed)
            return too_large(request);
        if (result != PARSE_MORE || used == 0)
            return result;
    }
}

enum parse_result request_advance(struct request *request)
{
    enum parse_result result = request->has_head ? PARSE_DONE : read_head(request);
    if (result == PARSE_DONE)
        result = read_body(request);
    return result == PARSE_MORE && !buffer_room(&request->input) ? too_large(request) : result;
}
