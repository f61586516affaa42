#include "supervisor/run/launch.h"

#include "audit/state_dir.h"
#include "base/file.h"
#include "netns-setup/workload/paths.h"
#include "rules/load.h"
#include "supervisor/json_util.h"
#include "supervisor/sandbox/sandbox_net.h"
#include "supervisor/sandbox/secret_bindings.h"

#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

/* A NULL-terminated list of borrowed strings. Only string_list_end reports a failure. */
struct string_list {
    struct buffer pointers;
};

#define STRING_LIST ((struct string_list){BUFFER(16 * 1024 * 1024)})

static void string_list_free(struct string_list *strings)
{
    buffer_free(&strings->pointers);
}

/* Ignores NULL. */
static void string_list_add(struct string_list *strings, const char *string)
{
    if (string)
        buffer_add(&strings->pointers, (struct text){(const char *)&string, sizeof string});
}

/* Returns NULL if out of memory. */
static const char *const *string_list_end(struct string_list *strings)
{
    const char *end = NULL;
    buffer_add(&strings->pointers, (struct text){(const char *)&end, sizeof end});
    return strings->pointers.failed ? NULL : (const void *)strings->pointers.data;
}

/*
 * Adds the files, or the variables, that secrets and the parent proxy's credentials are read from.
 */
static void add_secret_sources(struct string_list *strings, const struct settings *settings,
                               const struct policy *policy, enum secret_source source)
{
    for (size_t i = 0; i < policy_secret_count(policy); i++)
        if (policy_secret(policy, i).source == source)
            string_list_add(strings, policy_secret(policy, i).location);
    struct credentials_place parent = parent_credentials_place(&settings->parent);
    if (parent.source == source)
        string_list_add(strings, parent.location);
}

/*
 * The kubelet rotates a file by making a new folder, named ..TIME, for the link ..data to lead to.
 * Only hiding the whole volume hides that one too.
 */
static void find_secret_volumes(struct path_list *volumes, const struct policy *policy)
{
    for (size_t i = 0; i < policy_secret_count(policy); i++) {
        struct secret secret = policy_secret(policy, i);
        struct path real, link;
        char *version = secret.source == SECRET_FROM_FILE && realpath(secret.location, real.text)
                            ? strstr(real.text, "/..")
                            : NULL;
        if (!version || version == real.text)
            continue;
        *version = '\0';
        if (path_format(&link, &(struct error){0}, "%s/..data", real.text) &&
            access(link.text, F_OK) == 0)
            path_list_add(volumes, "%s", real.text);
    }
}

struct own_paths {
    struct path state, config, runtime, daemon_socket, daemon_state;
};

/* Missing folders are created now: they could not be hidden, and the command could create them. */
static void add_own_paths(struct string_list *hidden, struct own_paths *paths)
{
    struct error absent;
    if (!state_dir_path(paths->state.text, &absent) || !dir_make(paths->state.text, 0700, &absent))
        paths->state.text[0] = '\0';
    if (default_runtime_dir(&paths->runtime, &absent) &&
        strcmp(paths->runtime.text, WORKLOAD_FOLDER) != 0 &&
        dir_make(paths->runtime.text, 0700, &absent))
        string_list_add(hidden, paths->runtime.text);
    if (default_daemon_socket(&paths->daemon_socket, &absent) &&
        default_socket_state(&paths->daemon_state, &paths->daemon_socket, &absent))
        string_list_add(hidden, paths->daemon_state.text);
}

/* Returns NULL if the default applies. The XDG specification says to ignore a relative path. */
static const char *config_dir(struct path *path)
{
    const char *base = getenv("XDG_CONFIG_HOME");
    struct error too_long;
    return base && base[0] == '/' && path_format(path, &too_long, "%s/postern", base) ? path->text
                                                                                      : NULL;
}

struct workload *launch_prepare(const struct run_settings *settings,
                                const struct supervisor *supervisor, const char *log,
                                const char *id, struct files **files, struct launch_hooks hooks,
                                struct error *error)
{
    CLEANUP(string_list_free) struct string_list hidden = STRING_LIST;
    CLEANUP(string_list_free) struct string_list read_only = STRING_LIST;
    CLEANUP(string_list_free) struct string_list policies = STRING_LIST;
    const struct files_run files_run = {.request = &settings->files,
                                        .policy = supervisor->base.policy,
                                        .id = id,
                                        .user = settings->user,
                                        .allow_mounts = settings->allow_mounts,
                                        .quiet = settings->quiet};
    if (!files_prepare(files, &files_run, error))
        return NULL;
    for (size_t i = 0; files_hidden(*files, i); i++)
        string_list_add(&hidden, files_hidden(*files, i));
    struct own_paths paths;
    add_own_paths(&hidden, &paths);
    string_list_add(&hidden, settings->shared.control);
    string_list_add(&hidden, settings->shared.ca_folder);
    add_secret_sources(&hidden, &settings->shared, supervisor->base.policy, SECRET_FROM_FILE);
    CLEANUP(path_list_free) struct path_list volumes = {0};
    find_secret_volumes(&volumes, supervisor->base.policy);
    for (size_t i = 0; i < volumes.count; i++)
        string_list_add(&hidden, volumes.items[i]);

    string_list_add(&read_only, log);
    string_list_add(&read_only, settings->learn);
    string_list_add(&read_only, settings->shared.ask_command);
    const char *file;
    for (size_t position = 0; (file = sources_next_file(settings->shared.sources, &position));) {
        string_list_add(&read_only, file);
        string_list_add(&policies, settings->quiet ? NULL : file);
    }
    for (const char *const *roots = settings->shared.upstream_cas; *roots; roots++)
        string_list_add(&read_only, *roots);

