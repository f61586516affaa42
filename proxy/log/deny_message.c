#include "proxy/log/deny_message.h"

#include "proxy/sandbox/sandbox.h"
#include "proxy/worker.h"
#include "rules/suggest.h"

#include <string.h>

#define SHOWN_PATH_MAX 200
#define BACKLOG_MAX (256 * 1024)

static void describe_destination(const struct entry *entry, struct buffer *out)
{
    const struct destination *to = entry->to;
    if (!to || !to->host.length) {
        buffer_add_printable(out, entry->unparsed.length
                                      ? text_head(entry->unparsed, NAME_LENGTH_MAX)
                                      : TEXT("a connection"));
        return;
    }
    bool secure = to->protocol == PROTOCOL_TLS;
    if (entry->request) {
        buffer_add_printable(out, text_head(entry->request->method, 32));
        buffer_add(out, secure ? TEXT(" https://") : TEXT(" http://"));
    } else if (entry->packet_protocol && strcmp(entry->packet_protocol, "tcp") != 0) {
        buffer_format(out, "%s to ", entry->packet_protocol);
    }
    buffer_format(out, to->host.address.version == 6 ? "[%s]" : "%s", to->host.text);
    if (to->port && !(entry->request && to->port == (secure ? 443 : 80)))
        buffer_format(out, ":%u", to->port);
    if (entry->request)
        buffer_add_printable(out, text_head(entry->request->path, SHOWN_PATH_MAX));
}

static struct refusal refusal_of(const struct entry *entry)
{
    bool has_host = entry->to && entry->to->host.length;
    bool has_address = entry->address && entry->address->version && entry->event != EVENT_PACKET;
    return (struct refusal){entry->verdict, has_host ? entry->to : NULL,
                            entry->whole_host ? NULL : entry->request,
                            has_address ? entry->address : NULL};
}

void notice_describe(const struct entry *entry, struct buffer *out)
{
    bool denied = !verdict_passes(entry->verdict);
    struct refusal refusal = refusal_of(entry);
    buffer_add(out, denied ? TEXT("denied ") : TEXT("could not reach "));
    describe_destination(entry, out);
    if (denied && entry->detail) {
        buffer_add(out, TEXT(" ("));
        buffer_add_printable(out, text_of(entry->detail));
        buffer_add(out, TEXT(")"));
    }
    buffer_add(out, TEXT(": "));
    if (denied)
        suggest_line(&refusal, out);
    else
        buffer_add_printable(out, text_of(entry->detail ? entry->detail : entry->error));
}

bool notice_flag(const struct entry *entry, struct buffer *out)
{
    struct refusal refusal = refusal_of(entry);
    return !verdict_passes(entry->verdict) && suggest_flag(&refusal, out);
}

static void notice_send(struct sandbox *sandbox, const char *kind, const char *key,
                        const char *text)
{
    struct channel *channel = sandbox->worker->channel;
    if (!sandbox->notices || !channel || !key || !text || channel_backlog(channel) > BACKLOG_MAX)
        return;
    json_t *body = json_pack("{ss sI ss ss ss}", "type", "notice", "handle", sandbox->handle,
                             "kind", kind, "key", key, "text", text);
    /* Unlike an answer, a hint can be done without: the log has the same. */
    if (!channel_send(channel, body, NULL, 0))
        return;
}

void notice_warning(struct sandbox *sandbox, const char *key, const char *text)
{
    notice_send(sandbox, "warning", key, text);
}

static bool parent_might_help(const struct entry *entry)
{
    return !entry->parent && entry->verdict.reason != REASON_HOST_PORT &&
           strcmp(entry->error, "certificate") != 0;
}

void notice_entry(struct sandbox *sandbox, const struct entry *entry)
{
    if (!sandbox->notices)
        return;
    CLEANUP(buffer_free) struct buffer key = BUFFER(NOTICE_LENGTH_MAX);
    CLEANUP(buffer_free) struct buffer text = BUFFER(NOTICE_LENGTH_MAX);
    describe_destination(entry, &key);
    notice_describe(entry, &text);
    const char *kind = "denied";
    if (verdict_passes(entry->verdict))
        kind = parent_might_help(entry) ? "dial-failed" : "warning";
    notice_send(sandbox, kind, buffer_string(&key), buffer_string(&text));
}
