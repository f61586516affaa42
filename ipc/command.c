#include "ipc/command.h"

#include "ipc/codec.h"

#include <string.h>

/* The supervisor has limited whatever it sends, so its texts need no limit of their own. */
#define ANY CHANNEL_MESSAGE_MAX
#define FAILURE_MAX 512

static void code_parent(struct codec *codec, struct parent_command *parent)
{
    CODEC_ENUM(codec, parent->dial, PARENT_DIAL_COUNT);
    codec_host(codec, &parent->host);
    CODEC_RAW(codec, parent->port);
    codec_string(codec, &parent->authorization, ANY);
    codec_string(codec, &parent->exceptions, ANY);
}

static void code_add(struct codec *codec, struct add_command *add)
{
    codec_text(codec, &add->identity, RECORD_IDENTITY_MAX);
    CODEC_RAW(codec, add->subnet);
    CODEC_RAW(codec, add->host_ports);
    CODEC_ENUM(codec, add->programs, PROGRAMS_MODE_COUNT);
    codec_bool(codec, &add->wants_hints);
    codec_bool(codec, &add->cut);
    codec_bool(codec, &add->reset);
}

static void code_record(struct codec *codec, struct record_command *record)
{
    CODEC_ENUM(codec, record->event, EVENT_COUNT);
    CODEC_RAW(codec, record->time_ms);
    codec_text(codec, &record->fields, RECORD_LINE_MAX);
    codec_bool(codec, &record->await_log);
}

static void code_packet(struct codec *codec, struct packet_command *packet)
{
    codec_address(codec, &packet->to.address);
    CODEC_RAW(codec, packet->to.port);
    codec_string(codec, &packet->protocol, ANY);
    CODEC_ENUM(codec, packet->match, REFUSAL_SET_COUNT);
    CODEC_RAW(codec, packet->count);
    codec_process(codec, &packet->process);
}

static void code_policy(struct codec *codec, struct policy_command *policy)
{
    CODEC_ENUM(codec, policy->secret_count, ARRAY_LENGTH(policy->secrets) + 1);
    for (size_t i = 0; i < policy->secret_count; i++) {
        codec_string(codec, &policy->secrets[i].name, ANY);
        codec_string(codec, &policy->secrets[i].placeholder, ANY);
        codec_string(codec, &policy->secrets[i].value, ANY);
    }
}

static void code_renewals(struct codec *codec, struct renewals_command *renewals)
{
    CODEC_RAW(codec, renewals->answers);
    CODEC_ENUM(codec, renewals->count, ARRAY_LENGTH(renewals->secrets) + 1);
    for (size_t i = 0; i < renewals->count; i++) {
        codec_string(codec, &renewals->secrets[i].name, ANY);
        codec_string(codec, &renewals->secrets[i].failure, FAILURE_MAX);
        CODEC_RAW(codec, renewals->secrets[i].expires_ms);
        codec_bool(codec, &renewals->secrets[i].awaited);
    }
}

static void code_start(struct codec *codec, struct start_command *start)
{
    CODEC_RAW(codec, start->subnet);
    for (size_t i = 0; i < LISTENERS_MAX; i++)
        CODEC_ENUM(codec, start->roles[i], LISTENER_HOST_PORT + 1);
    codec_text(codec, &start->clients, ANY);
    codec_bool(codec, &start->cut);
    codec_bool(codec, &start->exits_when_idle);
}

