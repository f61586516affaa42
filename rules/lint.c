#include "rules/lint.h"

#include "rules/addr_class.h"
#include "rules/glob.h"
#include "rules/layer.h"
#include "rules/loopback.h"
#include "rules/method.h"
#include "rules/psl.h"

#include <netinet/in.h>
#include <stdarg.h>
#include <stdio.h>

/* The work of one search for a rule that covers another, so that `check` takes linear time. */
#define LINT_STEPS_MAX 20000

struct lint {
    const struct policy *policy;
    const struct policy *only; /* if set, its rules are checked, against `policy` */
    lint_listener *listener;
    void *context;
    size_t count;
    bool has_gateway; /* the clients are known to be in a sandbox, with a loopback of its own */
    bool warned_of_block_list;
    const struct rule *undone;   /* the last rule reported as undoing a preset */
    const char *loopback_preset; /* the source of the last rule reported as naming the loopback */
};

/* A host that stands for all those of a rule, to search with. False if the name is too long. */
static bool rule_sample_host(const struct rule *rule, struct host *host)
{
    if (rule->kind == HOST_RANGE) {
        host_from_address(&rule->range.first, host);
        return true;
    }
    /* Only a wildcard matches a star, so the rule's own stars stand for any bytes. */
    const char *label = rule->kind == HOST_BELOW ? "*." : rule->kind == HOST_ANY ? "*" : "";
    *host = (struct host){0};
    int length = snprintf(host->text, sizeof host->text, "%s%.*s", label,
                          TEXT_ARGUMENTS(rule_part(rule, rule->name)));
    host->length = (uint8_t)length;
    return length <= NAME_LENGTH_MAX;
}

/* `wide` is known to cover the sample host of `rule`. */
static bool covers_hosts(const struct rule *wide, const struct rule *rule)
{
    if (wide->kind == HOST_RANGE)
        return wide->range.prefix <= rule->range.prefix;
    return rule->kind == HOST_NAME || wide->kind != HOST_NAME;
}

static bool allow_covers_ports(const struct rule *wide, const struct rule *rule)
{
    if (!rule_names_ports(rule))
        return rule_speaks(wide, PORT_HTTP, PROTOCOL_HTTP) &&
               rule_speaks(wide, PORT_HTTPS, PROTOCOL_TLS);
    if (rule->ports.first < rule->ports.last && !port_range_covers(wide->ports, rule->ports))
        return false;
    /* A rule passes one protocol on all its ports but 80 and 443, so these stand for the rest. */
    const uint16_t samples[] = {rule->ports.first, rule->ports.first + 1, PORT_HTTP, PORT_HTTPS};
    for (size_t i = 0; i < ARRAY_LENGTH(samples); i++) {
        if (rule_has_port(rule, samples[i]) &&
            !rule_speaks(wide, samples[i], rule_protocol(rule, samples[i])))
            return false;
    }
    return true;
}

static bool deny_covers_ports(const struct rule *wide, const struct rule *rule, enum rule_list list)
{
    if (list == LIST_ALLOW && !rule_names_ports(rule))
        return rule_denies_port(wide, PORT_HTTP) && rule_denies_port(wide, PORT_HTTPS);
    return port_range_covers(rule_denied_ports(wide), rule_denied_ports(rule));
}

static bool covers_methods(const struct rule *wide, const struct rule *rule, bool denies,
                           struct budget *budget)
{
    struct conditions wide_conditions = rule_conditions(wide), conditions = rule_conditions(rule);
    if (!rule_is_l7(wide))
        return true;
    if (wide->api != API_NONE)
        return !denies && conditions_include(&wide_conditions, &conditions, budget);
    /* The path of a PUSH rule is not a request's. */
    if (rule->api == API_GIT)
        return false;
    if (rule->api == API_MCP && wide->methods.length > 0)
        return !denies && methods_have(rule_part(wide, wide->methods), TEXT("POST"));
    if (wide->methods.length == 0)
        return denies || (rule_is_l7(rule) &&
                          !methods_have(rule_part(rule, rule->methods), TEXT(METHOD_WEBSOCKET)));
    for (struct text methods = rule_part(rule, rule->methods); methods.length > 0;) {
        if (!methods_have(rule_part(wide, wide->methods), text_split(&methods, ',')))
            return false;
    }
    return rule->methods.length > 0;
}

