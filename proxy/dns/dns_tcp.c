#include "proxy/dns/dns_tcp.h"

#include "proxy/dns/dns_server.h"

#include <stdlib.h>

#define LENGTH_SIZE 2

struct dns_stream {
    bool asking;
    struct question question;
};

static enum parse_result stream_read_query(struct flow *flow, struct dns_stream *stream)
{
    struct conn *client = &flow->client;
    struct cursor packet;
    conn_fill(client, LENGTH_SIZE + DNS_QUERY_MAX);
    struct cursor input = cursor_over(buffer_text(&client->in));
    if (!cursor_vector(&input, LENGTH_SIZE, &packet))
        return client->paused ? PARSE_BAD : PARSE_MORE;
    stream->question = (struct question){.over_tcp = true};
    if (!dns_query_parse(packet.rest, &stream->question.query))
        return PARSE_BAD;
    conn_consume(client, LENGTH_SIZE + cursor_left(&packet));
    deadline_set(&flow->deadline, FLOW_OPENING_SECONDS);
    stream->asking = true;
    return PARSE_DONE;
}

static void stream_step(struct flow *flow)
{
    struct dns_stream *stream = flow->state;
    struct conn *client = &flow->client;
    CLEANUP(buffer_free) struct buffer answer = BUFFER(DNS_TCP_ANSWER_MAX);
    if (!conn_flush(client))
        return;
    enum parse_result result = stream->asking ? PARSE_DONE : stream_read_query(flow, stream);
    if (result == PARSE_BAD)
        question_log_noise(flow->sandbox);
    if (result == PARSE_BAD || (result == PARSE_MORE && client->ended)) {
        flow_close(flow, "done");
        return;
    }
    if (result == PARSE_MORE ||
        !question_step(&stream->question, flow->sandbox, &flow->task, &answer))
        return;
    stream->asking = false;
    question_cancel(&stream->question);
    buffer_add_u16(&client->out, (uint16_t)buffer_length(&answer));
    buffer_add(&client->out, buffer_text(&answer));
    client->out.failed |= answer.failed;
    task_schedule(&flow->task);
}

static void stream_release(struct flow *flow, bool reset UNUSED)
{
    struct dns_stream *stream = flow->state;
    question_cancel(&stream->question);
    free(stream);
}

void dns_stream_start(struct flow *flow)
{
    static const struct flow_ops stage = {stream_step, stream_release, NULL, false};
    flow_enter_new(flow, &stage, sizeof(struct dns_stream), FLOW_OPENING_SECONDS);
}
