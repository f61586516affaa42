#include "audit/deny_message.h"

#include "rules/conditions.h"
#include "rules/suggest.h"

#include <string.h>

#define SHOWN_PATH_MAX 200

void deny_message_destination(const struct log_decision *decision, struct buffer *out)
{
    const struct destination *to = &decision->to;
    if (!to->host.length) {
        buffer_add_printable(out, decision->unparsed.length
                                      ? text_head(decision->unparsed, NAME_LENGTH_MAX)
                                      : TEXT("a connection"));
        return;
    }
    bool secure = to->protocol == PROTOCOL_TLS;
    bool is_request = decision->request.method.length;
    if (is_request) {
        buffer_add_printable(out, text_head(decision->request.method, 32));
        buffer_add(out, secure ? TEXT(" https://") : TEXT(" http://"));
    } else if (decision->packet_protocol && strcmp(decision->packet_protocol, "tcp") != 0) {
        buffer_format(out, "%s to ", decision->packet_protocol);
    }
    buffer_format(out, to->host.address.version == 6 ? "[%s]" : "%s", to->host.text);
    if (to->port && !(is_request && to->port == (secure ? 443 : 80)))
        buffer_format(out, ":%u", to->port);
    buffer_add_printable(out, text_head(decision->request.path, SHOWN_PATH_MAX));
    conditions_format_action(decision->request.action, out);
}

static struct refusal denial_of(const struct log_decision *decision)
{
    bool names_request = decision->request.method.length && !decision->whole_host;
    bool has_address = decision->address.version && decision->event != EVENT_PACKET;
    return (struct refusal){decision->verdict, decision->to.host.length ? &decision->to : NULL,
                            names_request ? &decision->request : NULL,
                            has_address ? &decision->address : NULL};
}

void deny_message(const struct log_decision *decision, struct buffer *out)
{
    bool denied = !verdict_passes(decision->verdict);
    struct refusal denial = denial_of(decision);
    buffer_add(out, denied ? TEXT("denied ") : TEXT("could not reach "));
    deny_message_destination(decision, out);
    if (decision->process) {
        buffer_add(out, TEXT(" for "));
        process_describe(text_of(decision->process->names), out);
    }
    if (denied && decision->detail) {
        buffer_add(out, TEXT(" ("));
        buffer_add_printable(out, text_of(decision->detail));
        buffer_add(out, TEXT(")"));
    }
    buffer_add(out, TEXT(": "));
    if (denied)
        suggest_line(&denial, out);
    else
        buffer_add_printable(out, text_of(decision->detail ? decision->detail : decision->error));
}

bool deny_message_flag(const struct log_decision *decision, struct buffer *out)
{
    struct refusal denial = denial_of(decision);
    return !verdict_passes(decision->verdict) && suggest_flag(&denial, out);
}