/* The narrow pattern is matched as if it were a path, which is sound up to its first `**`. */
static bool covers_paths(struct text wide, struct text narrow, struct budget *budget)
{
    size_t star = text_find(narrow, MARK_DOUBLE_STAR);
    if (star == narrow.length)
        return narrow.length > 0 && glob_matches(wide, narrow, false, budget);
    return text_equal(wide, narrow) ||
           (wide.data[wide.length - 1] == MARK_DOUBLE_STAR &&
            glob_matches(wide, text_head(narrow, star - 1), false, budget));
}

static const struct rule *find_in_bucket(const struct rule *bucket, const struct rule *rule,
                                         bool denies, struct budget *budget)
{
    if (!bucket->paths)
        return bucket != rule && covers_methods(bucket, rule, denies, budget) ? bucket : NULL;
    struct path_search search = {
        .bucket = bucket, .folded = rule_part(rule, rule->folded), .budget = budget};
    for (const struct rule *wide; (wide = path_search_next(&search));) {
        if (wide != rule && covers_methods(wide, rule, denies, budget) &&
            covers_paths(rule_part(wide, wide->pattern), rule_part(rule, rule->pattern), budget))
            return wide;
    }
    return NULL;
}

/*
 * Another rule of `list` that matches everything that `rule`, of `own_list`, does; or NULL. It may
 * miss such a rule, but never returns one that does not cover `rule`.
 */
static const struct rule *rule_find_shadowing(const struct policy *policy, const struct rule *rule,
                                              enum rule_list own_list, enum rule_list list)
{
    struct host host;
    if (!rule_sample_host(rule, &host))
        return NULL;
    bool denies = list == LIST_DENY;
    struct budget budget = {LINT_STEPS_MAX};
    struct host_search search = policy_search(policy, list, &host, &budget);
    search.internal_only = own_list == LIST_ALLOW && !denies && rule->kind == HOST_RANGE &&
                           range_classify(&rule->range) != ADDRESS_PUBLIC;
    for (const struct rule *bucket; (bucket = host_search_next(&search));) {
        if (!covers_hosts(bucket, rule) || !(denies ? deny_covers_ports(bucket, rule, own_list)
                                                    : allow_covers_ports(bucket, rule)))
            continue;
        const struct rule *cover = find_in_bucket(bucket, rule, denies, &budget);
        if (cover)
            return cover;
    }
    return NULL;
}

PRINTF_LIKE(3, 4)
static void warn(struct lint *lint, const struct rule *rule, const char *format, ...)
{
    char problem[1024], line[2048];
    va_list values;
    va_start(values, format);
    (void)vsnprintf(problem, sizeof problem, format, values);
    va_end(values);
    const char *source = image_follow(&rule->source);
    if (rule->is_preset)
        (void)snprintf(line, sizeof line, "preset %s: %s", source, problem);
    else if (source)
        (void)snprintf(line, sizeof line, "%s:%u: %s", source, rule->line, problem);
    lint->listener(lint->context, source ? line : problem);
    lint->count++;
}

static void each_rule(struct lint *lint, enum rule_list list,
                      void (*check)(struct lint *, const struct rule *))
{
    const struct policy *checked = lint->only ? lint->only : lint->policy;
    for (size_t layer = 0; layer < checked->layer_count; layer++) {
        const struct rule_set *set = checked->lists[list][layer];
        for (uint32_t i = 0; i < set->count; i++)
            check(lint, rule_set_at(set, i));
    }
}

/* An allow rule for any bytes on another port of the same host, such as 22; not 80 or 443. */
static const struct rule *find_raw_port(const struct lint *lint, const struct rule *rule)
{
    struct host host;
    if (!rule_sample_host(rule, &host))
        return NULL;
    struct budget budget = {LINT_STEPS_MAX};
    struct host_search search = policy_search(lint->policy, LIST_ALLOW, &host, &budget);
    for (const struct rule *bucket; (bucket = host_search_next(&search));) {
        struct port_range ports = bucket->ports;
        bool is_web = ports.first == ports.last && protocol_of_port(ports.first) != PROTOCOL_TCP;
        if (rule_names_ports(bucket) && bucket->protocol == PROTOCOL_TCP && !is_web &&
            !port_range_covers(rule->ports, ports))
            return bucket;
    }
    return NULL;
}

