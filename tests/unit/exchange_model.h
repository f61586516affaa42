/*
 * Drives one exchange in a real session, with its flow, policy and upstream. The model takes the
 * place of the HTTP/1 and HTTP/2 drivers on both sides. See simulation.h.
 */
#pragma once

#include "proxy/exchange/upstream.h"
#include "tests/unit/proxy_fixture.h"

enum exchange_event {
    DO_BEGIN,  /* an enum request_kind, plus NOT_MIRRORED */
    DO_ANSWER, /* an enum answer_kind */
    DO_RELEASE,
    DO_UPLOAD,     /* an enum upload_kind */
    DO_CHARGE,     /* bytes of upload */
    DO_RESPOND,    /* an enum response_kind */
    DO_FINISH,     /* the response ends */
    DO_LOSE,       /* odd: the origin resets the stream; else it drops the connection */
    DO_SET_POLICY, /* an enum exchange_policy */
    DO_REJECT,
    DO_WAIT, /* seconds */
    EVENT_KINDS,
};

enum request_kind {
    GET,
    OPEN_GET, /* over HTTP/2, with a stream that may yet bring a body */
    POST,
    MCP_CALL,
    UNLISTED_GET,
    REQUEST_KINDS,
};

#define NOT_MIRRORED 0x80

enum upload_kind {
    UPLOAD_END,
    UPLOAD_ALLOWED_CALL,
    UPLOAD_DENIED_CALL,
    UPLOAD_KINDS,
};

enum response_kind {
    RESPONSE_FINAL,
    RESPONSE_INTERIM,
    RESPONSE_UPGRADE, /* which was not asked for */
    RESPONSE_KINDS,
};

enum exchange_policy {
    POLICY_ALLOWS,
    POLICY_DENIES_PATHS,
    POLICY_DENIES_HOST,
    POLICY_LIMITS_UPLOAD,
    POLICY_READS_NO_BODY,
    POLICY_KINDS,
};

#define UPLOAD_LIMIT 100
#define USUAL_RULES \
    "allow: [GET http://a.test/, POST http://a.test/post, MCP http://a.test/mcp tool=read]\n"

static const char *const exchange_policies[] = {
    USUAL_RULES,
    "allow: [GET http://a.test/other]",
    "allow: []",
    (USUAL_RULES "limits: {upload: 100}"),
    "allow: [GET http://a.test/, POST http://a.test/post, POST http://a.test/mcp]",
    NULL,
};

static struct exchange_model {
    struct http_session *session; /* NULL once the flow has ended */
    struct exchange *exchange;
    struct upstream *upstream; /* while it is connected */
    enum exchange_policy policy;
    enum request_kind kind;
    bool has_begun, upload_has_ended;
    unsigned pieces, denied_calls; /* of the upload */
    unsigned releases, interims, final_heads, status;
    uint64_t charged;
} model;

static bool origin_start(struct upstream *upstream)
{
    model.upstream = upstream;
    return true;
}

static void origin_step(struct upstream *upstream UNUSED)
{
}

static void origin_detach(struct upstream *upstream UNUSED, struct exchange *exchange UNUSED)
{
}

static void origin_release(struct upstream *upstream)
{
    if (model.upstream == upstream)
        model.upstream = NULL;
}

const struct upstream_ops h1_upstream_ops = {origin_start, origin_step, origin_detach,
                                             origin_release};
const struct upstream_ops h2_upstream_ops = {origin_start, origin_step, origin_detach,
                                             origin_release};

static bool client_receive(struct http_session *session UNUSED)
{
    return true;
}

static void client_send_head(struct http_session *session UNUSED, struct exchange *exchange UNUSED,
                             const struct message *head)
{
    INVARIANT(model.final_heads == 0 && head->status != 101);
    model.interims += head->status < 200;
    model.final_heads += head->status >= 200;
    model.status = head->status;
}

static void client_send(struct http_session *session UNUSED)
{
}

static void client_release(struct http_session *session)
{
    free(session->downstream);
    model.session = NULL;
    model.exchange = NULL;
}

