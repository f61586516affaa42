#include "supervisor/run/launch.h"

#include "audit/state_dir.h"
#include "base/file.h"
#include "rules/build.h"
#include "supervisor/json_util.h"
#include "supervisor/sandbox/handoff.h"
#include "supervisor/sandbox/sandbox_net.h"

#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

/* A list of strings that ends in NULL. Fill it freely, then check `failed` once. */
struct strings {
    struct buffer pointers;
};

#define STRINGS ((struct strings){BUFFER(16 * 1024 * 1024)})

static void strings_free(struct strings *strings)
{
    buffer_free(&strings->pointers);
}

/* Borrows `string`, and passes over NULL. */
static void strings_add(struct strings *strings, const char *string)
{
    if (string)
        buffer_add(&strings->pointers, (struct text){(const char *)&string, sizeof string});
}

/* NULL for want of memory. */
static const char *const *strings_end(struct strings *strings)
{
    const char *end = NULL;
    buffer_add(&strings->pointers, (struct text){(const char *)&end, sizeof end});
    return strings->pointers.failed ? NULL : (const void *)strings->pointers.data;
}

/* Where secrets come from: the files, or the variables. */
static void add_origins(struct strings *strings, const struct settings *settings,
                        const struct policy *policy, enum secret_source source)
{
    for (size_t i = 0; i < policy_secret_count(policy); i++)
        if (policy_secret(policy, i).source == source)
            strings_add(strings, policy_secret(policy, i).location);
    struct credentials_place parent = parent_credentials_place(&settings->parent);
    if (parent.source == source)
        strings_add(strings, parent.location);
}

struct own_places {
    struct path state, config, runtime, daemon_socket, daemon_state;
};

/* The folders are made now, since what does not exist cannot be hidden, and could be planted. */
static void add_own_places(struct strings *hidden, struct own_places *places)
{
    struct error absent;
    if (!state_folder(places->state.text, &absent) || !dir_make(places->state.text, 0700, &absent))
        places->state.text[0] = '\0';
    if (default_runtime_dir(&places->runtime, &absent) &&
        strcmp(places->runtime.text, WORKLOAD_FOLDER) != 0 &&
        dir_make(places->runtime.text, 0700, &absent))
        strings_add(hidden, places->runtime.text);
    if (default_daemon_socket(&places->daemon_socket, &absent) &&
        default_socket_state(&places->daemon_state, &places->daemon_socket, &absent))
        strings_add(hidden, places->daemon_state.text);
}

/* NULL for the default. The XDG specification has a relative path ignored. */
static const char *config_dir(struct path *path)
{
    const char *base = getenv("XDG_CONFIG_HOME");
    struct error too_long;
    return base && base[0] == '/' && path_format(path, &too_long, "%s/postern", base) ? path->text
                                                                                      : NULL;
}

struct workload *launch_prepare(const struct run_settings *settings,
                                const struct supervisor *supervisor, const char *log,
                                struct launch_hooks hooks, struct error *error)
{
    CLEANUP(strings_free) struct strings hidden = STRINGS;
    CLEANUP(strings_free) struct strings read_only = STRINGS;
    CLEANUP(strings_free) struct strings policies = STRINGS;
    struct own_places places;
    add_own_places(&hidden, &places);
    strings_add(&hidden, settings->shared.control);
    strings_add(&hidden, settings->shared.ca_folder);
    add_origins(&hidden, &settings->shared, supervisor->base.policy, SECRET_FROM_FILE);

    strings_add(&read_only, log);
    strings_add(&read_only, settings->learn);
    const char *file;
    for (size_t position = 0; (file = sources_next_file(settings->shared.sources, &position));) {
        strings_add(&read_only, file);
        strings_add(&policies, settings->quiet ? NULL : file);
    }
    for (const char *const *roots = settings->shared.upstream_cas; *roots; roots++)
        strings_add(&read_only, *roots);

    struct workload_spec spec = {
        .user = settings->user,
        .allow_mounts = settings->allow_mounts,
        .sockets = settings->sockets,
        .hidden = strings_end(&hidden),
        .hidden_dir = {places.state.text[0] ? places.state.text : NULL, STATE_IN_HOME},
        .read_only_dir = {config_dir(&places.config), ".config/postern"},
        .policies = strings_end(&policies),
        .hint = settings->quiet ? NULL : hooks.hint,
        .read_only = strings_end(&read_only),
        .descriptor_limit = &supervisor->descriptor_limit,
        .may_stop = hooks.may_stop,
    };
    if (spec.hidden && spec.read_only && spec.policies)
        return workload_prepare(supervisor->loop, &spec, hooks.ended, hooks.owner, error);
    error_memory(error);
    return NULL;
}

struct files {
    struct network_file network[NETWORK_FILE_COUNT];
    const char *covers[TRUST_FILE_COUNT][TRUST_COVERS_MAX + 1];
    struct workload_file all[NETWORK_FILE_COUNT + TRUST_FILE_COUNT];
    size_t count;
};

static void gather_files(struct files *files, const struct tenant *tenant,
                         const struct trust *trust)
{
    struct utsname system;
    sandbox_net_files(&tenant->plan, uname(&system) == 0 ? system.nodename : NULL, files->network);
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

static void add_members(struct strings *strings, const json_t *array, const char *key)
{
    for (size_t i = 0; i < json_array_size(array); i++) {
        const json_t *item = json_array_get(array, i);
        strings_add(strings, json_string_value(key ? json_object_get(item, key) : item));
    }
}

bool launch_start(struct workload *workload, const struct run_settings *settings,
                  struct tenant *tenant, const struct trust *trust, struct error *error)
{
    CLEANUP(json_release) json_t *secrets = custody_secrets(tenant);
    CLEANUP(json_release)
    json_t *variables = sandbox_net_variables(tenant, trust, WORKLOAD_FOLDER, true);
    CLEANUP(strings_free) struct strings withhold = STRINGS;
    CLEANUP(strings_free) struct strings values = STRINGS;
    CLEANUP(strings_free) struct strings set = STRINGS;
    add_origins(&withhold, &settings->shared, tenant->stack.policy, SECRET_FROM_ENVIRONMENT);
    add_members(&values, secrets, "value");
    strings_add(&values,
                json_member_string(tenant->supervisor->pool.briefings[BRIEFING_PARENT].body,
                                   "credentials"));
    add_members(&set, variables, NULL);
    struct files files = {0};
    gather_files(&files, tenant, trust);
    struct workload_launch launch = {
        .argv = settings->argv,
        .clear_env = settings->clear_env,
        .keep = settings->variables,
        .withhold = strings_end(&withhold),
        .secrets = strings_end(&values),
        .set = strings_end(&set),
        .sockets = settings->sockets,
        .files = files.all,
        .file_count = files.count,
    };
    if (!secrets || !variables || !launch.withhold || !launch.secrets || !launch.set)
        return error_memory(error);
    return workload_start(workload, &launch, error);
}
