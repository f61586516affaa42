#include "ipc/codec.h"

#include <netinet/in.h>
#include <string.h>

#define RULE_TEXT_MAX 4096

bool codec_is_complete(const struct codec *codec)
{
    return !codec->failed && cursor_left(&codec->in) == 0;
}

static struct text take(struct codec *codec, size_t count)
{
    struct text bytes = {0};
    codec->failed = codec->failed || !cursor_bytes(&codec->in, count, &bytes);
    return bytes;
}

void codec_raw(struct codec *codec, void *value, size_t size)
{
    if (codec->out) {
        buffer_add(codec->out, (struct text){value, size});
        return;
    }
    struct text bytes = take(codec, size);
    if (!codec->failed)
        memcpy(value, bytes.data, size);
}

unsigned codec_choice(struct codec *codec, unsigned value, unsigned count)
{
    uint8_t byte = (uint8_t)value;
    CODEC_RAW(codec, byte);
    codec->failed |= byte >= count;
    return codec->failed ? 0 : byte;
}

void codec_bool(struct codec *codec, bool *value)
{
    *value = codec_choice(codec, *value, 2);
}

void codec_text(struct codec *codec, struct text *text, size_t most)
{
    uint32_t length = (uint32_t)size_min(text->length, most);
    CODEC_RAW(codec, length);
    codec->failed |= length > most;
    if (codec->out)
        buffer_add(codec->out, text_head(*text, length));
    else
        *text = take(codec, length);
}

void codec_string(struct codec *codec, const char **string, size_t most)
{
    bool present = *string != NULL;
    struct text text = text_of(*string);
    codec_bool(codec, &present);
    if (!present)
        return;
    codec_text(codec, &text, most);
    codec_choice(codec, '\0', 1);
    if (!codec->out && !codec->failed)
        *string = text.data;
}

void codec_address(struct codec *codec, struct address *address)
{
    CODEC_RAW(codec, address->version);
    if (address->version == 4 || address->version == 6)
        codec_raw(codec, address->bytes, address_size(address));
    else
        codec->failed |= address->version != 0;
}

void codec_host(struct codec *codec, struct host *host)
{
    codec_address(codec, &host->address);
    struct address address = host->address;
    struct text name = host_text(host);
    if (!address.version)
        codec_text(codec, &name, NAME_LENGTH_MAX);
    if (codec->out || codec->failed)
        return;
    if (address.version)
        host_from_address(&address, host);
    else if (name.length)
        codec->failed = !host_parse(name, host) || host->address.version;
}

void codec_destination(struct codec *codec, struct destination *to)
{
    codec_host(codec, &to->host);
    CODEC_RAW(codec, to->port);
    CODEC_ENUM(codec, to->protocol, PROTOCOL_HTTP + 1);
}

void codec_verdict(struct codec *codec, struct verdict *verdict)
{
    CODEC_ENUM(codec, verdict->decision, DECISION_AUDIT + 1);
    CODEC_ENUM(codec, verdict->reason, REASON_COUNT);
    codec_string(codec, &verdict->rule, RULE_TEXT_MAX);
}

void codec_client_socket(struct codec *codec, struct client_socket *socket)
{
    CODEC_RAW(codec, socket->protocol);
    if (!socket->protocol)
        return;
    CODEC_RAW(codec, socket->serial);
    CODEC_RAW(codec, socket->from_port);
    CODEC_RAW(codec, socket->to_port);
    codec_address(codec, &socket->from);
    codec_address(codec, &socket->to);
    codec->failed |= socket->protocol != IPPROTO_TCP && socket->protocol != IPPROTO_UDP;
}

void codec_process(struct codec *codec, struct process_info *process)
{
    struct text names = codec->out ? text_of(process->names) : TEXT("");
    CODEC_RAW(codec, process->pid);
    CODEC_RAW(codec, process->host_pid);
    codec_text(codec, &names, sizeof process->names - 1);
    if (codec->out)
        return;
    process->names[0] = '\0';
    while (names.length)
        process_add_name(process, text_split(&names, ' '));
}