static void model_begin(struct message *head, uint8_t argument)
{
    static const char *const paths[] = {"/", "/", "/post", "/mcp", "/unlisted"};
    model.has_begun = true;
    model.kind = (enum request_kind)(argument % NOT_MIRRORED % REQUEST_KINDS);
    model.session->is_forward_proxy = argument & NOT_MIRRORED;
    bool is_post = model.kind == POST || model.kind == MCP_CALL;
    *head = (struct message){
        .method = is_post ? TEXT("POST") : TEXT("GET"),
        .scheme = TEXT("http"),
        .authority = TEXT("a.test"),
        .target = text_of(paths[model.kind]),
        .version = 20,
        .framing = is_post || model.kind == OPEN_GET ? FRAMING_STREAM : FRAMING_NONE,
    };
    INVARIANT(message_add(head, TEXT("content-type"), TEXT("application/json")));
    model.upload_has_ended = head->framing == FRAMING_NONE;
    exchange_begin(model.exchange);
}

static void model_upload(enum upload_kind kind)
{
#define CALL(tool) \
    TEXT("{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"tools/call\",\"params\":{\"name\":\"" tool \
         "\"}}")
    struct body *upload = exchange_upload(model.exchange);
    model.upload_has_ended = kind == UPLOAD_END;
    model.pieces += kind != UPLOAD_END;
    model.denied_calls += kind == UPLOAD_DENIED_CALL;
    if (kind == UPLOAD_END)
        body_end(upload);
    else
        body_add(upload, kind == UPLOAD_ALLOWED_CALL ? CALL("read") : CALL("delete"));
    exchange_advance(model.exchange);
}

/* What the policies say, worked out without rules/. */
static bool policy_allows_request(void)
{
    if (model.policy == POLICY_DENIES_PATHS || model.policy == POLICY_DENIES_HOST)
        return false;
    if (model.kind == MCP_CALL && model.policy != POLICY_READS_NO_BODY)
        return model.upload_has_ended && model.pieces == 1 && !model.denied_calls;
    if (model.kind == OPEN_GET)
        return model.upload_has_ended && !model.pieces;
    return model.kind != UNLISTED_GET;
}

static void model_release(void)
{
    static struct outgoing_head head;
    fixture_read_requests();
    if (!exchange_release(model.exchange, &head))
        return;
    outgoing_head_free(&head);
    /* Nothing leaves unjudged or unlogged, and a POST never leaves twice. */
    INVARIANT(policy_allows_request() && fixture.request_is_confirmed && !model.final_heads);
    INVARIANT(model.releases == 0 || model.kind == GET || model.kind == OPEN_GET);
    model.releases++;
}

static void model_charge(size_t count)
{
    bool is_over =
        model.policy == POLICY_LIMITS_UPLOAD && count && model.charged + count > UPLOAD_LIMIT;
    INVARIANT(exchange_charge(model.exchange, UPLOAD, count) == !is_over);
    model.charged += is_over ? 0 : count;
}

/* What only a connected upstream that has the exchange can do. */
static void model_origin_event(struct exchange *exchange, struct script_event event)
{
    static const unsigned statuses[] = {200, 103, 101};
    bool is_sent = exchange_is_sent(exchange), has_response = exchange_has_response(exchange);
    if (event.kind == DO_RELEASE) {
        model_release();
    } else if (event.kind == DO_CHARGE && is_sent) {
        model_charge(event.argument);
    } else if (event.kind == DO_RESPOND && is_sent && !has_response) {
        unsigned status = statuses[event.argument % RESPONSE_KINDS];
        upstream_respond(model.upstream, exchange,
                         &(struct message){.status = status,
                                           .framing = FRAMING_STREAM,
                                           .upgrade = text_of(status == 101 ? "tcp" : NULL)});
    } else if (event.kind == DO_FINISH && has_response) {
        body_end(exchange_download(exchange));
        exchange_finish(exchange);
    } else if (event.kind == DO_LOSE && event.argument % 2) {
        exchange_reset(exchange, "reset");
    } else if (event.kind == DO_LOSE) {
        model.upstream->has_answered = true; /* as after an earlier request */
        upstream_lose(model.upstream, "lost");
    }
}

