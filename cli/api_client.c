#include "cli/api_client.h"

#include "cli/flag_values.h"
#include "cli/policy_flags.h"
#include "supervisor/host/secrets.h"
#include "supervisor/json_util.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>

const struct flag_group api_groups[] = {{"Flags", (const struct flag[]){CONTROL_FLAG, {0}}}, {0}};

static bool nobody_there(const struct error *error)
{
    return error->number == ENOENT || error->number == ECONNREFUSED ||
           error->number == ENAMETOOLONG;
}

static json_t *ask_daemon(const struct arguments *arguments, const struct control_call *call,
                          struct error *error)
{
    const char *chosen = arguments_value(arguments, "control");
    struct path socket;
    if (!(chosen ? path_absolute(&socket, chosen, error) : default_daemon_socket(&socket, error)))
        return NULL;
    json_t *reply = control_ask(&socket, call, error);
    if (!reply && nobody_there(error))
        error_remedy(error, "start 'postern serve', or name its socket with --control");
    return reply;
}

json_t *api_ask(const struct arguments *arguments, const struct control_call *call,
                struct error *error)
{
    struct path socket;
    if (call->name && !name_check(call->name, error))
        return NULL;
    if (!call->name || arguments_has(arguments, "control") ||
        !default_run_socket(&socket, call->name, error))
        return ask_daemon(arguments, call, error);
    json_t *reply = control_ask(&socket, call, error);
    if (reply || !nobody_there(error))
        return reply;
    reply = ask_daemon(arguments, call, error);
    if (!reply && nobody_there(error))
        error_prefix(error, "no run is named %s", call->name);
    return reply;
}

int api_do(const struct arguments *arguments, const struct control_call *call)
{
    struct error error;
    CLEANUP(json_release) json_t *reply = api_ask(arguments, call, &error);
    return reply ? EXIT_SUCCESS : api_failed(&error);
}

struct gathering {
    const char *key;
    json_t *items;
    size_t answers;
    bool failed;
};

/* Takes `reply`; NULL is the failure in `error`. */
static void gather(struct gathering *gathering, json_t *reply, struct error *error)
{
    if (!reply && nobody_there(error))
        return;
    gathering->answers++;
    if (!reply ||
        (json_array_extend(gathering->items, json_object_get(reply, gathering->key)) != 0 &&
         !error_memory(error)))
        gathering->failed = api_failed(error);
    json_decref(reply);
}

static void gather_runs(struct gathering *gathering, const struct control_call *call)
{
    struct path folder, socket;
    struct error error;
    DIR *entries = default_run_sockets(&folder, &error) ? opendir(folder.text) : NULL;
    if (!entries)
        return;
    for (const struct dirent *entry; (entry = readdir(entries));)
        if (text_ends(text_of(entry->d_name), TEXT(".sock")) &&
            path_format(&socket, &error, "%s/%s", folder.text, entry->d_name))
            gather(gathering, control_ask(&socket, call, &error), &error);
    closedir(entries);
}

json_t *api_ask_all(const struct arguments *arguments, const struct control_call *call,
                    const char *key, bool *failed)
{
    struct gathering gathering = {.key = key, .items = json_array()};
    struct error error;
    gather(&gathering, ask_daemon(arguments, call, &error), &error);
    if (!arguments_has(arguments, "control"))
        gather_runs(&gathering, call);
    *failed = gathering.answers ? gathering.failed : api_failed(&error);
    return gathering.items;
}

bool api_add_policy(json_t *body, json_t *sources, bool keep_unset, struct error *error)
{
    CLEANUP(policy_cleanup) struct policy *policy = policy_from_sources(sources, error);
    CLEANUP(json_release) json_t *secrets = policy ? secrets_read(policy, keep_unset, error) : NULL;
    CLEANUP(buffer_free) struct buffer text = BUFFER(POLICY_TEXT_MAX);
    if (!secrets)
        return false;
    policy_serialize(policy, &text);
    return json_object_update_new(body, json_pack("{ss sO sO}", "policy", buffer_string(&text),
                                                  "sources", sources, "secrets", secrets)) == 0 ||
           error_memory(error);
}

json_t *api_sandbox_body(const struct arguments *arguments, struct error *error)
{
    CLEANUP(json_release) json_t *sources = policy_flags_sources(arguments, error);
    json_t *labels = sources ? flag_labels(arguments, error) : NULL;
    if (!labels)
        return NULL;
    json_t *body = json_pack("{so}", "labels", labels);
    if (!body)
        error_memory(error);
    else if (json_object_size(sources) && !api_add_policy(body, sources, false, error))
        json_release(&body);
    return body;
}

int api_failed(const struct error *error)
{
    warn_user("%s", error->message);
    return EXIT_FAILURE;
}

int api_print(const json_t *value)
{
    return json_dumpf(value, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII) == 0 &&
                   putchar('\n') != EOF
               ? EXIT_SUCCESS
               : EXIT_FAILURE;
}
