#include "proxy/exchange/body.h"

#define KEPT_MAX LINK_WINDOW

void body_start(struct body *body, const struct message *head, bool keeps)
{
    *body = (struct body){
        .bytes = BUFFER(2 * BODY_WINDOW),
        .has_length = head->framing == FRAMING_LENGTH || head->framing == FRAMING_NONE,
        .owed = head->framing == FRAMING_LENGTH ? head->length : 0,
        .keeps = keeps,
        .ended = head->framing == FRAMING_NONE,
    };
}

void body_free(struct body *body)
{
    if (body->wide_count)
        --*body->wide_count;
    body->wide_count = NULL;
    buffer_free(&body->bytes);
    message_free(&body->trailers);
}

void body_add(struct body *body, struct text bytes)
{
    if (bytes.length && (body->ended || (body->has_length && bytes.length > body->owed)))
        body->failed = true;
    if (body->failed || body->discards)
        body->credit += bytes.length;
    else
        buffer_add(&body->bytes, bytes);
    body->owed -= body->has_length && !body->failed ? bytes.length : 0;
    body->failed |= body->bytes.failed;
}

void body_end(struct body *body)
{
    body->failed |= body->owed > 0;
    body->ended = true;
    if (body->drops_trailers)
        message_free(&body->trailers);
}

struct text body_peek(const struct body *body)
{
    return text_skip(buffer_text(&body->bytes), body->kept);
}

void body_stop_keeping(struct body *body)
{
    buffer_consume(&body->bytes, body->kept);
    buffer_release_if_empty(&body->bytes);
    body->kept = 0;
    body->keeps = false;
}

void body_take(struct body *body, size_t count)
{
    body->credit += count;
    body->kept += count;
    if (!body->keeps || body->kept > KEPT_MAX)
        body_stop_keeping(body);
}

bool body_is_done(const struct body *body)
{
    return body->ended && !body->failed && body_peek(body).length == 0;
}

bool body_rewind(struct body *body)
{
    if (!body->keeps)
        return false;
    body->credit -= size_min(body->credit, body->kept);
    body->kept = 0;
    body->deferred = false;
    return true;
}

void body_discard(struct body *body)
{
    body->keeps = false;
    body->discards = true;
    body_take(body, body_peek(body).length);
}

/* The link has ended, and nothing more can be made of its input. */
static void body_end_with_link(struct body *body, const struct http1_body *reader,
                               const struct conn *from)
{
    body->ragged = from->ragged;
    if (reader->framing == FRAMING_TO_CLOSE && !from->failed)
        body_end(body);
    else
        body->failed = true;
}

size_t body_read_http1(struct body *body, struct http1_body *reader, struct conn *from,
                       struct http_fault *fault)
{
    struct text input = buffer_text(&from->in);
    size_t offered = input.length;
    while (!body->ended && !body->failed && body_peek(body).length < LINK_WINDOW) {
        struct text content = {0};
        size_t before = input.length;
        enum parse_result result = http1_body_read(reader, &input, LINK_WINDOW, &content, fault);
        if (result == PARSE_BAD) {
            body->failed = true;
            break;
        }
        body_add(body, content);
        if (result == PARSE_DONE) {
            body->trailers = reader->trailers;
            reader->trailers = (struct message){0};
            body_end(body);
        } else if (input.length == before) {
            if (from->ended)
                body_end_with_link(body, reader, from);
            break;
        }
    }
    conn_consume(from, offered - input.length);
    return offered - input.length;
}

bool body_write_http1(struct body *body, enum framing framing, struct conn *to)
{
    if (conn_backlog(to) >= LINK_WINDOW)
        return false;
    struct text content = body_peek(body);
    if (content.length && framing == FRAMING_STREAM)
        http1_write_chunk(&to->out, content);
    else
        buffer_add(&to->out, content);
    body_take(body, content.length);
    if (body_is_done(body) && framing == FRAMING_STREAM)
        http1_write_last_chunk(&to->out, &body->trailers);
    return body_is_done(body);
}
