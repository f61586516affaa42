#include "rules/lint.h"

#include "rules/addr_class.h"
#include "rules/method.h"
#include "rules/psl.h"
#include "rules/shadow.h"

#include <stdarg.h>
#include <stdio.h>

struct lint {
    const struct policy *policy;
    lint_listener *listener;
    void *context;
    size_t count;
    const struct rule *undone; /* the last rule that was said to undo a preset */
};

PRINTF_LIKE(3, 4)
static void warn(struct lint *lint, const struct rule *rule, const char *format, ...)
{
    char problem[1024], line[2048];
    va_list values;
    va_start(values, format);
    (void)vsnprintf(problem, sizeof problem, format, values);
    va_end(values);
    const struct origin *origin = &rule->origin;
    if (origin->is_preset)
        (void)snprintf(line, sizeof line, "preset %s: %s", origin->name, problem);
    else if (origin->name)
        (void)snprintf(line, sizeof line, "%s:%u: %s", origin->name, origin->line, problem);
    lint->listener(lint->context, origin->name ? line : problem);
    lint->count++;
}

static void each_rule(struct lint *lint, enum rule_list list,
                      void (*check)(struct lint *, const struct rule *))
{
    for (size_t layer = 0; layer < lint->policy->layer_count; layer++) {
        const struct rule_set *set = lint->policy->lists[list][layer];
        for (uint32_t i = 0; i < set->count; i++)
            check(lint, set->rules[i]);
    }
}

static struct search search_allows(const struct lint *lint, const struct host *host)
{
    return (struct search){.sets = lint->policy->lists[LIST_ALLOW],
                           .set_count = lint->policy->layer_count,
                           .host = host};
}

/* An allow rule for any bytes on a port of the same host, such as 22, that is not the web's. */
static const struct rule *find_side_door(const struct lint *lint, const struct rule *rule)
{
    struct host host;
    if (!rule_sample_host(rule, &host))
        return NULL;
    struct search search = search_allows(lint, &host);
    for (const struct rule *site; (site = search_next(&search));) {
        if (site->port != 0 && site->protocol == PROTOCOL_TCP && !rule_has_port(rule, site->port) &&
            protocol_of_port(site->port) == PROTOCOL_TCP)
            return site;
    }
    return NULL;
}

/* Can a stranger own a destination that it allows? */
static bool is_open(const struct rule *rule)
{
    if (rule->kind == HOST_RANGE)
        return range_classify(&rule->range) == ADDRESS_PUBLIC &&
               rule->range.prefix < (rule->range.first.version == 4 ? 16 : 32);
    char name[NAME_LENGTH_MAX + 1];
    (void)snprintf(name, sizeof name, "%.*s", TEXT_ARGUMENTS(rule->name));
    if (rule->kind == HOST_NAME)
        return rule->prefix.length == 0 && host_is_shared(name);
    return rule->kind == HOST_ANY || suffix_is_shared(name);
}

static void check_methods(struct lint *lint, const struct rule *rule)
{
    for (struct text methods = rule->methods; methods.length > 0;) {
        struct text method = text_split(&methods, ',');
        if (!method_is_known(method))
            warn(lint, rule, "'%s' names the unusual method %.*s; check its spelling", rule->text,
                 TEXT_ARGUMENTS(method));
    }
}

static void check_preset_rule(struct lint *lint, const struct rule *rule, const struct rule *cover)
{
    if (!cover || cover->origin.name == rule->origin.name)
        cover = find_side_door(lint, rule);
    if (!rule_is_narrow(rule) || !cover || cover == lint->undone)
        return;
    lint->undone = cover;
    warn(lint, cover,
         "'%s' undoes the read-only preset %s, which allows only '%s' and the like; "
         "remove or narrow it",
         cover->text, rule->origin.name, rule->text);
}

static void check_allow(struct lint *lint, const struct rule *rule)
{
    const struct rule *deny = rule_find_shadowing(lint->policy, rule, LIST_ALLOW, LIST_DENY);
    const struct rule *cover = rule_find_shadowing(lint->policy, rule, LIST_ALLOW, LIST_ALLOW);
    check_methods(lint, rule);
    if (rule->origin.is_preset)
        check_preset_rule(lint, rule, cover);
    else if (rule->kind == HOST_RANGE && range_classify(&rule->range) == ADDRESS_METADATA)
        warn(lint, rule, "'%s' is unreachable: metadata addresses can never be opened; remove it",
             rule->text);
    else if (deny)
        warn(lint, rule, "'%s' is unreachable: the deny rule '%s' covers it; remove one of them",
             rule->text, deny->text);
    else if (cover)
        warn(lint, rule,
             "'%s' is shadowed by '%s', which allows all that it does; remove one of "
             "them",
             rule->text, cover->text);
    if (is_open(rule))
        warn(lint, rule,
             "'%s' covers shared hosting or a public suffix, where anyone can receive "
             "data; name the hosts or buckets that are needed",
             rule->text);
}

