#include "rules/suggest.h"

#include "rules/addr_class.h"
#include "rules/loopback.h"
#include "rules/method.h"
#include "rules/rule.h"
#include "rules/url_path.h"

#include <stdlib.h>
#include <string.h>

static const char *const explanations[REASON_COUNT] = {
    [REASON_NO_RULE] = "no rule allows it",
    [REASON_RULE] = "a rule allows it",
    [REASON_DENY_RULE] = "a deny rule forbids it",
    [REASON_METADATA] = "it is a cloud metadata or link-local address, which can never be opened",
    [REASON_INTERNAL] = "it is an internal address",
    [REASON_NAME_MISMATCH] = "the name dialled, the TLS server name and Host are absent or differ",
    [REASON_BAD_REQUEST] = "it is malformed or ambiguous",
    [REASON_WRONG_PROTOCOL] = "the port is open, but not for this protocol",
    [REASON_UNSUPPORTED] = "only TCP can be allowed, not UDP, QUIC or ICMP",
    [REASON_LIMIT] = ("a limit was reached: one under limits in the policy, or the work that one "
                      "verdict may take"),
    [REASON_CUT] = "the sandbox's network is cut; postern resume restores it",
    [REASON_SECRET_MISPLACED] = "it carries a secret's placeholder where that secret may not go",
    [REASON_OWN_CREDENTIAL] =
        ("this host takes only the secret; use its variable, or set `exclusive: false`"),
    [REASON_STALE_PLACEHOLDER] = ("it is not one of this sandbox's; remove the client's stored "
                                  "login, so that it uses the variable"),
    [REASON_LOOP] = "it is one of Postern's own ports",
    [REASON_CLIENT] = "the client's address is outside --clients",
    [REASON_HOST_PORT] = "--host-port allows it",
    [REASON_ASK_RULE] = "an ask rule covers it, so it needs a person's yes",
    [REASON_APPROVED] = "a person allowed it",
    [REASON_PUBLISH] = "--publish allows it",
    [REASON_PROVIDER_FETCH] = "it would make the model's provider connect somewhere",
};

void suggest_path_segment(struct text segment, struct buffer *out)
{
    for (size_t i = 0; i < segment.length; i++) {
        uint8_t byte = (uint8_t)segment.data[i];
        if (byte <= ' ' || byte >= 0x7f || strchr("*?#", byte))
            buffer_format(out, "%%%02X", byte);
        else
            buffer_add_byte(out, byte);
    }
}

static bool has_conditions(const struct request_info *request)
{
    return request && request->api != API_NONE && request->action.kind != ACTION_NONE;
}

static bool draft_method(const struct request_info *request, struct buffer *draft)
{
    /* Only a rule for any method passes these, and for "/" that would be the whole host. */
    if (request_has_override_or_body(request))
        return !request->websocket && request->path.length > 1;
    if (has_conditions(request)) {
        buffer_format(draft, "%s ", conditions_method(request->api));
        return text_equal(request->method, TEXT("POST"));
    }
    struct text method = request->websocket ? TEXT(METHOD_WEBSOCKET) : request->method;
    buffer_add(draft, method);
    buffer_add_byte(draft, ' ');
    return method.length > 0 && methods_allow(method, request);
}

/* For a push, the rule names the repository. */
static bool draft_conditions(const struct request_info *request, struct text path,
                             struct buffer *draft)
{
    if (request->api == API_GIT) {
        if (!text_ends(path, TEXT(GIT_PUSH_ROUTE)))
            return false;
        path.length -= strlen(GIT_PUSH_ROUTE);
    }
    buffer_add(draft, path);
    conditions_format_action(request->action, draft);
    /* A PUSH rule with no path would be for every repository. */
    return action_is_valid(request->action) && (request->api != API_GIT || path.length > 1);
}

static bool draft_rule(const struct destination *to, const struct request_info *request,
                       struct buffer *draft)
{
    struct path_variants variants;
    if (request && (path_find_variants(request->path, &variants) || !draft_method(request, draft)))
        return false;
    if (request || (to->port != 0 && to->protocol != protocol_of_port(to->port)))
        buffer_format(draft, "%s://", protocol_scheme(to->protocol));
    host_add(draft, &to->host);
    if (to->port != 0)
        buffer_format(draft, ":%u", to->port);
    if (has_conditions(request))
        return draft_conditions(request, path_text(&variants.sent), draft) && !draft->failed;
    if (request)
        buffer_add(draft, path_text(&variants.sent));
    return !draft->failed;
}

bool suggest_rule(const struct destination *to, const struct request_info *request,
                  struct buffer *out)
{
    const struct address *address = &to->host.address;
    CLEANUP(buffer_free) struct buffer draft = BUFFER(RULE_LENGTH_MAX);
    if ((address->version != 0 && address_classify(address) == ADDRESS_METADATA) ||
        !draft_rule(to, request, &draft))
        return false;
    struct error ignored;
    CLEANUP(pointer_free)
    struct rule *rule = rule_parse_with(buffer_text(&draft), NULL, host_parse_ascii, &ignored);
    if (rule)
        buffer_add(out, text_of(rule->text));
    return rule != NULL;
}