static bool is_one_name(const struct rule *rule)
{
    return rule->kind == HOST_NAME && rule->suffix.length == rule->name.length;
}

/* Can a third party own a destination that the rule allows? */
static bool is_open(const struct rule *rule)
{
    if (rule->kind == HOST_RANGE)
        return range_classify(&rule->range) == ADDRESS_PUBLIC &&
               rule->range.prefix < (rule->range.first.version == 4 ? 16 : 32);
    char name[NAME_LENGTH_MAX + 1];
    (void)snprintf(name, sizeof name, "%.*s", TEXT_ARGUMENTS(rule_part(rule, rule->suffix)));
    if (is_one_name(rule))
        return glob_fixed_prefix(rule_part(rule, rule->folded)).length == 0 && host_is_shared(name);
    return rule->suffix.length == 0 || suffix_is_shared(name);
}

static void check_missing_conditions(struct lint *lint, const struct rule *rule)
{
    struct text methods = rule_part(rule, rule->methods);
    bool is_push = methods_have(methods, TEXT("PUSH"));
    if (rule->api == API_NONE && (is_push || methods_have(methods, TEXT("MCP"))))
        warn(lint, rule, "'%s' has no condition, so it names the unusual HTTP method %s; add %s",
             rule->text, is_push ? "PUSH" : "MCP",
             is_push ? "ref=** for a git push to any branch" : "tool=* for any MCP tool");
}

static void check_methods(struct lint *lint, const struct rule *rule)
{
    check_missing_conditions(lint, rule);
    for (struct text methods = rule_part(rule, rule->methods); methods.length > 0;) {
        struct text method = text_split(&methods, ',');
        if (!method_is_known(method) && conditions_api(method) == API_NONE)
            warn(lint, rule, "'%s' names the unusual method %.*s; check its spelling", rule->text,
                 TEXT_ARGUMENTS(method));
    }
}

/* The preset that a rule came from, without what follows its name. */
static struct text preset_name(const struct rule *rule)
{
    const char *typed = image_follow(&rule->source);
    return (struct text){typed, strcspn(typed, ":@")};
}

/* Two different presets may share a host, and neither undoes the other by reading there. */
static bool undoes_preset(const struct rule *cover, const struct rule *rule)
{
    if (cover->is_preset && rule_is_l7(cover) &&
        !text_equal_nocase(preset_name(cover), preset_name(rule)))
        return false;
    return image_follow(&cover->source) != image_follow(&rule->source);
}

static bool is_inference_preset(const struct rule *rule)
{
    struct text narrowing =
        text_skip(text_of(image_follow(&rule->source)), preset_name(rule).length);
    return text_starts_nocase(narrowing, TEXT(":inference"));
}

static void check_preset_rule(struct lint *lint, const struct rule *rule, const struct rule *cover)
{
    if (!cover || !undoes_preset(cover, rule))
        cover = find_raw_port(lint, rule);
    if (!rule_is_l7(rule) || !cover || cover == lint->undone)
        return;
    lint->undone = cover;
    warn(lint, cover,
         "'%s' undoes the %spreset %s, which allows only '%s' and the like; "
         "remove or narrow it",
         cover->text, is_inference_preset(rule) ? "" : "read-only ",
         (const char *)image_follow(&rule->source), rule->text);
}

static bool is_writable(const struct rule *rule)
{
    for (struct text methods = rule_part(rule, rule->methods); methods.length > 0;) {
        if (!methods_have(TEXT("GET,HEAD,OPTIONS"), text_split(&methods, ',')))
            return true;
    }
    return rule->methods.length == 0;
}

/* Could a rule for the repository's host, or for its API's, move a ref with no push? */
static bool can_write_refs(const struct rule *rule)
{
    struct text pattern = rule_part(rule, rule->pattern), last = pattern;
    while (text_has(last, '/'))
        text_split(&last, '/');
    if (rule->api != API_NONE || text_is_among(last, "git-upload-pack batch"))
        return false;
    /* The route that commits a file ends in the file's name, which may be one of these. */
    bool is_discussion = text_is_among(last, "pulls merge_requests issues comments") &&
                         text_equal(rule_part(rule, rule->methods), TEXT("POST")) &&
                         !text_has(pattern, MARK_DOUBLE_STAR);
    return is_writable(rule) && !is_discussion;
}