static void code_command(struct codec *codec, struct ipc_command *command)
{
    CODEC_ENUM(codec, command->type, COMMAND_TYPE_COUNT);
    CODEC_RAW(codec, command->ticket);
    CODEC_RAW(codec, command->handle);
    switch (command->type) {
    case COMMAND_LOG:
        codec_bool(codec, &command->torn);
        break;
    case COMMAND_NETWORK:
        CODEC_RAW(codec, command->network);
        break;
    case COMMAND_PARENT:
        code_parent(codec, &command->parent);
        break;
    case COMMAND_ADD:
        code_add(codec, &command->add);
        break;
    case COMMAND_CUT:
    case COMMAND_STOP:
        codec_bool(codec, &command->cut);
        break;
    case COMMAND_RECORD:
        code_record(codec, &command->record);
        break;
    case COMMAND_PACKET:
        code_packet(codec, &command->packet);
        break;
    case COMMAND_PROCESS:
        codec_client_socket(codec, &command->process.socket);
        codec_process(codec, &command->process.process);
        break;
    case COMMAND_ANSWER:
        CODEC_RAW(codec, command->answer.wait);
        CODEC_ENUM(codec, command->answer.outcome, WAIT_OUTCOME_COUNT);
        codec_string(codec, &command->answer.detail, ANY);
        break;
    case COMMAND_POLICY:
        code_policy(codec, &command->policy);
        break;
    case COMMAND_RETIRED:
        codec_text(codec, &command->retired, ANY);
        break;
    case COMMAND_RENEWALS:
        code_renewals(codec, &command->renewals);
        break;
    case COMMAND_START:
        code_start(codec, &command->start);
        break;
    case COMMAND_LEAF:
        codec_text(codec, &command->leaf.chain, LEAF_CHAIN_MAX);
        codec_string(codec, &command->leaf.error, ANY);
        break;
    case COMMAND_PUBLISH:
    case COMMAND_UNPUBLISH:
        CODEC_RAW(codec, command->port);
        break;
    case COMMAND_DRAIN:
        codec_bool(codec, &command->workload_gone);
        break;
    default:
        break;
    }
}

static void code_report(struct codec *codec, struct ipc_report *report)
{
    CODEC_ENUM(codec, report->type, REPORT_TYPE_COUNT);
    CODEC_RAW(codec, report->ticket);
    CODEC_RAW(codec, report->handle);
    codec_string(codec, &report->error, sizeof(struct error));
    if (report->type == REPORT_HINT) {
        CODEC_ENUM(codec, report->hint.kind, HINT_KIND_COUNT);
        codec_text(codec, &report->hint.key, HINT_TEXT_MAX);
        codec_text(codec, &report->hint.text, HINT_TEXT_MAX);
        codec_text(codec, &report->hint.grant, HINT_TEXT_MAX);
    } else if (report->type == REPORT_SEARCH) {
        codec_client_socket(codec, &report->socket);
    } else if (report->type == REPORT_ASK) {
        CODEC_RAW(codec, report->wait);
        codec_ask_request(codec, &report->ask);
        codec_process(codec, &report->process);
    } else if (report->type == REPORT_WAIT_ENDED) {
        CODEC_RAW(codec, report->wait);
    } else if (report->type == REPORT_SIGN) {
        codec_destination(codec, &report->sign.to);
        codec_host(codec, &report->sign.name);
        codec->failed |= !report->sign.to.host.length || !report->sign.name.length;
        CODEC_RAW(codec, report->sign.key);
    } else if (report->type == REPORT_RENEW) {
        codec_text(codec, &report->secret, HINT_TEXT_MAX);
    }
}

bool ipc_command_send(struct channel *channel, struct ipc_command *command, const int *fds,
                      size_t fd_count)
{
    code_command(&(struct codec){.out = channel_begin(channel)}, command);
    bool sent = channel_end(channel, fds, fd_count);
    channel_flush(channel);
    return sent;
}

bool ipc_report_send(struct channel *channel, struct ipc_report *report)
{
    code_report(&(struct codec){.out = channel_begin(channel)}, report);
    bool sent = channel_end(channel, NULL, 0);
    channel_flush(channel);
    return sent;
}

bool ipc_command_decode(struct text bytes, struct ipc_command *command)
{
    struct codec codec = {.in = cursor_over(bytes)};
    memset(command, 0, sizeof *command);
    code_command(&codec, command);
    return codec_is_complete(&codec);
}

bool ipc_report_decode(struct text bytes, struct ipc_report *report)
{
    struct codec codec = {.in = cursor_over(bytes)};
    *report = (struct ipc_report){0};
    code_report(&codec, report);
    return codec_is_complete(&codec);
}
