#include "base/random.h"
#include "cli/command.h"
#include "cli/policy_flags.h"
#include "cli/workload_flags.h"
#include "rules/conditions.h"
#include "rules/gates.h"
#include "rules/method.h"
#include "rules/secret.h"
#include "rules/suggest.h"
#include "rules/url.h"
#include "supervisor/files/files.h"

#include <stdlib.h>
#include <string.h>

#define ANSWER_SIZE_MAX (256 * 1024)

struct explanation {
    struct refusal outcome;
    enum gate gate;
    bool inspected;         /* with no destination if the URL itself is refused */
    enum request_api reads; /* what the body would be read as, if the question named no action */
    struct buffer advice;
    const char *secrets[SECRETS_MAX + 1];
};

static void add_json_field(struct buffer *out, const char *key, struct text value)
{
    buffer_format(out, ",\"%s\":", key);
    if (value.length > 0)
        buffer_add_json(out, value);
    else
        buffer_add(out, TEXT("null"));
}

static void add_json(const struct explanation *answer, struct buffer *out)
{
    const struct refusal *outcome = &answer->outcome;
    buffer_format(out, "{\"decision\":\"%s\",\"reason\":\"%s\"",
                  decision_name(outcome->verdict.decision), reason_name(outcome->verdict.reason));
    add_json_field(out, "rule", text_of(outcome->verdict.rule));
    if (outcome->to)
        buffer_format(out, ",\"host\":\"%s\",\"port\":%u,\"proto\":\"%s\"", outcome->to->host.text,
                      outcome->to->port, protocol_name(outcome->to->protocol));
    else
        buffer_add(out, TEXT(",\"host\":null,\"port\":null,\"proto\":null"));
    add_json_field(out, "gate", text_of(gate_name(answer->gate)));
    add_json_field(out, "advice", buffer_text(&answer->advice));
    if (answer->reads != API_NONE)
        add_json_field(out, "reads_body", text_of(api_name(answer->reads)));
    buffer_format(out, ",\"inspected\":%s,\"secrets\":[", answer->inspected ? "true" : "false");
    for (size_t i = 0; answer->secrets[i]; i++)
        buffer_format(out, "%s\"%s\"", i > 0 ? "," : "", answer->secrets[i]);
    buffer_add(out, TEXT("]}\n"));
}

static void add_words(const struct explanation *answer, struct buffer *out)
{
    static const char *const words[] = {
        [DECISION_DENY] = "denied",
        [DECISION_ALLOW] = "allowed",
        [DECISION_AUDIT] = "allowed, by audit mode only",
    };
    const struct refusal *outcome = &answer->outcome;
    buffer_format(out, "%s\n", words[outcome->verdict.decision]);
    if (outcome->to) {
        buffer_add(out, TEXT("  to      "));
        host_add(out, &outcome->to->host);
        buffer_format(out, ":%u, %s%s\n", outcome->to->port, protocol_name(outcome->to->protocol),
                      answer->inspected ? ", inspected" : "");
    }
    buffer_format(out, "  reason  %s, at the %s gate\n", reason_name(outcome->verdict.reason),
                  gate_name(answer->gate));
    if (outcome->verdict.rule)
        buffer_format(out, "  rule    %s\n", outcome->verdict.rule);
    for (size_t i = 0; answer->secrets[i]; i++)
        buffer_format(out, "  secret  %s\n", answer->secrets[i]);
    if (buffer_length(&answer->advice) > 0)
        buffer_format(out, "  why     %.*s\n", TEXT_ARGUMENTS(buffer_text(&answer->advice)));
    if (answer->reads != API_NONE)
        buffer_format(out, "  if      its body passes; ask with %s URL %s=NAME\n",
                      conditions_method(answer->reads), answer->reads == API_GIT ? "ref" : "tool");
    if (verdict_passes(outcome->verdict) && !outcome->address)
        buffer_add(out, TEXT("  if      it resolves to a public address; --addr tries another\n"));
}

static void answer_fill(const struct policy *policy, struct explanation *answer)
{
    const struct refusal *outcome = &answer->outcome;
    if (outcome->verdict.decision != DECISION_ALLOW)
        suggest_line(outcome, &answer->advice);
    if (!verdict_passes(outcome->verdict) || !answer->inspected)
        return;
    for (size_t i = 0, used = 0; i < policy_secret_count(policy); i++) {
        struct secret secret = policy_secret(policy, i);
        if (secret_matches(&secret, outcome->to, outcome->request))
            answer->secrets[used++] = secret.name;
    }
}

