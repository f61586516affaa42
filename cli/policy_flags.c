#include "cli/policy_flags.h"

#include "base/utf8.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const struct flag policy_flags[] = {
    {"agent", "NAME|FILE", false, "start from this agent's profile; postern presets lists them"},
    {"policy", "FILE", false, "read this policy file; the other flags add to it"},
    {"allow", "RULE", true, "allow [METHOD,... ][SCHEME://]HOST[:PORT][/PATH][ KEY=VALUE]"},
    {"deny", "RULE", true, "deny this, whatever else allows it"},
    {"allow-file", "FILE", true, "allow the rules in this file, one a line"},
    {"preset", "NAME", true, "allow a built-in set of rules; postern presets lists them"},
    {"internal", "NAME=CIDR", true, "let NAME resolve to these internal addresses"},
    {"secret", "VAR=RULE", true, "keep $VAR outside, and put it into requests that match RULE"},
    {"audit", NULL, false, "let through what no rule allows, and log it"},
    {"ask", NULL, false, "hold what no rule allows until a person answers; see postern ask"},
    {"inspect", NULL, false, "open all TLS, so that every request is logged"},
    {NULL, NULL, false, NULL},
};

/* Symbolic links are not resolved, so that a reload follows a link that has been changed. */
static json_t *value_make(const struct flag *flag, const char *value, struct error *error)
{
    CLEANUP(buffer_free) struct buffer text = BUFFER(POLICY_TEXT_MAX);
    if (strcmp(flag->value, "FILE") == 0 && value[0] != '/') {
        CLEANUP(pointer_free) char *folder = getcwd(NULL, 0);
        if (!folder) {
            error_system(error, "cannot find the folder that %s is in", value);
            return NULL;
        }
        buffer_format(&text, "%s/", strcmp(folder, "/") == 0 ? "" : folder);
    }
    buffer_add(&text, text_of(value));
    if (!value[0] || !utf8_valid(buffer_text(&text))) {
        error_set(error, "the value of --%s is empty or not UTF-8; write --%s %s", flag->name,
                  flag->name, flag->value);
        return NULL;
    }
    json_t *string = json_string(buffer_string(&text));
    if (!string)
        error_memory(error);
    return string;
}

static bool add_flag(json_t *sources, const struct flag *flag, const char *value,
                     struct error *error)
{
    static const struct flag agent_file = {"agent-file", "FILE", false, NULL};
    if (strcmp(flag->name, "agent") == 0 && strpbrk(value, "/."))
        flag = &agent_file;
    json_t *made = flag->value ? value_make(flag, value, error) : json_true();
    if (!made)
        return false;
    if (!flag->repeats)
        return json_object_set_new(sources, flag->name, made) == 0 || error_memory(error);
    if (!json_object_get(sources, flag->name))
        json_object_set_new(sources, flag->name, json_array());
    return json_array_append_new(json_object_get(sources, flag->name), made) == 0 ||
           error_memory(error);
}

json_t *policy_flags_sources(const struct arguments *arguments, struct error *error)
{
    json_auto_t *sources = json_object();
    if (!sources) {
        error_memory(error);
        return NULL;
    }
    for (const struct flag *flag = policy_flags; flag->name; flag++) {
        size_t position = 0;
        for (const char *value; (value = arguments_next(arguments, flag->name, &position));) {
            if (!add_flag(sources, flag, value, error))
                return NULL;
        }
    }
    return json_incref(sources);
}

struct policy *policy_flags_load(const struct arguments *arguments, struct error *error)
{
    json_auto_t *sources = policy_flags_sources(arguments, error);
    return sources ? policy_from_sources(sources, error) : NULL;
}
