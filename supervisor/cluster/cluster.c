#include "supervisor/cluster/cluster.h"

#include "base/file.h"
#include "rules/load.h"
#include "rules/secret.h"
#include "rules/yaml_reader.h"
#include "supervisor/host/file_stamp.h"
#include "supervisor/json_util.h"
#include "supervisor/sandbox/changes.h"
#include "supervisor/warn_nonblock.h"

#include <stdlib.h>
#include <string.h>

struct watched_file {
    struct file_stamp stamp;
    char path[];
};

/* Call it before reading the file, which need not exist. */
static void watch_add(struct file_watch *watch, const char *path)
{
    if (hashmap_get(&watch->files, text_of(path)))
        return;
    size_t size = strlen(path) + 1;
    struct watched_file *file = calloc(1, sizeof *file + size);
    if (file) {
        memcpy(file->path, path, size);
        BLOCKING_SCOPE;
        file_stamp_update(&file->stamp, path);
    }
    if (!file || !hashmap_put(&watch->files, text_of(file->path), file)) {
        free(file);
        watch->incomplete = true;
    }
}

/* Reads a layer and its secrets. Watches their files, also when it fails. */
static struct policy_layer *watch_read(struct file_watch *watch, json_t *sources,
                                       struct error *error)
{
    const char *path;
    for (size_t position = 0; (path = sources_next_file(sources, &position));)
        watch_add(watch, path);
    struct policy_layer *layer =
        sources_check_lasting(sources, error) ? policy_layer_from_sources(sources, error) : NULL;
    for (size_t i = 0; layer && i < policy_secret_count(layer->policy); i++) {
        struct secret secret = policy_secret(layer->policy, i);
        if (secret.source == SECRET_FROM_FILE)
            watch_add(watch, secret.location);
    }
    if (layer && !policy_layer_read_secrets(layer, NULL, error))
        policy_layer_release(&layer);
    return layer;
}

static bool watch_changed(const struct file_watch *watch)
{
    BLOCKING_SCOPE;
    const struct watched_file *file;
    for (size_t position = 0; (file = hashmap_next(&watch->files, &position));) {
        struct file_stamp stamp = file->stamp;
        if (file_stamp_update(&stamp, file->path))
            return true;
    }
    return watch->incomplete;
}

static void watch_free(struct file_watch *watch)
{
    hashmap_free(&watch->files, free);
    watch->incomplete = false;
}

#define MAPPING_FILE "namespaces.yaml"
#define CATALOG_MAPPING_MAX (1024 * 1024)
#define CATALOG_POLICIES_MAX 1024
#define ANY_NAMESPACE "*"
#define NAMESPACE_MAX 63 /* an RFC 1123 label */

struct catalog_policy {
    struct policy_layer *layer;
    char name[];
};

static bool is_namespace(struct text name)
{
    for (size_t i = 0; i < name.length; i++)
        if (!ascii_is_digit(name.data[i]) && name.data[i] != '-' &&
            (name.data[i] < 'a' || name.data[i] > 'z'))
            return false;
    return name.length > 0 && name.length <= NAMESPACE_MAX;
}

static bool read_policy_name(struct yaml_reader *reader, struct text item, void *names)
{
    CLEANUP(pointer_free) char *name = text_copy(item);
    if (!name)
        return error_memory(reader->error);
    if (text_has(item, '\0') || text_ends(item, TEXT(".yaml")) || !name_check(name, reader->error))
        return error_set(reader->error,
                         "'%.80s' is no policy's name; write the name of a file in this folder, "
                         "without .yaml",
                         name);
    return json_array_append_new(names, json_string(name)) == 0 || error_memory(reader->error);
}

static bool read_namespace(struct yaml_reader *reader, struct text key, void *namespaces)
{
    if (!is_namespace(key) && !text_equal(key, TEXT(ANY_NAMESPACE)))
        return error_set(reader->error,
                         "'%.*s' is no namespace; write one in full, or \"*\" for all others",
                         TEXT_ARGUMENTS(text_head(key, NAMESPACE_MAX + 1)));
    json_t *names = json_array();
    if (json_object_setn_new(namespaces, key.data, key.length, names) != 0)
        return error_memory(reader->error);
    return yaml_read_list(reader, read_policy_name, names);
}

static bool read_field(struct yaml_reader *reader, size_t key UNUSED, void *namespaces)
{
    return yaml_read_entries(reader, read_namespace, namespaces);
}

static bool read_mapping(json_t *namespaces, const struct path *folder, struct file_watch *watch,
                         struct error *error)
{
    static const char *const keys[] = {"namespaces"};
    static const struct yaml_fields fields = {keys, ARRAY_LENGTH(keys), read_field};
    CLEANUP(buffer_free) struct buffer content = BUFFER(CATALOG_MAPPING_MAX);
    struct path path;
    if (!path_format(&path, error, "%s/" MAPPING_FILE, folder->text))
        return false;
    watch_add(watch, path.text);
    BLOCKING_SCOPE;
    return file_read(path.text, &content, error) &&
           yaml_read_document(buffer_text(&content), path.text, &fields, namespaces, error);
}

