#include "rules/lint.h"
#include "rules/load.h"
#include "rules/rule.h"
#include "rules/suggest.h"
#include "tests/unit/properties.h"

#include <string.h>

/* The rule that is advised for a request allows it, and stays one printable line. */
static void check_advice(struct text path)
{
    struct destination to = {{.length = 1, .text = "h"}, 443, PROTOCOL_TLS};
    struct request_info request = {.method = TEXT("GET"), .path = path};
    CLEANUP(buffer_free) struct buffer advice = BUFFER(ADVICE_LENGTH_MAX);
    if (!suggest_rule(&to, &request, &advice))
        return;
    const char *rule = buffer_string(&advice);
    for (const char *byte = rule; *byte; byte++)
        INVARIANT(*byte >= ' ' && *byte <= '~' && *byte != '*');
    struct error error;
    CLEANUP(policy_cleanup) struct policy *policy = policy_from_rules(&rule, 1, &error);
    INVARIANT(policy && verdict_passes(policy_judge_request(policy, &to, &request)));
    CLEANUP(builder_free) struct policy_builder *builder = builder_new();
    INVARIANT(builder && builder_deny(builder, text_of(rule), &error));
    CLEANUP(policy_cleanup) struct policy *denying = builder_finish(&builder, &error);
    INVARIANT(denying && policy_judge_request(denying, &to, &request).reason == REASON_DENY_RULE);
}

bool property_rule(struct text input)
{
    struct error error;
    check_advice(text_skip(input, text_find(input, '/')));
    CLEANUP(pointer_free) struct rule *rule = rule_parse(input, &error);
    if (!rule)
        return false;
    CLEANUP(pointer_free) struct rule *again = rule_parse(text_of(rule->text), &error);
    INVARIANT(again && strcmp(again->text, rule->text) == 0);
    INVARIANT(again->size == rule->size &&
              memcmp(again->text, rule->text, rule->size - sizeof *rule) == 0);
    INVARIANT(again->kind == rule->kind && again->protocol == rule->protocol &&
              again->ports.first == rule->ports.first && again->ports.last == rule->ports.last);
    return true;
}

static void check_warning(UNUSED void *context, const char *warning)
{
    INVARIANT(warning[0] != '\0');
}

bool property_policy(struct text input)
{
    struct error error;
    CLEANUP(policy_cleanup) struct policy *policy = policy_parse(input, &error);
    if (!policy)
        return false;
    policy_lint(policy, check_warning, NULL);
    CLEANUP(buffer_free) struct buffer text = BUFFER(POLICY_TEXT_MAX);
    policy_serialize(policy, &text);
    CLEANUP(policy_cleanup) struct policy *again = policy_parse(buffer_text(&text), &error);
    struct digest digest;
    INVARIANT(again && policy_digest(again, &digest));
    INVARIANT(strcmp(digest.hex, digest_of(buffer_text(&text)).hex) == 0);
    return true;
}
