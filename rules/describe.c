#include "rules/describe.h"

#include "base/hashmap.h"
#include "rules/layer.h"

#include <string.h>

#define NAMED_MAX 8 /* in one list */

/* A list with commas that is being appended to `out`. */
struct name_list {
    struct buffer *out;
    const char *before; /* appended before the first name */
    size_t count;
    struct hashmap seen;
};

/* The name must outlast the list. */
static void name_list_add(struct name_list *list, struct text name)
{
    if (hashmap_get(&list->seen, name))
        return;
    list->out->failed |= !hashmap_put(&list->seen, name, list);
    if (++list->count > NAMED_MAX)
        return;
    buffer_add(list->out, text_of(list->count > 1 ? ", " : list->before));
    buffer_add_printable(list->out, name);
}

/* Returns whether it had any name. */
static bool name_list_end(struct name_list *list)
{
    if (list->count > NAMED_MAX)
        buffer_format(list->out, " and %zu more", list->count - NAMED_MAX);
    hashmap_free(&list->seen, NULL);
    return list->count > 0;
}

static void add_values(struct buffer *out, const char *before, const struct policy *policy,
                       enum run_key key)
{
    struct name_list list = {.out = out, .before = before};
    const char *value;
    for (size_t i = 0; (value = policy_run_value(policy, key, i)); i++)
        name_list_add(&list, text_of(strcmp(value, RUN_PROJECT) == 0 ? "the project" : value));
    name_list_end(&list);
}

/* Start *position at 0. */
static const struct rule *next_rule(const struct policy *policy, enum rule_list list,
                                    size_t *position)
{
    size_t index = (*position)++;
    for (size_t i = 0; i < policy->layer_count; i++) {
        if (index < policy->lists[list][i]->count)
            return rule_set_at(policy->lists[list][i], (uint32_t)index);
        index -= policy->lists[list][i]->count;
    }
    return NULL;
}

static size_t count_rules(const struct policy *policy, enum rule_list list)
{
    size_t count = 0;
    for (size_t i = 0; i < policy->layer_count; i++)
        count += policy->lists[list][i]->count;
    return count;
}

/* As it was written, with its wildcard and port. */
static struct text host_of(const struct rule *rule)
{
    struct text rest = text_of(rule->text);
    if (rule->methods.length)
        text_split(&rest, ' ');
    if (rule->has_scheme)
        rest = text_skip(rest, text_find_text(rest, TEXT("://")) + TEXT("://").length);
    rest = text_head(rest, text_find(rest, ' '));
    return rule->kind == HOST_RANGE && !rule->pattern.length ? rest : text_split(&rest, '/');
}

static bool has_lasting_home(const struct policy *policy)
{
    return policy_run_last(policy, RUN_HOME) || policy_run_last(policy, RUN_PRIVATE_HOME);
}

static bool names_paths(const struct policy *policy)
{
    return policy_run_last(policy, RUN_WRITE) || policy_run_last(policy, RUN_READ);
}

static bool confines_files(const struct policy *policy)
{
    return names_paths(policy) || has_lasting_home(policy);
}

static void add_runtime(const struct policy *policy, struct buffer *out)
{
    buffer_add(out, TEXT("runtime: namespaces, seccomp and Landlock, on the host's kernel"));
    if (policy_run_switch(policy, RUN_ALLOW_MOUNTS))
        buffer_add(out, TEXT("; may mount, for a sandbox of its own"));
    add_values(out, "; publishes port ", policy, RUN_PUBLISH);
}

static void add_files(const struct policy *policy, struct buffer *out)
{
    if (!confines_files(policy))
        buffer_add(out, TEXT("\nfiles: not confined; reads and writes all that its user can"));
    else
        buffer_format(out, "\nfiles: the system is read-only; the home folder is private, and %s",
                      has_lasting_home(policy) ? "lasts" : "discarded");
    add_values(out, "; writes ", policy, RUN_WRITE);
    add_values(out, "; reads ", policy, RUN_READ);
    add_values(out, "; cannot read ", policy, RUN_HIDE);
}

/* Adds the hosts of the allow rules that are, or are not, for a whole host. */
static void add_hosts(struct buffer *out, const char *before, const struct policy *policy,
                      bool whole)
{
    struct name_list list = {.out = out, .before = before};
    size_t position = 0;
    for (const struct rule *rule; (rule = next_rule(policy, LIST_ALLOW, &position));)
        if (rule_is_l7(rule) != whole)
            name_list_add(&list, host_of(rule));
    name_list_end(&list);
}

static void add_egress(const struct policy *policy, struct buffer *out)
{
    buffer_format(out, "\negress: %s; all is logged",
                  policy_mode(policy) == MODE_AUDIT ? "audit mode, so any public host is allowed"
                                                    : "denied by default");
    add_hosts(out, "; anything to ", policy, true);
    add_hosts(out, "; some requests to ", policy, false);
    if (policy_asks(policy))
        buffer_add(out, TEXT("; what a person approves"));
    add_values(out, "; the host's port ", policy, RUN_HOST_PORT);
    add_values(out, "; the host's socket ", policy, RUN_SOCKET);
    if (count_rules(policy, LIST_INTERNAL))
        buffer_format(out, "; internal ranges: %zu", count_rules(policy, LIST_INTERNAL));
    if (count_rules(policy, LIST_DENY))
        buffer_format(out, "; deny rules: %zu", count_rules(policy, LIST_DENY));
}