static void model_event(struct exchange *exchange, struct script_event event)
{
    if (event.kind == DO_BEGIN && !model.has_begun && exchange_request(exchange)) {
        model_begin(exchange_request(exchange), event.argument);
    } else if (event.kind == DO_ANSWER) {
        fixture_answer(event.argument);
    } else if (event.kind == DO_UPLOAD && model.has_begun && !model.upload_has_ended) {
        model_upload((enum upload_kind)(event.argument % UPLOAD_KINDS));
    } else if (event.kind == DO_SET_POLICY) {
        model.policy = (enum exchange_policy)(event.argument % POLICY_KINDS);
        fixture_set_policy(cached_policy(exchange_policies, model.policy));
    } else if (event.kind == DO_REJECT) {
        exchange_reject(exchange, (struct http_fault){400, "malformed"});
    } else if (event.kind == DO_WAIT) {
        pass_time(fixture.proxy.scheduler.loop, event.argument);
    } else if (model.upstream && model.upstream->state == UPSTREAM_READY &&
               !list_empty(&model.upstream->exchanges)) {
        model_origin_event(exchange, event);
    }
}

static void model_check(struct exchange *exchange)
{
    const struct body *download = exchange_download(exchange);
    INVARIANT(model.interims <= 16 && model.releases <= 5);
    INVARIANT(exchange_has_response(exchange) == (model.final_heads == 1));
    INVARIANT(!exchange_is_sent(exchange) || policy_allows_request());
    if (!exchange_is_done(exchange)) {
        INVARIANT(!fixture.request_denials); /* a denial is the last word */
        return;
    }
    /* It has a record, holds no head, and does not leave the client waiting. */
    INVARIANT(fixture.request_passes + fixture.request_denials && !exchange_request(exchange));
    INVARIANT(download->failed || (model.final_heads && download->ended));
}

static void model_open(int *client_fd)
{
    static const struct downstream_ops ops = {client_receive, client_send_head, client_send,
                                              client_release};
    struct host host = host_of("a.test");
    fixture_open(cached_policy(exchange_policies, POLICY_ALLOWS));
    struct flow *flow = flow_new(&fixture.proxy, stream_pair(client_fd));
    INVARIANT(flow);
    flow_set_destination(flow, &host, PORT_HTTP);
    INVARIANT(verdict_passes(flow_judge(flow, PROTOCOL_HTTP)));
    model = (struct exchange_model){.session = session_new(flow, FLOW_IDLE_SECONDS)};
    INVARIANT(model.session && session_set_downstream(model.session, &ops, 1));
    model.session->client_is_http2 = true;
    model.exchange = exchange_new(model.session);
    INVARIANT(model.exchange);
}

/* Leaves the outcome in `model` and `fixture`, and returns whether the request was sent. */
static bool property_exchange(struct text input)
{
    struct cursor script = script_open(input);
    int client_fd;
    model_open(&client_fd);
    for (struct script_event event; model.session && script_next(&script, EVENT_KINDS, &event);) {
        model_event(model.exchange, event);
        if (model.session)
            task_schedule(model.session->task);
        if (event.at_once)
            fixture_read_requests();
        else
            fixture_run();
        if (model.session)
            model_check(model.exchange);
    }
    fd_close(&client_fd);
    fixture_close();
    INVARIANT(fixture.http.exchange_count == 0 && fixture.traffic.bytes_out == model.charged);
    INVARIANT(fixture.request_passes + fixture.request_denials || !model.has_begun);
    INVARIANT(fixture.dials == 0 || (model.has_begun && model.kind != UNLISTED_GET));
    INVARIANT(fixture.responses <= (fixture.request_passes > 0));
    INVARIANT(fixture.responses == 1 || model.releases == 0);
    INVARIANT(!fixture.responses || fixture.response_status || fixture.response_error[0]);
    return model.releases > 0;
}
