/* `grant` and `revoke`. */
#include "audit/learn/save.h"
#include "cli/api_client.h"
#include "cli/commands.h"
#include "cli/flag_values.h"
#include "supervisor/json_util.h"
#include "supervisor/sandbox/layers.h"

#include <stdlib.h>

static void put_list(json_t **body, const char *member, const struct arguments *arguments,
                     const char *flag)
{
    if (!arguments_has(arguments, flag))
        return;
    json_t *list = json_array();
    const char *given;
    for (size_t position = 0; (given = arguments_next(arguments, flag, &position));)
        json_collect(&list, json_string(given));
    json_put(body, member, list);
}

/*
 * Returns NULL on a usage error. A single rule is sent as `rule`, which older daemons also accept.
 */
static json_t *read_body(const struct arguments *arguments, struct error *error)
{
    size_t rule_count = arguments->operand_count - 1;
    if (!rule_count && !arguments_has(arguments, "preset") &&
        !arguments_has(arguments, "publish")) {
        error_set(error, "give a RULE after the NAME, or --preset or --publish");
        return NULL;
    }
    json_t *body = json_object();
    CLEANUP(json_release) json_t *rules = json_array();
    for (size_t i = 0; i < rule_count; i++)
        json_collect(&rules, json_string(arguments->operands[1 + i]));
    if (rule_count == 1)
        json_put(&body, "rule", json_incref(json_array_get(rules, 0)));
    else if (rule_count)
        json_put(&body, "rules", json_incref(rules));
    put_list(&body, "presets", arguments, "preset");
    put_list(&body, "publish", arguments, "publish");
    if (!body)
        error_set(error, "rules and presets must be UTF-8");
    return body;
}

/* Returns the reply, having printed its warnings. */
static json_t *post(const struct arguments *arguments, const char *path, json_t *body,
                    struct error *error)
{
    json_t *reply = api_ask(
        arguments, &(struct control_call){"POST", arguments->operands[0], path, body}, error);
    const json_t *warnings = json_object_get(reply, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++)
        warn_user("%.*s", TEXT_ARGUMENTS(text_of(json_string_value(json_array_get(warnings, i)))));
    return reply;
}

/* "a.test, the preset pypi, port 5173" */
static void describe_request(const struct arguments *arguments, struct buffer *out)
{
    static const char *const flags[][2] = {{"preset", "the preset "}, {"publish", "port "}};
    for (size_t i = 1; i < arguments->operand_count; i++)
        buffer_format(out, "%s%s", i > 1 ? ", " : "", arguments->operands[i]);
    for (size_t i = 0; i < ARRAY_LENGTH(flags); i++) {
        const char *given;
        for (size_t position = 0; (given = arguments_next(arguments, flags[i][0], &position));)
            buffer_format(out, "%s%s%s", buffer_length(out) ? ", " : "", flags[i][1], given);
    }
}

/* Returns {"policy": PATH}, or NULL. */
static json_t *find_policy_file(const struct arguments *arguments, struct error *error)
{
    const char *name = arguments->operands[0];
    CLEANUP(json_release)
    json_t *sandbox = api_ask(arguments, &(struct control_call){"GET", name, "", NULL}, error);
    const char *path = json_member_string(sandbox, "policy_file");
    CLEANUP(json_release) json_t *sources = json_pack("{ss}", "policy", path);
    if (sandbox && !path)
        error_set(error,
                  "%s has no --policy file of its own to save to, or is another user's; grant "
                  "without --save",
                  name);
    else if (sandbox && (sources ? sources_check_lasting(sources, error) : error_memory(error)))
        return json_incref(sources);
    error_prefix(error, "nothing was granted");
    return NULL;
}

static bool save(const struct arguments *arguments, const char *path, struct error *error)
{
    CLEANUP(pointer_free) const char **presets = flag_values(arguments, "preset", error);
    const struct policy_additions additions = {(const char *const *)arguments->operands + 1,
                                               presets, "added by postern grant"};
    return (presets && policy_file_add(path, &additions, error)) ||
           error_prefix(error, "the grant is in force, but was not saved");
}