static bool read_policy(struct catalog *catalog, const char *name, const struct path *folder,
                        struct file_watch *watch, struct error *error)
{
    if (hashmap_get(&catalog->policies, text_of(name)))
        return true;
    if (catalog->policies.count == CATALOG_POLICIES_MAX)
        return error_set(error, MAPPING_FILE " names more than %d policies; let namespaces share",
                         CATALOG_POLICIES_MAX);
    size_t size = strlen(name) + 1;
    struct catalog_policy *policy = calloc(1, sizeof *policy + size);
    if (policy)
        memcpy(policy->name, name, size);
    if (!policy || !hashmap_put(&catalog->policies, text_of(policy->name), policy)) {
        free(policy);
        return error_memory(error);
    }
    CLEANUP(json_release)
    json_t *sources = json_pack("{so}", "policy", json_sprintf("%s/%s.yaml", folder->text, name));
    if (!sources)
        return error_set(error, "the folder's path is not UTF-8, or memory ran out");
    policy->layer = watch_read(watch, sources, error);
    return policy->layer || error_prefix(error, "the policy %s", name);
}

/* Watches each file that it tries to read. Call catalog_free in every case. */
static bool catalog_read(struct catalog *catalog, const struct path *folder,
                         struct file_watch *watch, struct error *error)
{
    *catalog = (struct catalog){.namespaces = json_object()};
    if (!catalog->namespaces)
        return error_memory(error);
    if (!read_mapping(catalog->namespaces, folder, watch, error))
        return false;
    const char *namespace;
    json_t *names;
    json_object_foreach (catalog->namespaces, namespace, names)
        for (size_t i = 0; i < json_array_size(names); i++)
            if (!read_policy(catalog, json_string_value(json_array_get(names, i)), folder, watch,
                             error))
                return false;
    return true;
}

static void catalog_policy_free(void *policy)
{
    policy_layer_release(&((struct catalog_policy *)policy)->layer);
    free(policy);
}

static void catalog_free(struct catalog *catalog)
{
    json_release(&catalog->namespaces);
    hashmap_free(&catalog->policies, catalog_policy_free);
}

/*
 * The policy called *name, if the namespace may use it. If *name is NULL, it is set to the
 * namespace's first policy. Both results are borrowed from the catalog.
 */
static struct policy_layer *catalog_select(const struct catalog *catalog, const char *namespace,
                                           const char **name, struct error *error)
{
    if (!is_namespace(text_of(namespace))) {
        error_set(error, "a pod needs the name of its Kubernetes namespace");
        return NULL;
    }
    const json_t *names = json_object_get(catalog->namespaces, namespace);
    if (!names)
        names = json_object_get(catalog->namespaces, ANY_NAMESPACE);
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *listed = json_string_value(json_array_get(names, i));
        if (*name && strcmp(*name, listed) != 0)
            continue;
        *name = listed;
        return ((const struct catalog_policy *)hashmap_get(&catalog->policies, text_of(listed)))
            ->layer;
    }
    if (*name)
        error_set(error, "the namespace %s was not given the policy '%.128s'", namespace, *name);
    else
        error_set(error, "the namespace %s was given no policy", namespace);
    error_remedy(error, "the operator lists each namespace's policies in " MAPPING_FILE);
    return NULL;
}

/* Unlike inotify, polling with stat() also sees a replaced symbolic link, as the kubelet makes. */
#define POLL_SECONDS 1

static const struct caller nobody = {UID_NONE, NULL};

struct policy_layer *cluster_admit(const struct cluster *cluster, const json_t *pod, json_t *labels,
                                   struct error *error)
{
    const char *namespace = json_member_string(pod, "namespace");
    const char *name = json_member_string(pod, "policy");
    if (!cluster->supervisor) {
        error_set(error, "this daemon has no policies for pods; start it with --cluster DIR");
        return NULL;
    }
    if (json_object_size(pod) > (size_t) !!namespace + !!name) {
        error_set(error, "`pod` has only the members `namespace` and `policy`");
        return NULL;
    }
    struct policy_layer *own = catalog_select(&cluster->catalog, namespace, &name, error);
    if (own && (json_object_set_new(labels, "namespace", json_string(namespace)) != 0 ||
                json_object_set_new(labels, "policy", json_string(name)) != 0)) {
        error_memory(error);
        return NULL;
    }
    return policy_layer_retain(own);
}

struct policy_layer *cluster_layer(const struct cluster *cluster, const json_t *labels)
{
    const char *name = json_member_string(labels, "policy");
    struct error ignored;
    struct policy_layer *own =
        name ? catalog_select(&cluster->catalog, json_member_string(labels, "namespace"), &name,
                              &ignored)
             : NULL;
    return own ? own : cluster->withdrawn;
}