static void check_deny(struct lint *lint, const struct rule *rule)
{
    const struct rule *cover = rule_find_shadowing(lint->policy, rule, LIST_DENY, LIST_DENY);
    const struct rule *door =
        rule_is_narrow(rule) && rule->port == 0 ? find_side_door(lint, rule) : NULL;
    check_methods(lint, rule);
    if (cover)
        warn(lint, rule, "the deny rule '%s' is shadowed by '%s'; remove it", rule->text,
             cover->text);
    else if (door)
        warn(lint, rule,
             "the deny rule '%s' cannot see inside '%s', which passes any bytes; if "
             "that port speaks HTTP, allow it with https:// or http://",
             rule->text, door->text);
}

/* Wildcards are given the benefit of the doubt: an allow rule may name a host below them. */
static bool is_unallowed(const struct lint *lint, const struct rule *rule)
{
    struct host host;
    return rule->kind == HOST_NAME && rule_sample_host(rule, &host) &&
           !verdict_passes(policy_judge_name(lint->policy, &host));
}

static void check_internal(struct lint *lint, const struct rule *entry)
{
    if (range_classify(&entry->range) == ADDRESS_METADATA)
        warn(lint, entry,
             "internal '%s' is unreachable: metadata addresses can never be opened; "
             "remove it",
             entry->text);
    else if (is_unallowed(lint, entry))
        warn(lint, entry, "internal '%s' allows nothing by itself; add an allow rule for the name",
             entry->text);
}

static bool is_for_secret(const struct policy *policy, const struct rule *rule)
{
    struct destination to = {0};
    for (size_t i = 0; i < policy_secret_count(policy) && rule_sample_host(rule, &to.host); i++) {
        struct secret secret = policy_secret(policy, i);
        if (secret_has_host(&secret, &to))
            return true;
    }
    return false;
}

static bool is_writable(const struct rule *rule)
{
    for (struct text methods = rule->methods; methods.length > 0;) {
        if (!methods_have(TEXT("GET,HEAD,OPTIONS"), text_split(&methods, ',')))
            return true;
    }
    return rule->methods.length == 0;
}

static void check_beside_secret(struct lint *lint, const struct rule *rule)
{
    bool open = is_open(rule);
    if (open ||
        (!rule->origin.is_preset && is_writable(rule) && !is_for_secret(lint->policy, rule)))
        warn(lint, rule,
             "'%s' is %s egress beside the secret %s, so what the secret unlocks can be "
             "sent there; %s",
             rule->text, open ? "open" : "writable", policy_secret(lint->policy, 0).name,
             open ? "name the hosts that are needed" : "narrow it to GET,HEAD if you can");
}

static void check_secret(struct lint *lint, const struct secret *secret)
{
    if (policy_mode(lint->policy) == MODE_AUDIT)
        warn(lint, secret->to->rules[0],
             "audit mode is open egress beside the secret %s; enforce "
             "the policy before giving it secrets",
             secret->name);
    for (uint32_t i = 0; i < secret->to->count; i++) {
        const struct rule *rule = secret->to->rules[i];
        if (is_open(rule))
            warn(lint, rule,
                 "the secret %s goes to '%s', where anyone can receive it; name its "
                 "hosts",
                 secret->name, rule->text);
        else if (is_unallowed(lint, rule))
            warn(lint, rule,
                 "the secret %s goes to '%s', which is unreachable: a secret allows "
                 "nothing by itself; add an allow rule",
                 secret->name, rule->text);
    }
}

size_t policy_lint(const struct policy *policy, lint_listener *listener, void *context)
{
    struct lint lint = {.policy = policy, .listener = listener, .context = context};
    each_rule(&lint, LIST_ALLOW, check_allow);
    each_rule(&lint, LIST_DENY, check_deny);
    each_rule(&lint, LIST_INTERNAL, check_internal);
    for (size_t i = 0; i < policy_secret_count(policy); i++) {
        struct secret secret = policy_secret(policy, i);
        check_secret(&lint, &secret);
    }
    if (policy_secret_count(policy) > 0)
        each_rule(&lint, LIST_ALLOW, check_beside_secret);
    return lint.count;
}