/* Could it reach the provider's other routes, or a model with no body read? */
static bool can_reach_model(const struct rule *rule)
{
    return rule->api == API_NONE ? is_writable(rule)
                                 : rule->api == API_INFERENCE && rule->pattern.length == 0;
}

/* An allow rule for the host of `rule`, with `label` before it, that `undoes` holds for. */
static const struct rule *find_undoing(const struct lint *lint, const struct rule *rule,
                                       const char *label, bool (*undoes)(const struct rule *))
{
    struct host sample, host = {0};
    if (!rule_sample_host(rule, &sample) || (label[0] && sample.address.version))
        return NULL;
    int length = snprintf(host.text, sizeof host.text, "%s%s", label, sample.text);
    host.length = (uint8_t)size_min((size_t)length, NAME_LENGTH_MAX);
    struct budget budget = {LINT_STEPS_MAX};
    struct host_search search =
        policy_search(lint->policy, LIST_ALLOW, label[0] ? &host : &sample, &budget);
    for (const struct rule *bucket; (bucket = host_search_next(&search));) {
        struct bucket_walk walk = {.bucket = bucket, .budget = &budget};
        for (const struct rule *other; (other = bucket_walk_next(&walk));) {
            if (other != rule && undoes(other))
                return other;
        }
    }
    return NULL;
}

/* `cover` is an allow rule that passes the same requests unread, or NULL. */
static void check_conditions(struct lint *lint, const struct rule *rule, const struct rule *cover)
{
    static const char *const git_labels[] = {"", "api.", "ssh.", "altssh."};
    for (size_t i = 0; !cover && rule->api == API_GIT && i < ARRAY_LENGTH(git_labels); i++)
        cover = find_undoing(lint, rule, git_labels[i], can_write_refs);
    if (!cover && rule->api == API_INFERENCE)
        cover = find_undoing(lint, rule, "", can_reach_model);
    if (!cover)
        cover = find_raw_port(lint, rule);
    if (!cover || (rule->is_preset && cover == lint->undone))
        return;
    lint->undone = cover;
    warn(lint, cover, "'%s' undoes '%s': it can %s; remove or narrow it", cover->text, rule->text,
         rule->api == API_GIT   ? "change any ref, by a push, an API or ssh"
         : rule->api == API_MCP ? "call any tool"
                                : "upload files or use hosted tools");
}

static void check_loopback(struct lint *lint, const struct rule *rule)
{
    struct host host;
    struct address loopback = address_from_u32(INADDR_LOOPBACK);
    if (!rule_sample_host(rule, &host) || !host_is_loopback(&host) ||
        (host.address.version ? !lint->has_gateway
                              : policy_opens_loopback(lint->policy, &host, &loopback)))
        return;
    if (rule->is_preset && image_follow(&rule->source) == lint->loopback_preset)
        return;
    lint->loopback_preset = image_follow(&rule->source);
    char port[sizeof "65535"] = "PORT";
    if (rule_names_ports(rule) && rule->ports.first == rule->ports.last)
        (void)snprintf(port, sizeof port, "%u", rule->ports.first);
    warn(lint, rule,
         "'%s' names the sandbox's own loopback, which needs no rule; to reach the host's, use "
         "--host-port %s",
         rule->text, port);
}

static void check_allow(struct lint *lint, const struct rule *rule)
{
    const struct rule *deny = rule_find_shadowing(lint->policy, rule, LIST_ALLOW, LIST_DENY);
    const struct rule *cover = rule_find_shadowing(lint->policy, rule, LIST_ALLOW, LIST_ALLOW);
    check_methods(lint, rule);
    if (rule->is_from_block_list && !lint->warned_of_block_list)
        warn(lint, rule,
             "this line sends '%s' to 0.0.0.0, as block lists do, but --allow-file allows it; to "
             "block names, list them under deny",
             rule->text);
    lint->warned_of_block_list |= rule->is_from_block_list;
    if (rule->api != API_NONE && !deny && (!cover || cover->api == API_NONE))
        check_conditions(lint, rule, cover);
    else if (rule->is_preset)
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
    const struct rule *raw =
        rule_is_l7(rule) && !rule_names_ports(rule) ? find_raw_port(lint, rule) : NULL;
    check_methods(lint, rule);
    if (cover)
        warn(lint, rule, "the deny rule '%s' is shadowed by '%s'; remove it", rule->text,
             cover->text);
    else if (rule->api == API_GIT)
        check_conditions(lint, rule, NULL);
    else if (raw)
        warn(lint, rule,
             "the deny rule '%s' cannot see inside '%s', which passes any bytes; if "
             "that port speaks HTTP, allow it with https:// or http://",
             rule->text, raw->text);
}

