#include "ipc/proxy_request.h"

#include "ipc/codec.h"
#include "wire/dns_codec.h"

#include <string.h>

#define WORD_MAX 128 /* a code, a method or a secret's name */
#define DETAIL_MAX 1024
/* More than a record or a suggested rule can hold, so that both know when a path was cut. */
#define PATH_TEXT_MAX (2 * RECORD_LINE_MAX)

static void code_request_info(struct codec *codec, struct request_info *request)
{
    codec_text(codec, &request->method, WORD_MAX);
    codec_text(codec, &request->path, PATH_TEXT_MAX);
    codec_bool(codec, &request->websocket);
    codec_bool(codec, &request->has_body);
    codec_bool(codec, &request->overrides_method);
    CODEC_ENUM(codec, request->api, API_COUNT);
    CODEC_ENUM(codec, request->action.kind, ACTION_KIND_COUNT);
    codec_text(codec, &request->action.name, ACTION_REF_MAX);
    codec->failed |= request->action.kind != ACTION_NONE && !action_is_valid(request->action);
}

/* `count` and `packet_protocol` belong to packets, which no proxy reports. */
static void code_decision(struct codec *codec, struct log_decision *decision)
{
    CODEC_ENUM(codec, decision->event, EVENT_COUNT);
    codec->failed |= decision->event != EVENT_DNS && decision->event != EVENT_CONNECT &&
                     decision->event != EVENT_REQUEST;
    codec_verdict(codec, &decision->verdict);
    codec_destination(codec, &decision->to);
    codec_text(codec, &decision->unparsed, NAME_LENGTH_MAX);
    codec_address(codec, &decision->address);
    code_request_info(codec, &decision->request);
    CODEC_RAW(codec, decision->flow);
    CODEC_RAW(codec, decision->request_id);
    CODEC_ENUM(codec, decision->parent, PARENT_DIAL_COUNT);
    codec_string(codec, &decision->via, WORD_MAX);
    codec_string(codec, &decision->secret, WORD_MAX);
    codec_string(codec, &decision->error, WORD_MAX);
    codec_string(codec, &decision->detail, DETAIL_MAX);
    codec_text(codec, &decision->sni, DETAIL_MAX);
    codec_bool(codec, &decision->inspected);
    codec_bool(codec, &decision->ech);
    codec_bool(codec, &decision->uncounted);
    codec_bool(codec, &decision->whole_host);
    codec_bool(codec, &decision->quiet);
    codec_client_socket(codec, &decision->socket);
}

static void code_close(struct codec *codec, struct log_close *close)
{
    CODEC_RAW(codec, close->flow);
    codec_destination(codec, &close->to);
    CODEC_RAW(codec, close->bytes_out);
    CODEC_RAW(codec, close->bytes_in);
    CODEC_RAW(codec, close->duration_ms);
    codec_string(codec, &close->why, WORD_MAX);
}

static void code_response(struct codec *codec, struct log_response *response)
{
    CODEC_RAW(codec, response->flow);
    CODEC_RAW(codec, response->request_id);
    CODEC_RAW(codec, response->status);
    codec_string(codec, &response->error, WORD_MAX);
    codec_string(codec, &response->scrubbed, WORD_MAX);
    CODEC_RAW(codec, response->bytes_out);
    CODEC_RAW(codec, response->bytes_in);
    CODEC_RAW(codec, response->duration_ms);
}

static void code_lookup(struct codec *codec, struct lookup_request *lookup)
{
    codec_host(codec, &lookup->name);
    codec->failed |= !lookup->name.length || lookup->name.address.version;
    CODEC_RAW(codec, lookup->type);
    codec_text(codec, &lookup->prefix, NAME_LENGTH_MAX);
    CODEC_RAW(codec, lookup->query_id);
    codec_client_socket(codec, &lookup->socket);
}