    struct workload_spec spec = {
        .user = settings->user,
        .allow_mounts = settings->allow_mounts,
        .sockets = settings->sockets,
        .view = files_view(*files),
        /* Through the terminal of `postern ask`, the command could answer its own questions. */
        .hides_terminals = files_view(*files) || policy_asks(supervisor->base.policy),
        .hidden = string_list_end(&hidden),
        .hidden_dir = {paths.state.text[0] ? paths.state.text : NULL, STATE_IN_HOME},
        .read_only_dir = {config_dir(&paths.config), ".config/postern"},
        .policies = string_list_end(&policies),
        .hint = settings->quiet ? NULL : hooks.hint,
        .read_only = string_list_end(&read_only),
        .descriptor_limit = &supervisor->descriptor_limit,
        .may_stop = hooks.may_stop,
    };
    if (!spec.hidden || !spec.read_only || !spec.policies || volumes.failed) {
        error_memory(error);
        return NULL;
    }
    if (!files_hide_in_git(*files, spec.hidden, error))
        return NULL;
    struct workload *workload =
        workload_prepare(supervisor->loop, &spec, hooks.ended, hooks.owner, error);
    files_sync(*files);
    return workload;
}

struct launch_files {
    struct network_file network[NETWORK_FILE_COUNT];
    const char *covers[TRUST_FILE_COUNT][TRUST_COVERS_MAX + 1];
    struct workload_file all[NETWORK_FILE_COUNT + TRUST_FILE_COUNT];
    size_t count;
};

static void collect_files(struct launch_files *files, const struct sandbox *sandbox,
                          const struct trust *trust)
{
    struct utsname system;
    sandbox_net_files(&sandbox->plan, uname(&system) == 0 ? system.nodename : NULL, files->network);
    for (size_t i = 0; i < NETWORK_FILE_COUNT; i++)
        files->all[files->count++] = (struct workload_file){
            files->network[i].name, text_of(files->network[i].content), files->network[i].covers};
    for (enum trust_file file = 0; trust && file < TRUST_FILE_COUNT; file++) {
        for (size_t i = 0, count = 0; i < trust->cover_count; i++)
            if (trust->covers[i].file == file)
                files->covers[file][count++] = trust->covers[i].path;
        if (trust->files[file].name)
            files->all[files->count++] = (struct workload_file){
                trust->files[file].name, buffer_text(&trust->files[file].content),
                files->covers[file]};
    }
}

static void add_members(struct string_list *strings, const json_t *array, const char *key)
{
    for (size_t i = 0; i < json_array_size(array); i++) {
        const json_t *item = json_array_get(array, i);
        string_list_add(strings, json_string_value(key ? json_object_get(item, key) : item));
    }
}

/* With `setup` scripts in the policy, a shell runs them and then replaces itself by the command. */
static void add_command(struct string_list *words, struct buffer *script,
                        const struct policy *policy, char *const *argv)
{
    const char *part;
    for (size_t i = 0; (part = policy_run_value(policy, RUN_SETUP, i)); i++)
        buffer_format(script, "set -e\n%s\n", part);
    if (policy_run_last(policy, RUN_SETUP)) {
        buffer_add(script, TEXT("command -v -- \"$1\" >/dev/null || [ -e \"$1\" ] || { echo >&2 "
                                "\"postern: $1: command not found; check its spelling and PATH\"; "
                                "exit 127; }\nexec \"$@\""));
        string_list_add(words, "/bin/sh");
        string_list_add(words, "-c");
        string_list_add(words, buffer_string(script));
        string_list_add(words, "postern");
        words->pointers.failed |= script->failed;
    }
    for (; *argv; argv++)
        string_list_add(words, *argv);
}

bool launch_start(struct workload *workload, const struct run_settings *settings,
                  struct sandbox *sandbox, const struct trust *trust, struct error *error)
{
    CLEANUP(json_release) json_t *secrets = sandbox_secrets(sandbox);
    CLEANUP(json_release)
    json_t *variables = sandbox_net_variables(sandbox, trust, WORKLOAD_FOLDER, true);
    CLEANUP(string_list_free) struct string_list withhold = STRING_LIST;
    CLEANUP(string_list_free) struct string_list values = STRING_LIST;
    CLEANUP(string_list_free) struct string_list set = STRING_LIST;
    add_secret_sources(&withhold, &settings->shared, sandbox->stack.policy,
                       SECRET_FROM_ENVIRONMENT);
    add_members(&values, secrets, "value");
    string_list_add(&values, json_string_value(sandbox->supervisor->parent.credentials));
    add_members(&set, variables, NULL);
    CLEANUP(string_list_free) struct string_list words = STRING_LIST;
    CLEANUP(buffer_free) struct buffer script = BUFFER(POLICY_TEXT_MAX);
    add_command(&words, &script, sandbox->stack.policy, settings->argv);
    struct launch_files files = {0};
    collect_files(&files, sandbox, trust);
    struct workload_launch launch = {
        .argv = (char *const *)string_list_end(&words),
        .clear_env = settings->clear_env,
        .keep = settings->variables,
        .withhold = string_list_end(&withhold),
        .secrets = string_list_end(&values),
        .set = string_list_end(&set),
        .sockets = settings->sockets,
        .files = files.all,
        .file_count = files.count,
    };
    if (!secrets || !variables || !launch.argv || !launch.withhold || !launch.secrets ||
        !launch.set)
        return error_memory(error);
    return workload_start(workload, &launch, error);
}