static void add_credentials(const struct policy *policy, struct buffer *out)
{
    buffer_add(out, TEXT("\ncredentials: "));
    for (size_t i = 0; i < policy_secret_count(policy); i++) {
        struct secret secret = policy_secret(policy, i);
        struct name_list hosts = {.out = out, .before = " stays outside, and goes only to "};
        buffer_add(out, text_of(secret.name));
        for (uint32_t j = 0; j < secret.to->count; j++)
            name_list_add(&hosts, host_of(rule_set_at(secret.to, j)));
        name_list_end(&hosts);
        buffer_add(out, TEXT("; "));
    }
    if (!policy_secret_count(policy))
        buffer_add(out, TEXT("none is kept outside; "));
    if (has_lasting_home(policy))
        buffer_add(out, TEXT("a login made inside is readable inside; "));
    if (!policy_run_switch(policy, RUN_CLEAR_ENV)) {
        buffer_add(out, TEXT("the rest of the environment is passed in"));
        return;
    }
    struct name_list passed = {.out = out, .before = ", except for "};
    const char *value;
    buffer_add(out, TEXT("the environment is cleared"));
    for (size_t i = 0; (value = policy_run_value(policy, RUN_ENV, i)); i++)
        if (!text_has(text_of(value), '='))
            name_list_add(&passed, text_of(value));
    name_list_end(&passed);
}

/* Inference with no hosted tool, or reading, at a model's API that takes only the user's key. */
static bool reaches_only_own_model(const struct policy *policy, const struct rule *rule)
{
    struct text methods = rule_part(rule, rule->methods);
    bool is_narrow = rule->api == API_INFERENCE
                         ? text_equal(rule_part(rule, rule->names), TEXT("none"))
                         : rule->pattern.length && (text_equal(methods, TEXT("GET")) ||
                                                    text_equal(methods, TEXT("GET,HEAD")));
    struct destination to = {0};
    struct text host = host_of(rule);
    if (!is_narrow || rule->kind != HOST_NAME || !host_parse(text_split(&host, ':'), &to.host) ||
        !policy_has_model_at(policy, &to.host))
        return false;
    for (size_t i = 0; i < policy_secret_count(policy); i++) {
        struct secret secret = policy_secret(policy, i);
        if (secret_is_exclusive_at(&secret, &to))
            return true;
    }
    return false;
}

/* Any other request counts, since even a GET carries data in its URL. */
static bool add_ways_out(const struct policy *policy, struct buffer *out)
{
    struct name_list list = {.out = out, .before = "yes ("};
    if (policy_mode(policy) == MODE_AUDIT)
        name_list_add(&list, TEXT("any public host"));
    if (policy_asks(policy))
        name_list_add(&list, TEXT("what a person approves"));
    if (policy_run_last(policy, RUN_SOCKET) || policy_run_last(policy, RUN_HOST_PORT) ||
        policy_run_last(policy, RUN_PUBLISH))
        name_list_add(&list, TEXT("programs on the host"));
    if (!confines_files(policy))
        name_list_add(&list, TEXT("files that run later"));
    size_t position = 0;
    for (const struct rule *rule; (rule = next_rule(policy, LIST_ALLOW, &position));)
        if (!reaches_only_own_model(policy, rule))
            name_list_add(&list, host_of(rule));
    if (name_list_end(&list))
        buffer_add_byte(out, ')');
    else
        buffer_add(out, text_of(count_rules(policy, LIST_ALLOW)
                                    ? "no (only the model's API, with your key)"
                                    : "no"));
    return list.count > 0;
}

/* NULL if the command can reach none. */
static const char *private_data(const struct policy *policy)
{
    if (!confines_files(policy))
        return "all of its user's files";
    if (names_paths(policy))
        return "the named paths";
    if (!policy_run_switch(policy, RUN_CLEAR_ENV))
        return "the environment";
    return policy_secret_count(policy) ? "what its secrets give access to" : NULL;
}

/* No policy can tell that a project's files or a prompt are to be trusted. */
static void add_risk(const struct policy *policy, struct buffer *out)
{
    CLEANUP(buffer_free) struct buffer ways = BUFFER(POLICY_TEXT_MAX);
    bool has_way_out = add_ways_out(policy, &ways);
    bool has_network_input =
        has_way_out && (count_rules(policy, LIST_ALLOW) > 0 || policy_mode(policy) == MODE_AUDIT ||
                        policy_asks(policy));
    const char *data = private_data(policy);
    buffer_format(out, "\nrisk: %s; private data: ",
                  data && has_way_out ? "all three are present" : "not all three are present");
    if (data)
        buffer_format(out, "yes (%s)", data);
    else
        buffer_add(out, TEXT("no"));
    buffer_format(out, "; untrusted input: %s; a way out: %.*s\n",
                  has_network_input ? "yes (the allowed hosts)" : "assumed (its files and input)",
                  TEXT_ARGUMENTS(buffer_text(&ways)));
    out->failed |= ways.failed;
}

void policy_describe(const struct policy *policy, struct buffer *out)
{
    add_runtime(policy, out);
    add_files(policy, out);
    add_egress(policy, out);
    add_credentials(policy, out);
    add_risk(policy, out);
}