static void code_dial(struct codec *codec, struct dial_request *dial)
{
    CODEC_ENUM(codec, dial->purpose, DIAL_PURPOSE_COUNT);
    CODEC_RAW(codec, dial->flow);
    codec_destination(codec, &dial->to);
    codec->failed |= !dial->to.host.length;
    codec_string(codec, &dial->via, WORD_MAX);
    codec_text(codec, &dial->sni, DETAIL_MAX);
    codec_bool(codec, &dial->inspected);
    codec_bool(codec, &dial->ech);
    codec_bool(codec, &dial->for_request);
    codec_bool(codec, &dial->has_passed);
    codec_bool(codec, &dial->was_denied);
    codec_client_socket(codec, &dial->socket);
}

void codec_ask_request(struct codec *codec, struct ask_request *ask)
{
    CODEC_RAW(codec, ask->flow);
    codec_destination(codec, &ask->to);
    code_request_info(codec, &ask->request);
    codec_client_socket(codec, &ask->socket);
}

static void code_request(struct codec *codec, struct proxy_request *request)
{
    CODEC_ENUM(codec, request->type, REQUEST_TYPE_COUNT);
    CODEC_RAW(codec, request->id);
    switch (request->type) {
    case REQUEST_DECISION:
        code_decision(codec, &request->decision);
        break;
    case REQUEST_CLOSE:
        code_close(codec, &request->close);
        break;
    case REQUEST_RESPONSE:
        code_response(codec, &request->response);
        break;
    case REQUEST_LOOKUP:
        code_lookup(codec, &request->lookup);
        break;
    case REQUEST_DIAL:
        code_dial(codec, &request->dial);
        break;
    case REQUEST_LINE:
        codec_text(codec, &request->line.method, WORD_MAX);
        codec_text(codec, &request->line.target, REQUEST_TARGET_MAX);
        break;
    case REQUEST_DEMOTE:
        codec_host(codec, &request->demote.host);
        codec_address(codec, &request->demote.address);
        break;
    case REQUEST_WARNING:
        codec_string(codec, &request->warning.key, HINT_TEXT_MAX);
        codec_string(codec, &request->warning.text, HINT_TEXT_MAX);
        break;
    case REQUEST_ASK:
        codec_ask_request(codec, &request->ask);
        break;
    case REQUEST_CANCEL:
    case REQUEST_TYPE_COUNT:
        break;
    }
}

static void code_reply(struct codec *codec, struct monitor_reply *reply)
{
    CODEC_RAW(codec, reply->id);
    CODEC_ENUM(codec, reply->verdict.decision, DECISION_AUDIT + 1);
    CODEC_ENUM(codec, reply->verdict.reason, REASON_COUNT);
    codec_string(codec, &reply->error, WORD_MAX);
    codec_string(codec, &reply->detail, DETAIL_MAX);
    codec_address(codec, &reply->address);
    CODEC_ENUM(codec, reply->parent, PARENT_DIAL_COUNT);
    codec_bool(codec, &reply->is_own_address);
    codec_bool(codec, &reply->has_more_addresses);
    codec_bool(codec, &reply->parent_has_credentials);
    codec_text(codec, &reply->records, sizeof(struct dns_records));
}

bool proxy_request_send(struct channel *channel, struct proxy_request *request)
{
    code_request(&(struct codec){.out = channel_begin(channel)}, request);
    return channel_end(channel, NULL, 0);
}

bool monitor_reply_send(struct channel *channel, struct monitor_reply *reply, int fd)
{
    code_reply(&(struct codec){.out = channel_begin(channel)}, reply);
    return channel_end(channel, &fd, fd >= 0);
}

bool proxy_request_decode(struct text bytes, struct proxy_request *request)
{
    struct codec codec = {.in = cursor_over(bytes)};
    memset(request, 0, sizeof *request);
    code_request(&codec, request);
    return codec_is_complete(&codec);
}

bool monitor_reply_decode(struct text bytes, struct monitor_reply *reply)
{
    struct codec codec = {.in = cursor_over(bytes)};
    *reply = (struct monitor_reply){0};
    code_reply(&codec, reply);
    return codec_is_complete(&codec);
}
