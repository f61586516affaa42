#include "proxy/exchange/local_reply.h"

#include "audit/deny_message.h"
#include "rules/suggest.h"
#include "wire/http/http1.h"

#include <string.h>

struct verdict local_reply_verdict(struct http_fault fault)
{
    return verdict_deny(fault.status == 503 || fault.status == 413 || fault.status == 408
                            ? REASON_LIMIT
                            : REASON_BAD_REQUEST);
}

unsigned local_reply_error_status(const char *error)
{
    return !error ? 403 : strcmp(error, "timeout") == 0 ? 504 : 502;
}

const char *local_reply_code(const struct log_decision *record)
{
    return verdict_passes(record->verdict) ? record->error : reason_name(record->verdict.reason);
}

static bool accepts_json(const struct message *request)
{
    const struct field *accept = message_find(request, TEXT("accept"));
    return accept && text_find_text(accept->value, TEXT("json")) < accept->value.length;
}

static void add_member(struct buffer *out, const char *key, struct text value)
{
    if (value.length == 0)
        return;
    buffer_format(out, ",\"%s\":", key);
    buffer_add_json(out, value);
}

static void compose_json(const struct log_decision *record, struct text words, struct buffer *out)
{
    CLEANUP(buffer_free) struct buffer flag = BUFFER(ADVICE_LENGTH_MAX);
    CLEANUP(buffer_free) struct buffer rule = BUFFER(ADVICE_LENGTH_MAX);
    buffer_add(out, TEXT("{\"message\":"));
    buffer_add_json(out, words);
    add_member(out, "decision", text_of(decision_name(record->verdict.decision)));
    add_member(out, verdict_passes(record->verdict) ? "error" : "reason",
               text_of(local_reply_code(record)));
    add_member(out, "rule", text_of(record->verdict.rule));
    if (record->to.host.length) {
        add_member(out, "host", host_text(&record->to.host));
        buffer_format(out, ",\"port\":%u", record->to.port);
        if (record->verdict.reason == REASON_NO_RULE &&
            suggest_rule(&record->to,
                         record->whole_host || !record->request.method.length ? NULL
                                                                              : &record->request,
                         &rule) &&
            !rule.failed)
            add_member(out, "missing_rule", buffer_text(&rule));
    }
    if (deny_message_flag(record, &flag) && !flag.failed)
        add_member(out, "flag", buffer_text(&flag));
    buffer_add(out, TEXT("}\n"));
}

bool local_reply_compose(const struct log_decision *record, unsigned status,
                         const struct message *request, struct message *reply, struct body *body)
{
    CLEANUP(buffer_free) struct buffer words = BUFFER(DENY_MESSAGE_MAX);
    CLEANUP(buffer_free) struct buffer content = BUFFER(8 * DENY_MESSAGE_MAX);
    bool json = accepts_json(request);
    buffer_add(&words, TEXT("postern: "));
    deny_message(record, &words);
    if (json)
        compose_json(record, buffer_text(&words), &content);
    else
        buffer_format(&content, "%.*s\nreason: %s\n", TEXT_ARGUMENTS(buffer_text(&words)),
                      local_reply_code(record));
    return !content.failed &&
           local_reply_fill(record, status,
                            json ? "application/json" : "text/plain; charset=us-ascii",
                            buffer_text(&content), request, reply, body);
}

bool local_reply_fill(const struct log_decision *record, unsigned status, const char *type,
                      struct text content, const struct message *request, struct message *reply,
                      struct body *body)
{
    *reply = (struct message){
        .status = status,
        .version = 11,
        .has_length = true,
        .length = content.length,
        .framing = text_equal(request->method, TEXT("HEAD")) ? FRAMING_NONE : FRAMING_LENGTH,
    };
    if (!message_add(reply, TEXT("Content-Type"), text_of(type)) ||
        !message_add(reply, TEXT("X-Content-Type-Options"), TEXT("nosniff")) ||
        !message_add(reply, TEXT("Cache-Control"), TEXT("no-store")) ||
        !message_add(reply, TEXT("X-Postern-Reason"), text_of(local_reply_code(record))))
        return false;
    body_start(body, reply);
    if (reply->framing == FRAMING_LENGTH)
        body_add(body, content);
    body_end(body);
    return !body->failed;
}

void local_reply_write(struct buffer *out, const struct log_decision *record, unsigned status)
{
    CLEANUP(message_free) struct message reply = {0};
    CLEANUP(body_free) struct body body = {0};
    out->failed |= !local_reply_compose(record, status, &(struct message){0}, &reply, &body);
    http1_write_response(out, &reply, FRAMING_LENGTH, true, 11);
    buffer_add(out, body_peek(&body));
}
