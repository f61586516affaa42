#include "proxy/exchange/body.h"

#include "proxy/exchange/reply_filter.h"

#define QUEUE_MAX (BODY_WINDOW_MAX + BODY_WINDOW_MAX / 4)

void body_start(struct body *body, const struct message *head)
{
    *body = (struct body){
        .bytes = BUFFER(QUEUE_MAX),
        .has_length = head->framing == FRAMING_LENGTH || head->framing == FRAMING_NONE,
        .remaining = head->framing == FRAMING_LENGTH ? head->length : 0,
        .ended = head->framing == FRAMING_NONE,
    };
}

void body_free(struct body *body)
{
    if (body->window.total)
        *body->window.total -= body->window.growth;
    body->window = (struct body_window){0};
    buffer_free(&body->bytes);
    message_free(&body->trailers);
}

/* A filter may give more or fewer bytes than it got, so the sender is held back by what is queued.
 */
static void body_filter(struct body *body, struct text bytes)
{
    if (!body->failed && !body->discards)
        body->failed = !reply_filter_add(body->filter, bytes, body->ended, &body->bytes);
    size_t owed = body->filtered + bytes.length;
    body->filtered = size_min(owed, body_peek(body).length + reply_filter_backlog(body->filter));
    body->window.credit += owed - body->filtered;
}

/* `source`, unless NULL, is a connection whose whole input is `bytes`. It may be emptied. */
static void body_add_from(struct body *body, struct text bytes, struct conn *source)
{
    if (bytes.length && (body->ended || (body->has_length && bytes.length > body->remaining)))
        body->failed = true;
    if (body->failed || body->discards)
        body->window.credit += bytes.length;
    else if (body->filter)
        body_filter(body, bytes);
    else if (source)
        conn_move_input(source, &body->bytes);
    else
        buffer_add(&body->bytes, bytes);
    body->failed |= body->bytes.failed;
    body->remaining -= body->has_length && !body->failed ? bytes.length : 0;
}

void body_add(struct body *body, struct text bytes)
{
    body_add_from(body, bytes, NULL);
}

void body_end(struct body *body)
{
    body->failed |= body->remaining > 0;
    body->ended = true;
    if (body->drops_trailers)
        message_free(&body->trailers);
    if (!body->filter)
        return;
    reply_filter_fields(body->filter, &body->trailers);
    body_filter(body, (struct text){0});
}

struct text body_peek(const struct body *body)
{
    return buffer_text(&body->bytes);
}

/* `count` bytes have left the queue. */
static void body_note_taken(struct body *body, size_t count)
{
    size_t credited = size_min(count, body->held);
    body->held -= credited;
    if (body->filter)
        body_filter(body, (struct text){0});
    else
        body->window.credit += count - credited;
    buffer_release_if_empty(&body->bytes);
}

void body_take(struct body *body, size_t count)
{
    buffer_consume(&body->bytes, count);
    body_note_taken(body, count);
}

bool body_hold(struct body *body, size_t most)
{
    size_t more = body_peek(body).length - body->held;
    body->bytes.ceiling = (uint32_t)(most + QUEUE_MAX);
    body->held += more;
    body->window.credit += more;
    return more > 0;
}

bool body_is_done(const struct body *body)
{
    return body->ended && !body->failed && body_peek(body).length == 0;
}

void body_discard(struct body *body)
{
    body->discards = true;
    body_take(body, body_peek(body).length);
    message_free(&body->trailers);
}

/* The connection has ended, and the rest of its input is no part of the body. */
static void body_end_with_conn(struct body *body, const struct http1_body *reader,
                               const struct conn *from)
{
    body->truncated = from->truncated;
    if (reader->framing == FRAMING_TO_CLOSE && !from->failed)
        body_end(body);
    else
        body->failed = true;
}

/* The longest head is a little over a window, and bulk read in such pieces would split records. */
void http1_fill(struct conn *conn, const struct body *body)
{
    bool was_empty = buffer_length(&conn->in) == 0;
    bool takes_batch = conn->is_batching && body && body_peek(body).length == 0;
    conn_fill(conn, !was_empty ? HTTP1_INPUT_MAX : takes_batch ? CONN_BATCH : CONN_WINDOW);
    if (was_empty && conn->paused)
        task_schedule(conn->owner);
}

size_t body_read_http1(struct body *body, struct http1_body *reader, struct conn *from,
                       struct http_fault *fault)
{
    struct text input = buffer_text(&from->in);
    size_t offered = input.length;
    while (!body->ended && !body->failed && body_peek(body).length - body->held < CONN_WINDOW) {
        struct text content = {0};
        size_t before = input.length;
        enum parse_result result = http1_body_read(reader, &input, CONN_BATCH, &content, fault);
        if (result == PARSE_BAD) {
            body->failed = true;
            break;
        }
        body_add_from(body, content, offered && content.length == offered ? from : NULL);
        if (result == PARSE_DONE) {
            body->trailers = reader->trailers;
            reader->trailers = (struct message){0};
            body_end(body);
        } else if (input.length == before) {
            if (from->ended)
                body_end_with_conn(body, reader, from);
            break;
        }
    }
    if (body->bytes.failed)
        *fault = HTTP_FAULT_MEMORY;
    conn_consume(from, buffer_length(&from->in) - input.length);
    return offered - input.length;
}

bool body_write_http1(struct body *body, enum framing framing, struct conn *to)
{
    if (conn_backlog(to) >= CONN_WINDOW)
        return false;
    struct text content = text_head(body_peek(body), CONN_BATCH);
    if (framing != FRAMING_STREAM && content.length == body_peek(body).length && !body->failed) {
        buffer_move(&to->out, &body->bytes);
        body_note_taken(body, content.length);
    } else {
        if (content.length && framing == FRAMING_STREAM)
            http1_write_chunk(&to->out, content);
        else
            buffer_add(&to->out, content);
        body_take(body, content.length);
    }
    if (body_is_done(body) && framing == FRAMING_STREAM)
        http1_write_last_chunk(&to->out, &body->trailers);
    else if (content.length && !body_is_done(body))
        task_schedule(to->owner); /* there is more to write, or room to read more */
    return body_is_done(body);
}
