#include "cli/api_client.h"

#include "cli/flag_values.h"
#include "cli/policy_flags.h"
#include "supervisor/host/secrets.h"
#include "supervisor/json_util.h"

#include <dirent.h>
#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

const struct flag_group api_groups[] = {{"Flags", (const struct flag[]){CONTROL_FLAG, {0}}}, {0}};

static bool nobody_there(const struct error *error)
{
    return error->number == ENOENT || error->number == ECONNREFUSED ||
           error->number == ENAMETOOLONG;
}

bool api_find_daemon(const struct arguments *arguments, struct path *socket, struct error *error)
{
    const char *chosen = arguments_value(arguments, "control");
    return chosen ? path_absolute(socket, chosen, error) : default_daemon_socket(socket, error);
}

static void advise_serve(struct error *error)
{
    error_remedy(error, "start 'postern serve', or name its socket with --control");
}

static json_t *ask_daemon(const struct arguments *arguments, const struct control_call *call,
                          struct error *error)
{
    struct path socket;
    if (!api_find_daemon(arguments, &socket, error))
        return NULL;
    json_t *reply = control_ask(&socket, call, error);
    if (!reply && nobody_there(error))
        advise_serve(error);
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

void api_confirm(const char *format, ...)
{
    if (!isatty(STDOUT_FILENO))
        return;
    char line[4096];
    va_list values;
    va_start(values, format);
    (void)vsnprintf(line, sizeof line, format, values);
    va_end(values);
    CLEANUP(buffer_free) struct buffer printable = BUFFER(4 * sizeof line);
    buffer_add_printable(&printable, text_of(line));
    printf("%.*s\n", TEXT_ARGUMENTS(buffer_text(&printable)));
}

static void visit(struct api_visitor *visitor, const struct path *socket, struct error *error)
{
    if (visitor->visit(visitor, socket, error)) {
        visitor->found++;
    } else if (!nobody_there(error)) {
        visitor->found++;
        visitor->failed = api_failed(error);
    }
}

static void visit_runs(struct api_visitor *visitor)
{
    struct path folder, socket;
    struct error error;
    DIR *entries = default_run_sockets(&folder, &error) ? opendir(folder.text) : NULL;
    if (!entries)
        return;
    for (const struct dirent *entry; (entry = readdir(entries));)
        if (text_ends(text_of(entry->d_name), TEXT(".sock")) &&
            path_format(&socket, &error, "%s/%s", folder.text, entry->d_name))
            visit(visitor, &socket, &error);
    closedir(entries);
}

void api_visit_all(const struct arguments *arguments, struct api_visitor *visitor)
{
    struct path socket;
    struct error error;
    if (api_find_daemon(arguments, &socket, &error))
        visit(visitor, &socket, &error);
    else
        visitor->failed = api_failed(&error);
    if (!arguments_has(arguments, "control"))
        visit_runs(visitor);
    if (visitor->found || visitor->failed || visitor->may_find_none)
        return;
    if (arguments_has(arguments, "control") || getenv("POSTERN_CONTROL"))
        advise_serve(&error);
    else
        error_set(&error, "nothing is running: no 'postern serve', and no named run");
    visitor->failed = api_failed(&error);
}

struct api_pending {
    int fd;
    struct path socket;
};

static void receive_pending(struct api_list *list)
{
    for (size_t i = 0; i < list->pending_count; i++) {
        struct error error;
        CLEANUP(fd_close) int fd = list->pending[i].fd;
        CLEANUP(json_release)
        json_t *reply = control_receive(fd, &list->pending[i].socket, list->call, &error);
        list->held |= json_is_true(json_object_get(reply, "held"));
        if (!reply || (json_array_extend(list->items, json_object_get(reply, list->key)) != 0 &&
                       !error_memory(&error)))
            list->visitor.failed = api_failed(&error);
    }
    list->pending_count = 0;
}

/* Sends without waiting for the reply, so that one slow answer does not delay the next `cut`. */
static bool send_call(struct api_visitor *visitor, const struct path *socket, struct error *error)
{
    struct api_list *list = CONTAINER_OF(visitor, struct api_list, visitor);
    if (!list->pending)
        return error_memory(error);
    if (list->pending_count == API_PENDING_MAX)
        receive_pending(list);
    int fd = control_send(socket, list->call, error);
    if (fd >= 0)
        list->pending[list->pending_count++] = (struct api_pending){fd, *socket};
    return fd >= 0;
}

void api_gather(const struct arguments *arguments, struct api_list *list)
{
    list->visitor.visit = send_call;
    list->items = json_array();
    list->pending = calloc(API_PENDING_MAX, sizeof *list->pending);
    api_visit_all(arguments, &list->visitor);
    receive_pending(list);
}

void api_list_free(struct api_list *list)
{
    json_release(&list->items);
    free(list->pending);
}

int api_print_names(const struct api_list *list)
{
    for (size_t i = 0; i < json_array_size(list->items); i++)
        printf("%.*s\n",
               TEXT_ARGUMENTS(text_of(json_string_value(json_array_get(list->items, i)))));
    return list->visitor.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

json_t *api_selection(const struct arguments *arguments, struct error *error)
{
    bool by_label = arguments_has(arguments, "label");
    if ((by_label || arguments_has(arguments, "all")) == (arguments->operand_count == 1)) {
        error_set(error, "%s needs either a NAME, or --all or --label", arguments->command->name);
        return NULL;
    }
    json_t *labels = by_label ? flag_labels(arguments, error) : NULL;
    if (by_label && !labels)
        return NULL;
    json_t *body = json_pack("{so*}", "labels", labels);
    if (!body)
        error_memory(error);
    return body;
}

static json_t *read_secrets(const struct policy *policy, enum api_variables variables,
                            struct renewer_task *task, struct error *error)
{
    CLEANUP(json_release) json_t *given = NULL;
    if (task && !(given = renewer_task_prepare(task, policy, error)))
        return NULL;
    for (size_t i = 0; variables == API_VARIABLES_IGNORED && i < policy_secret_count(policy); i++)
        if (policy_secret(policy, i).source == SECRET_FROM_ENVIRONMENT)
            (void)unsetenv(policy_secret(policy, i).location);
    return secrets_read(policy, given, variables != API_VARIABLES_REQUIRED, error);
}

bool api_add_policy(json_t *body, json_t *sources, enum api_variables variables,
                    struct renewer_task *task, struct error *error)
{
    CLEANUP(policy_cleanup) struct policy *policy = policy_from_sources(sources, error);
    if (policy && policy_has_optional_secrets(policy))
        return error_set(error, OPTIONAL_SECRETS_REFUSAL);
    CLEANUP(json_release)
    json_t *secrets = policy ? read_secrets(policy, variables, task, error) : NULL;
    CLEANUP(buffer_free) struct buffer text = BUFFER(POLICY_TEXT_MAX);
    if (!secrets)
        return false;
    policy_serialize(policy, &text);
    return json_object_update_new(body, json_pack("{ss sO sO}", "policy", buffer_string(&text),
                                                  "sources", sources, "secrets", secrets)) == 0 ||
           error_memory(error);
}

json_t *api_sandbox_body(const struct arguments *arguments, struct renewer_task *task,
                         struct error *error)
{
    if (!(task->commands = secret_command_flags(arguments, error)))
        return NULL;
    CLEANUP(json_release) json_t *sources = policy_flags_sources(arguments, error);
    json_t *labels = sources ? flag_labels(arguments, error) : NULL;
    if (!labels)
        return NULL;
    json_t *body = json_pack("{so}", "labels", labels);
    if (!body)
        error_memory(error);
    else if ((json_object_size(sources) || json_object_size(task->commands)) &&
             !api_add_policy(body, sources, API_VARIABLES_REQUIRED, task, error))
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