static int run_grant(const struct arguments *arguments)
{
    struct error error;
    double seconds = -1;
    bool saves = arguments_has(arguments, "save");
    if (!flag_duration(arguments, "for", &seconds, &error))
        return arguments_misuse(arguments, "%s", error.message);
    if (seconds == 0)
        return arguments_misuse(arguments, "--for needs a time above 0");
    if (saves && seconds > 0)
        return arguments_misuse(arguments, "a saved rule does not expire; drop --for or --save");
    if (saves && arguments_has(arguments, "publish"))
        return arguments_misuse(arguments, "--save cannot save a port; grant it separately");
    CLEANUP(json_release) json_t *body = read_body(arguments, &error);
    if (!body)
        return arguments_misuse(arguments, "%s", error.message);
    if (seconds > 0 && json_object_set_new(body, "seconds", json_real(seconds)) != 0 &&
        !error_memory(&error))
        return api_failed(&error);
    CLEANUP(json_release) json_t *file = saves ? find_policy_file(arguments, &error) : NULL;
    if (saves && !file)
        return api_failed(&error);
    const char *path = json_member_string(file, "policy");
    CLEANUP(json_release) json_t *reply = post(arguments, "/grant", body, &error);
    if (!reply || (saves && !save(arguments, path, &error)))
        return api_failed(&error);
    CLEANUP(buffer_free) struct buffer what = BUFFER(POLICY_TEXT_MAX);
    describe_request(arguments, &what);
    api_confirm("granted %.*s to %s%s%s", TEXT_ARGUMENTS(buffer_text(&what)),
                arguments->operands[0],
                saves         ? ", and saved in "
                : seconds > 0 ? " for "
                              : " until it ends",
                saves         ? path
                : seconds > 0 ? arguments_value(arguments, "for")
                              : "");
    return EXIT_SUCCESS;
}

static int run_revoke(const struct arguments *arguments)
{
    struct error error;
    CLEANUP(json_release) json_t *body = read_body(arguments, &error);
    if (!body)
        return arguments_misuse(arguments, "%s", error.message);
    CLEANUP(json_release) json_t *reply = post(arguments, "/revoke", body, &error);
    if (!reply)
        return api_failed(&error);
    CLEANUP(buffer_free) struct buffer what = BUFFER(POLICY_TEXT_MAX);
    describe_request(arguments, &what);
    api_confirm("revoked %.*s from %s", TEXT_ARGUMENTS(buffer_text(&what)), arguments->operands[0]);
    return EXIT_SUCCESS;
}

static const struct flag grant_flags[] = {
    {"preset", "NAME", true, "grant this preset"},
    {"publish", "[HOST_PORT:]PORT", true, "let the host's loopback reach this port of a run"},
    {"for", "DURATION", false, "end the grant, and the flows that need it, after this long"},
    {"save", NULL, false, "also add it to the sandbox's policy file, keeping the comments"},
    CONTROL_FLAG,
    {0},
};

const struct command command_grant = {
    .name = "grant",
    .operands = "NAME [RULE...]",
    .summary = "add allow rules to a running sandbox",
    .description =
        "Adds allow rules, presets or published ports to a sandbox or a named run, until it ends "
        "or "
        "the time is up. It grants all or none. Granting one again replaces its time limit. Deny "
        "rules still win.",
    .examples = "postern grant agent docs.python.org --for 10m\n"
                "postern grant agent --preset pypi --save\n"
                "postern grant agent --publish 5173",
    .groups = (const struct flag_group[]){{"Flags", grant_flags}, {0}},
    .operands_least = 1,
    .operands_most = SIZE_MAX,
    .run = run_grant,
};

static const struct flag revoke_flags[] = {
    {"preset", "NAME", true, "revoke this preset"},
    {"publish", "[HOST_PORT:]PORT", true, "stop publishing this port"},
    CONTROL_FLAG,
    {0},
};

const struct command command_revoke = {
    .name = "revoke",
    .operands = "NAME [RULE...]",
    .summary = "take back what was granted",
    .description =
        "Ends grants, and the flows that need them. It does not change the policy or its "
        "file. 'postern ls' shows the grants.",
    .examples = "postern revoke agent docs.python.org\npostern revoke agent --publish 5173",
    .groups = (const struct flag_group[]){{"Flags", revoke_flags}, {0}},
    .operands_least = 1,
    .operands_most = SIZE_MAX,
    .run = run_revoke,
};