static int answer_print(const struct arguments *arguments, struct explanation *answer)
{
    CLEANUP(buffer_free) struct buffer out = BUFFER(ANSWER_SIZE_MAX);
    (arguments_has(arguments, "json") ? add_json : add_words)(answer, &out);
    buffer_free(&answer->advice);
    if (!output_write(&out))
        return EXIT_USAGE;
    return verdict_passes(answer->outcome.verdict) ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* What was typed: [METHOD] URL [KEY=VALUE...]. */
struct explain_question {
    struct text method, target;
    struct conditions conditions;
    const struct address *address;
};

/* Judges the request for each name in the list, and keeps the first that is not allowed. */
static bool judge_names(const struct policy *policy, const struct gates_input *input,
                        struct request_info *request, struct action list, struct buffer *name,
                        struct gates_result *result)
{
    while (list.name.length > 0 && result->verdict.decision == DECISION_ALLOW) {
        buffer_truncate(name, 0);
        if (!conditions_literal(request->api, text_split(&list.name, ','), name))
            return false;
        request->action = (struct action){list.kind, buffer_text(name)};
        *result = gates_judge(policy, input);
    }
    return true;
}

/*
 * Leaves the deciding action in `request`, with its name stored in `name`. Returns false for a
 * wildcard.
 */
static bool judge_conditions(const struct policy *policy, const struct gates_input *input,
                             const struct conditions *conditions, struct request_info *request,
                             struct buffer *name, struct gates_result *result)
{
    enum action_kind kind = conditions->api != API_GIT ? ACTION_TOOL
                            : conditions->deletes      ? ACTION_DELETE_REF
                                                       : ACTION_UPDATE_REF;
    result->verdict.decision = DECISION_ALLOW;
    return judge_names(policy, input, request, (struct action){kind, conditions->names}, name,
                       result) &&
           judge_names(policy, input, request,
                       (struct action){ACTION_METHOD, conditions->rpc_methods}, name, result);
}

static int explain(const struct arguments *arguments, const struct policy *policy,
                   const struct explain_question *question)
{
    CLEANUP(buffer_free) struct buffer path = BUFFER(ANSWER_SIZE_MAX);
    CLEANUP(buffer_free) struct buffer name = BUFFER(ANSWER_SIZE_MAX);
    struct text method = question->method, target = question->target;
    enum request_api api = question->conditions.api;
    struct explanation answer = {.advice = BUFFER(ADVICE_LENGTH_MAX)};
    struct url url;
    struct error error;
    if (!url_parse(target, &url, &error)) {
        answer.outcome.verdict = verdict_deny(REASON_BAD_REQUEST);
        buffer_add(&answer.advice, text_of(error.message));
        return answer_print(arguments, &answer);
    }
    bool is_upgrade = text_equal(method, TEXT(METHOD_WEBSOCKET));
    struct request_info request = {
        .method = method.length > 0 && !is_upgrade ? method : TEXT("GET"),
        .path = url.path,
        .websocket = url.websocket || is_upgrade,
        .has_body = arguments_has(arguments, "body"),
    };
    if (text_ends(target, TEXT(GIT_DISCOVERY_ROUTE GIT_DISCOVERY_QUERY)))
        request.api = API_GIT;
    if (api != API_NONE) {
        buffer_add(&path, url.path);
        if (api == API_GIT && !text_ends(url.path, TEXT(GIT_PUSH_ROUTE)))
            buffer_add(&path, text_skip(TEXT(GIT_PUSH_ROUTE), text_ends(url.path, TEXT("/"))));
        request = (struct request_info){
            .method = TEXT("POST"), .path = buffer_text(&path), .has_body = true, .api = api};
    }
    bool is_raw = url.to.protocol == PROTOCOL_TCP;
    if (is_raw && (method.length > 0 || url.path.length > 1))
        return arguments_misuse(arguments,
                                "a method or path needs http:// or https:// on this port");
    struct gates_input input = {
        .to = &url.to,
        .request = is_raw ? NULL : &request,
        .address = url.to.host.address.version != 0 ? &url.to.host.address : question->address,
    };
    struct gates_result result = gates_judge(policy, &input);
    if (api != API_NONE &&
        !judge_conditions(policy, &input, &question->conditions, &request, &name, &result))
        return arguments_misuse(arguments, "ask about a ref, tool or method by name, with no *");
    if (api == API_NONE && result.gate == GATE_REQUEST && verdict_passes(result.verdict)) {
        struct request_info with_body = request;
        with_body.has_body |= text_equal(request.method, TEXT("POST"));
        answer.reads = policy_body_api(policy, &url.to, &with_body);
    }
    answer.outcome = (struct refusal){result.verdict, input.to, input.request, input.address};
    answer.gate = result.gate;
    answer.inspected = result.inspected;
    answer_fill(policy, &answer);
    return answer_print(arguments, &answer);
}

static bool is_path(struct text target)
{
    struct text first = text_split(&(struct text){target.data, target.length}, '/');
    return text_starts(target, TEXT("/")) || text_equal(first, TEXT(".")) ||
           text_equal(first, TEXT("..")) || text_equal(first, TEXT("~"));
}

static int path_answer_print(const struct arguments *arguments, const struct files_answer *answer)
{
    CLEANUP(buffer_free) struct buffer out = BUFFER(ANSWER_SIZE_MAX);
    if (arguments_has(arguments, "json")) {
        buffer_format(&out, "{\"access\":\"%s\"", answer->access);
        add_json_field(&out, "path", text_of(answer->path));
        add_json_field(&out, "why", text_of(answer->why));
        buffer_add(&out, TEXT("}\n"));
    } else {
        buffer_format(&out, "%s\n  path    ", answer->access);
        buffer_add_printable(&out, text_of(answer->path));
        buffer_format(&out, "\n  why     %s\n", answer->why);
    }
    if (!output_write(&out))
        return EXIT_USAGE;
    return strcmp(answer->access, "hidden") == 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int explain_path(const struct arguments *arguments)
{
    CLEANUP(files_flags_free) struct files_request request = {0};
    struct error error;
    struct files_answer answer;
    char id[9];
    random_hex(id, sizeof id);
    CLEANUP(policy_cleanup) struct policy *policy = policy_flags_load(arguments, &error);
    const struct files_run run = {.request = &request, .policy = policy, .id = id};
    if (policy && files_flags_read(arguments, &request, &error) &&
        files_explain(&run, arguments->operands[0], &answer, &error))
        return path_answer_print(arguments, &answer);
    warn_user("%s", error.message);
    return EXIT_USAGE;
}

static int explain_run(const struct arguments *arguments)
{
    if (arguments->operand_count == 1 && is_path(text_of(arguments->operands[0])))
        return explain_path(arguments);
    CLEANUP(buffer_free) struct buffer words = BUFFER(ANSWER_SIZE_MAX);
    CLEANUP(buffer_free) struct buffer conditions = BUFFER(ANSWER_SIZE_MAX);
    CLEANUP(buffer_free) struct buffer method = BUFFER(METHOD_LENGTH_MAX + 1);
    for (size_t i = 0; i < (size_t)arguments->operand_count; i++)
        buffer_format(&words, "%s ", arguments->operands[i]);
    if (words.failed)
        return arguments_misuse(arguments, "the URL is too long");
    struct text all = text_trim(buffer_text(&words));
    struct text target = text_head(all, conditions_find(all));
    struct text ending = text_skip(all, target.length);
    struct text typed =
        text_find(target, ' ') < text_find(target, '/') ? text_split(&target, ' ') : TEXT("");
    struct explain_question question = {.target = text_trim(target)};
    struct error error;
    if (ending.length > 0 && conditions_api(typed) == API_NONE)
        return arguments_misuse(arguments, "write PUSH, MCP or POST before a URL with conditions");
    if (ending.length > 0 &&
        !conditions_parse(conditions_api(typed), ending, &conditions, &question.conditions, &error))
        return arguments_misuse(arguments, "%s", error.message);
    if (ending.length > 0)
        typed = TEXT("POST");
    else if (text_is_among(typed, "PUSH MCP"))
        warn_user("warning: with no condition, %.*s is an unusual HTTP method; add %s=NAME",
                  TEXT_ARGUMENTS(typed), conditions_api(typed) == API_GIT ? "ref" : "tool");
    if (typed.length > 0 &&
        (text_has(typed, ',') || !methods_parse(typed, &method, &error) || method.failed))
        return arguments_misuse(arguments, "'%.*s' is not a method; write one, such as POST",
                                TEXT_ARGUMENTS(typed));
    if (arguments->operand_count > 2 && ending.length == 0)
        return arguments_misuse(arguments,
                                "after the URL, write only conditions, such as ref=main");
    question.method = buffer_text(&method);
    const char *supposed = arguments_value(arguments, "addr");
    struct address address;
    if (supposed && !address_parse(text_of(supposed), &address))
        return arguments_misuse(arguments, "--addr takes an IP address, not '%s'", supposed);
    CLEANUP(policy_cleanup) struct policy *policy = policy_flags_load(arguments, &error);
    if (!policy) {
        warn_user("%s", error.message);
        return EXIT_USAGE;
    }
    question.address = supposed ? &address : NULL;
    return explain(arguments, policy, &question);
}

static const struct flag flags[] = {
    {"addr", "IP", false, "suppose that the name resolves to this address"},
    {"body", NULL, false, "suppose that the request has a body"},
    {"json", NULL, false, "print one JSON object"},
    {NULL, NULL, false, NULL},
};

static const struct flag_group groups[] = {
    {"Policy", policy_flags}, {"Files", files_flags}, {"Explain", flags}, {NULL, NULL}};

const struct command command_explain = {
    .name = "explain",
    .operands = "[METHOD] URL [KEY=VALUE...] | PATH",
    .summary = "say what a policy would do with a URL or a path, and why",
    .description = "Touches no network. URL may also be HOST or HOST:PORT, and METHOD may be "
                   "WEBSOCKET. PUSH, MCP and POST take conditions, as in a rule. Exits 0 if it "
                   "would pass, 1 if it would be denied, and 2 if the policy or the usage is "
                   "wrong. A PATH starts with /, ./, ../ or ~, and exits 1 if a run would hide it.",
    .examples = "postern explain --preset github POST https://github.com/a/b/git-receive-pack\n"
                "postern explain --policy policy.yaml PUSH https://github.com/a/b ref=main\n"
                "postern explain --policy policy.yaml --addr 10.1.2.3 db.corp.example:5432",
    .groups = groups,
    .operands_least = 1,
    .operands_most = 4,
    .run = explain_run,
};