/* False for a wildcard, since an allow rule may name one of the hosts that it matches. */
static bool is_unallowed(const struct lint *lint, const struct rule *rule)
{
    struct host host;
    return is_one_name(rule) && rule_sample_host(rule, &host) &&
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

static void check_beside_secret(struct lint *lint, const struct rule *rule)
{
    bool open = is_open(rule);
    if (open || (!rule->is_preset && is_writable(rule) && !is_for_secret(lint->policy, rule)))
        warn(lint, rule,
             "'%s' is %s egress beside the secret %s, so what the secret unlocks can be "
             "sent there; %s",
             rule->text, open ? "open" : "writable", policy_secret(lint->policy, 0).name,
             open ? "name the hosts that are needed" : "narrow it to GET,HEAD if you can");
}

static void check_secret(struct lint *lint, const struct secret *secret)
{
    if (policy_mode(lint->policy) == MODE_AUDIT)
        warn(lint, rule_set_at(secret->to, 0),
             "audit mode is open egress beside the secret %s; enforce "
             "the policy before giving it secrets",
             secret->name);
    for (uint32_t i = 0; i < secret->to->count; i++) {
        const struct rule *rule = rule_set_at(secret->to, i);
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

void policy_lint_for_run(const struct policy *policy, lint_listener *listener, void *context)
{
    struct lint lint = {
        .policy = policy, .listener = listener, .context = context, .has_gateway = true};
    each_rule(&lint, LIST_ALLOW, check_loopback);
    each_rule(&lint, LIST_ALLOW, check_missing_conditions);
    each_rule(&lint, LIST_DENY, check_missing_conditions);
}

static void check_granted(struct lint *lint, const struct rule *rule)
{
    const struct rule *deny = rule_find_shadowing(lint->policy, rule, LIST_ALLOW, LIST_DENY);
    if (rule->kind == HOST_RANGE && range_classify(&rule->range) == ADDRESS_METADATA)
        warn(lint, rule, "'%s' has no effect: metadata addresses can never be opened", rule->text);
    else if (deny)
        warn(lint, rule, "'%s' has no effect: the deny rule '%s' covers it; narrow that and reload",
             rule->text, deny->text);
    check_loopback(lint, rule);
    check_missing_conditions(lint, rule);
}

void policy_lint_granted(const struct policy *policy, const struct policy *granted,
                         bool has_gateway, lint_listener *listener, void *context)
{
    struct lint lint = {policy, granted, listener, context, .has_gateway = has_gateway};
    each_rule(&lint, LIST_ALLOW, check_granted);
}

static void check_revoked(struct lint *lint, const struct rule *rule)
{
    const struct rule *cover = rule_find_shadowing(lint->policy, rule, LIST_ALLOW, LIST_ALLOW);
    if (cover && !rule_find_shadowing(lint->policy, rule, LIST_ALLOW, LIST_DENY))
        warn(lint, cover, "'%s' still allows '%s'", cover->text, rule->text);
}

void policy_lint_revoked(const struct policy *policy, const struct policy *revoked,
                         lint_listener *listener, void *context)
{
    struct lint lint = {policy, revoked, listener, .context = context};
    each_rule(&lint, LIST_ALLOW, check_revoked);
}

size_t policy_lint(const struct policy *policy, lint_listener *listener, void *context)
{
    struct lint lint = {.policy = policy, .listener = listener, .context = context};
    each_rule(&lint, LIST_ALLOW, check_allow);
    each_rule(&lint, LIST_ALLOW, check_loopback);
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
