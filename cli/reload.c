#include "audit/humanize.h"
#include "cli/api_client.h"
#include "cli/commands.h"
#include "supervisor/host/secrets.h"
#include "supervisor/json_util.h"
#include "supervisor/sandbox/layers.h"

#include <errno.h>
#include <stdlib.h>

static const struct flag flags[] = {
    {"all", NULL, false, "reload the daemon, each of its sandboxes, and every named run"},
    {"previous", NULL, false, "go back to the policy from before the last change"},
    CONTROL_FLAG,
    {0},
};

/* Adds the values of the variables in `names` that are set in this process. */
static bool add_variables(json_t *body, const json_t *names, struct error *error)
{
    CLEANUP(json_release) json_t *variables = json_object();
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        if (!name || !getenv(name))
            continue;
        json_t *value = secret_read(SECRET_FROM_ENVIRONMENT, name, error);
        if (!value)
            return false;
        json_put(&variables, name, value);
    }
    return !names || json_object_set(body, "variables", variables) == 0 || error_memory(error);
}

/*
 * Adds the inputs that the daemon or run cannot read itself: an attached sandbox's policy files,
 * and this command's variables. `target` describes the sandbox or the daemon.
 */
static bool add_inputs(json_t *body, const json_t *target, enum api_variables variables,
                       struct error *error)
{
    json_t *sources = json_object_get(target, "sources");
    bool read = sources ? sources_check_lasting(sources, error) &&
                              api_add_policy(body, sources, variables, NULL, error)
                        : variables == API_VARIABLES_IGNORED ||
                              add_variables(body, json_object_get(target, "variables"), error);
    return read || error_prefix(error, "the old policy stays");
}

/* `heading`, if it is not NULL, starts each line. */
static void print_changes(const json_t *reply, const char *heading)
{
    size_t count = 0;
    static const char *const kinds[][2] = {
        {"removed", "- "}, {"added", "+ "}, {"secrets", "new value for the secret "}};
    for (size_t kind = 0; kind < ARRAY_LENGTH(kinds); kind++) {
        const json_t *entries = json_object_get(json_object_get(reply, "changes"), kinds[kind][0]);
        for (size_t i = 0; i < json_array_size(entries); i++) {
            CLEANUP(buffer_free) struct buffer entry = BUFFER(POLICY_TEXT_MAX);
            buffer_add_printable(&entry, text_of(json_string_value(json_array_get(entries, i))));
            printf("%s%s%s%s\n", heading ? heading : "", heading ? ": " : "", kinds[kind][1],
                   buffer_string(&entry));
            count++;
        }
    }
    const char *name = json_member_string(reply, "name");
    name = heading ? heading : name;
    if (reply)
        api_confirm("reloaded %s: %s", name ? name : "the daemon",
                    count ? humanize_count(count, "change").text : "nothing changed");
}

static bool reload_listed(const struct path *socket, const char *name, struct error *error)
{
    CLEANUP(json_release) json_t *body = json_object();
    CLEANUP(json_release)
    json_t *sandbox = control_ask(socket, &(struct control_call){"GET", name, "", NULL}, error);
    if (!sandbox)
        return error->number == ESRCH; /* the sandbox has ended since it was listed */
    if (!body)
        return error_memory(error);
    /* Two sandboxes may have different values for one variable, so the caller's is not used. */
    if (!add_inputs(body, sandbox, API_VARIABLES_IGNORED, error))
        return false;
    CLEANUP(json_release)
    json_t *reply =
        control_ask(socket, &(struct control_call){"POST", name, "/reload", body}, error);
    print_changes(reply, name);
    return reply != NULL;
}

static bool reload_socket(struct api_visitor *visitor, const struct path *socket,
                          struct error *error)
{
    CLEANUP(json_release)
    json_t *list =
        control_ask(socket, &(struct control_call){"GET", NULL, "/sandboxes", NULL}, error);
    if (!list)
        return false;
    const json_t *sandboxes = json_object_get(list, "sandboxes");
    const json_t *first = json_array_get(sandboxes, 0);
    bool is_run = text_equal(text_of(json_member_string(first, "kind")), TEXT("run"));
    const char *base = is_run ? json_member_string(first, "name") : "the daemon";
    CLEANUP(json_release)
    json_t *reply =
        control_ask(socket, &(struct control_call){"POST", NULL, "/reload", NULL}, error);
    print_changes(reply, base);
    if (!reply) {
        error_prefix(error, "%s", base ? base : "");
        visitor->failed = api_failed(error);
    }
    for (size_t i = 0; i < json_array_size(sandboxes); i++) {
        const json_t *sandbox = json_array_get(sandboxes, i);
        const char *name = json_member_string(sandbox, "name");
        if (name && json_is_true(json_object_get(sandbox, "own_sources")) &&
            !reload_listed(socket, name, error)) {
            error_prefix(error, "%s", name);
            visitor->failed = api_failed(error);
        }
    }
    return true;
}

static bool reload_one(const struct arguments *arguments, struct error *error)
{
    const char *name = arguments->operands[0];
    bool previous = arguments_has(arguments, "previous");
    CLEANUP(json_release) json_t *body = json_pack("{sb}", "previous", previous);
    if (!body)
        return error_memory(error);
    if (!previous) {
        CLEANUP(json_release)
        json_t *target = api_ask(
            arguments, &(struct control_call){"GET", name, name ? "" : "/status", NULL}, error);
        if (!target && error->number == EINPROGRESS)
            warn_user("secrets that come from variables keep their values in this reload");
        else if (!target || !add_inputs(body, target, API_VARIABLES_OPTIONAL, error))
            return false;
    }
    CLEANUP(json_release)
    json_t *reply =
        api_ask(arguments, &(struct control_call){"POST", name, "/reload", body}, error);
    print_changes(reply, NULL);
    return reply != NULL;
}

static int run(const struct arguments *arguments)
{
    struct error error;
    if (!arguments_has(arguments, "all"))
        return reload_one(arguments, &error) ? EXIT_SUCCESS : api_failed(&error);
    if (arguments->operand_count || arguments_has(arguments, "previous"))
        return arguments_misuse(arguments, "--all takes no NAME, and no --previous");
    struct api_visitor visitor = {.visit = reload_socket};
    api_visit_all(arguments, &visitor);
    return visitor.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command command_reload = {
    .name = "reload",
    .operands = "[NAME]",
    .summary = "read a policy's files and secrets again",
    .description =
        "Replaces the policy of one sandbox or named run, or with no NAME the daemon's, and prints "
        "what changed. Flows that it no longer allows end, and the others continue. A bad file "
        "keeps "
        "the old policy. A secret takes the value of its variable if that is set, except with "
        "--all.",
    .examples = "postern reload\nTOKEN=new postern reload job-7\npostern reload --all\npostern "
                "reload --previous",
    .groups = (const struct flag_group[]){{"Flags", flags}, {0}},
    .operands_most = 1,
    .run = run,
};