void suggest_shell_word(struct buffer *out, struct text word)
{
    bool is_plain = true;
    for (size_t i = 0; i < word.length; i++) {
        char byte = word.data[i];
        is_plain &= ascii_is_letter(byte) || ascii_is_digit(byte) || strchr("-_.:/=", byte);
    }
    if (is_plain) {
        buffer_add(out, word);
        return;
    }
    buffer_add_byte(out, '\'');
    for (size_t i = 0; i < word.length; i++) {
        /* A backslash stands outside the quotes too, since fish reads it inside them. */
        if (word.data[i] == '\'' || word.data[i] == '\\')
            buffer_format(out, "'\\%c'", word.data[i]);
        else
            buffer_add_byte(out, (uint8_t)word.data[i]);
    }
    buffer_add_byte(out, '\'');
}

static bool add_internal_flag(const struct refusal *refusal, struct buffer *out)
{
    const struct host *host = &refusal->to->host;
    if (!refusal->address || host->text[0] == '-')
        return false;
    struct address address = address_unwrap(refusal->address);
    buffer_format(out, "--internal %s=%s/%zu", host->text, address_format(&address).text,
                  address_size(&address) * 8);
    return true;
}

/* Whoever asks for loopback most likely means the sandbox's own, so no rule is suggested. */
static bool is_for_loopback(const struct refusal *refusal)
{
    enum reason reason = refusal->verdict.reason;
    return refusal->to && (reason == REASON_NO_RULE || reason == REASON_INTERNAL) &&
           (host_is_loopback(&refusal->to->host) ||
            (refusal->address && address_is_loopback(refusal->address)));
}

bool suggest_flag(const struct refusal *refusal, struct buffer *out)
{
    enum reason reason = refusal->verdict.reason;
    if (!refusal->to || is_for_loopback(refusal) ||
        (reason != REASON_NO_RULE && reason != REASON_INTERNAL && reason != REASON_WRONG_PROTOCOL &&
         reason != REASON_PROVIDER_FETCH))
        return false;
    if (reason == REASON_INTERNAL && refusal->to->host.address.version == 0)
        return add_internal_flag(refusal, out);
    CLEANUP(buffer_free) struct buffer rule = BUFFER(RULE_LENGTH_MAX);
    if (!suggest_rule(refusal->to, refusal->request, &rule) || rule.failed)
        return false;
    buffer_add(out, TEXT("--allow "));
    suggest_shell_word(out, buffer_text(&rule));
    return true;
}

static void add_cause(const struct refusal *refusal, struct buffer *out)
{
    const struct request_info *request = refusal->request;
    enum reason reason = refusal->verdict.reason;
    struct path_variants variants;
    const char *fault = reason == REASON_BAD_REQUEST && request
                            ? path_find_variants(request->path, &variants)
                            : NULL;
    if (fault) {
        buffer_format(out, "the path %s", fault);
    } else if (reason == REASON_DENY_RULE && refusal->verdict.rule) {
        buffer_add(out, TEXT("the deny rule '"));
        buffer_add_printable(out, text_of(refusal->verdict.rule));
        buffer_add(out, TEXT("' forbids it"));
    } else if (reason == REASON_UNSUPPORTED && request && request->websocket) {
        buffer_add(out, TEXT("the messages of a WebSocket to a model cannot be checked; use HTTP"));
    } else if (reason == REASON_ASK_RULE && refusal->verdict.rule) {
        buffer_add(out, TEXT("the ask rule '"));
        buffer_add_printable(out, text_of(refusal->verdict.rule));
        buffer_add(out, TEXT("' needs a person's yes"));
    } else if (reason == REASON_INTERNAL && refusal->address) {
        buffer_format(out, "%s is an internal address", address_format(refusal->address).text);
    } else {
        buffer_add(out, text_of(explanations[reason]));
    }
    if (reason == REASON_NO_RULE && request && request_has_override_or_body(request))
        buffer_format(out, " (%s needs a rule that names no method)",
                      request->overrides_method ? "a method override" : "a body on GET or HEAD");
}

static bool is_unread_push(const struct request_info *request)
{
    return request && !has_conditions(request) &&
           (request->api == API_GIT || text_ends(request->path, TEXT(GIT_PUSH_ROUTE)));
}

void suggest_line(const struct refusal *refusal, struct buffer *out)
{
    add_cause(refusal, out);
    if (is_for_loopback(refusal) && refusal->to->port)
        buffer_format(out,
                      "; for a server on the host's loopback, add --host-port %u to 'run', and "
                      "connect to localhost directly",
                      refusal->to->port);
    CLEANUP(buffer_free) struct buffer flag = BUFFER(ADVICE_LENGTH_MAX - 512);
    if (!suggest_flag(refusal, &flag) || flag.failed)
        return;
    buffer_add(out, TEXT("; to allow it, add "));
    buffer_add(out, buffer_text(&flag));
    if (refusal->verdict.reason == REASON_NO_RULE && refusal->to->port == 0)
        buffer_add(out, TEXT(" (with :PORT if that is not 80 or 443)"));
    if (refusal->verdict.reason == REASON_NO_RULE && is_unread_push(refusal->request))
        buffer_add(out, TEXT(" (for some branches only, write PUSH REPOSITORY ref=BRANCH)"));
    if (refusal->verdict.reason == REASON_WRONG_PROTOCOL && refusal->to->protocol == PROTOCOL_TCP)
        buffer_add(out, TEXT(" (unless a secret or a deny rule needs to see the requests)"));
}