static bool same_layer(const struct policy_layer *a, const struct policy_layer *b)
{
    return policy_layer_same_rules(a, b) && json_equal(a->secrets, b->secrets);
}

/* Returns the number of pods that keep their old policy. `error` is about the last of them. */
static size_t update_pods(struct cluster *cluster, struct error *error)
{
    CLEANUP(sandboxes_snapshot_free)
    struct sandbox **sandboxes = sandboxes_snapshot(cluster->supervisor, error);
    size_t failures = 0;
    cluster->retry = !sandboxes;
    for (struct sandbox **each = sandboxes; each && *each; each++) {
        struct sandbox *sandbox = *each;
        struct policy_layer *own =
            sandbox->pod ? cluster_layer(cluster, sandbox->identity.labels) : NULL;
        if (!own || same_layer(own, sandbox->stack.layers[LAYER_OWN]))
            continue;
        if (sandbox->phase != SANDBOX_RUNNING) {
            cluster->retry = true;
        } else if (!change_reload(sandbox, own, own == cluster->withdrawn ? "withdraw" : "reload",
                                  nobody, error)) {
            error_prefix(error, "%s", sandbox->name);
            failures++;
        }
    }
    return failures;
}

static bool reread_catalog(struct cluster *cluster)
{
    CLEANUP(catalog_free) struct catalog fresh = {0};
    struct error error;
    watch_free(&cluster->catalog_files);
    bool good = catalog_read(&fresh, &cluster->folder, &cluster->catalog_files, &error);
    /* If a file changed during the read, the result may mix versions. The next poll retries. */
    if (watch_changed(&cluster->catalog_files))
        return false;
    cluster->supervisor->reloads++;
    if (!good) {
        cluster->supervisor->failed_reloads++;
        warn_nonblock("the pods' old policies stay: %s", error.message);
        return false;
    }
    struct catalog old = cluster->catalog;
    cluster->catalog = fresh;
    fresh = old;
    return true;
}

/* The kubelet replaces every file of a ConfigMap when one changes; that alone is no reload. */
static void reread_base(struct cluster *cluster)
{
    struct supervisor *supervisor = cluster->supervisor;
    struct error error;
    watch_free(&cluster->base_files);
    CLEANUP(policy_layer_release)
    struct policy_layer *base =
        watch_read(&cluster->base_files, supervisor->settings->sources, &error);
    if (!base || !same_layer(base, supervisor->base.layers[LAYER_BASE]))
        change_base_unasked(supervisor);
}

static bool check_files(struct job *job, struct error *error)
{
    struct cluster *cluster = CONTAINER_OF(job, struct cluster, check);
    bool catalog_changed = watch_changed(&cluster->catalog_files);
    bool base_changed = watch_changed(&cluster->base_files);
    if (cluster->supervisor->stopping || !(catalog_changed || base_changed || cluster->retry))
        return true;
    bool reloaded = catalog_changed && reread_catalog(cluster);
    /*
     * Pods are updated before and after the base policy, because a new base may need the pods' new
     * layers, or the reverse.
     */
    (void)update_pods(cluster, error);
    if (catalog_changed || base_changed)
        reread_base(cluster);
    size_t failures = update_pods(cluster, error);
    if (failures) {
        cluster->supervisor->failed_reloads++;
        warn_nonblock("pods that keep their old policy: %zu, such as %s", failures, error->message);
    }
    if (reloaded)
        warn_nonblock("reloaded the pods' policies");
    return true;
}

static void on_poll(struct ev_loop *loop UNUSED, ev_timer *timer, int events UNUSED)
{
    struct cluster *cluster = CONTAINER_OF(timer, struct cluster, poll);
    job_queue_add(&cluster->supervisor->changes, &cluster->check, check_files);
}

bool cluster_open(struct cluster *cluster, struct supervisor *supervisor, const char *folder,
                  struct error *error)
{
    /* The base was read before it could be watched, so the first poll rereads it. */
    *cluster = (struct cluster){.supervisor = supervisor, .base_files.incomplete = true};
    ev_timer_init(&cluster->poll, on_poll, POLL_SECONDS, POLL_SECONDS);
    ev_timer_start(supervisor->loop, &cluster->poll);
    CLEANUP(json_release) json_t *nothing = json_pack("{ss}", "policy", "deny: ['*']");
    if (!nothing)
        return error_memory(error);
    cluster->withdrawn = policy_layer_import(nothing, NULL, error);
    return cluster->withdrawn && path_absolute(&cluster->folder, folder, error) &&
           catalog_read(&cluster->catalog, &cluster->folder, &cluster->catalog_files, error);
}

void cluster_close(struct cluster *cluster)
{
    if (!cluster->supervisor)
        return;
    ev_timer_stop(cluster->supervisor->loop, &cluster->poll);
    supervisor_turn(cluster->supervisor, &cluster->supervisor->changes.count, 0);
    catalog_free(&cluster->catalog);
    watch_free(&cluster->catalog_files);
    watch_free(&cluster->base_files);
    policy_layer_release(&cluster->withdrawn);
}
