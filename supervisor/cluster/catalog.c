#include "supervisor/cluster/catalog.h"

#include "base/file.h"
#include "rules/yaml_reader.h"
#include "supervisor/job_queue.h"
#include "supervisor/json_util.h"

#include <stdlib.h>
#include <string.h>

#define MAPPING_FILE "namespaces.yaml"
#define ANY_NAMESPACE "*"
#define NAMESPACE_MAX 63 /* an RFC 1123 label */

struct offer {
    struct policy_layer *sheet;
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

static bool read_namespace(struct yaml_reader *reader, struct text key, void *given)
{
    if (!is_namespace(key) && !text_equal(key, TEXT(ANY_NAMESPACE)))
        return error_set(reader->error,
                         "'%.*s' is no namespace; write one in full, or \"*\" for all others",
                         TEXT_ARGUMENTS(text_head(key, NAMESPACE_MAX + 1)));
    json_t *names = json_array();
    if (json_object_setn_new(given, key.data, key.length, names) != 0)
        return error_memory(reader->error);
    return yaml_read_list(reader, read_policy_name, names);
}

static bool read_field(struct yaml_reader *reader, size_t key UNUSED, void *given)
{
    return yaml_read_entries(reader, read_namespace, given);
}

static bool read_mapping(json_t *given, const struct path *folder, struct watch *watch,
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
           yaml_read_document(buffer_text(&content), path.text, &fields, given, error);
}

static bool read_policy(struct catalog *catalog, const char *name, const struct path *folder,
                        struct watch *watch, struct error *error)
{
    if (hashmap_get(&catalog->policies, text_of(name)))
        return true;
    if (catalog->policies.count == CATALOG_POLICIES_MAX)
        return error_set(error, MAPPING_FILE " names more than %d policies; let namespaces share",
                         CATALOG_POLICIES_MAX);
    size_t size = strlen(name) + 1;
    struct offer *offer = calloc(1, sizeof *offer + size);
    if (offer)
        memcpy(offer->name, name, size);
    if (!offer || !hashmap_put(&catalog->policies, text_of(offer->name), offer)) {
        free(offer);
        return error_memory(error);
    }
    CLEANUP(json_release)
    json_t *sources = json_pack("{so}", "policy", json_sprintf("%s/%s.yaml", folder->text, name));
    if (!sources)
        return error_set(error, "the folder's path is not UTF-8, or memory ran out");
    offer->sheet = watch_read(watch, sources, error);
    return offer->sheet || error_prefix(error, "the policy %s", name);
}

bool catalog_read(struct catalog *catalog, const struct path *folder, struct watch *watch,
                  struct error *error)
{
    *catalog = (struct catalog){.given = json_object()};
    if (!catalog->given)
        return error_memory(error);
    if (!read_mapping(catalog->given, folder, watch, error))
        return false;
    const char *namespace;
    json_t *names;
    json_object_foreach (catalog->given, namespace, names)
        for (size_t i = 0; i < json_array_size(names); i++)
            if (!read_policy(catalog, json_string_value(json_array_get(names, i)), folder, watch,
                             error))
                return false;
    return true;
}

static void offer_free(void *offer)
{
    policy_layer_release(&((struct offer *)offer)->sheet);
    free(offer);
}

void catalog_free(struct catalog *catalog)
{
    json_release(&catalog->given);
    hashmap_free(&catalog->policies, offer_free);
}

struct policy_layer *catalog_select(const struct catalog *catalog, const char *namespace,
                                    const char **name, struct error *error)
{
    if (!is_namespace(text_of(namespace))) {
        error_set(error, "a pod needs the name of its Kubernetes namespace");
        return NULL;
    }
    const json_t *names = json_object_get(catalog->given, namespace);
    if (!names)
        names = json_object_get(catalog->given, ANY_NAMESPACE);
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *given = json_string_value(json_array_get(names, i));
        if (*name && strcmp(*name, given) != 0)
            continue;
        *name = given;
        return ((const struct offer *)hashmap_get(&catalog->policies, text_of(given)))->sheet;
    }
    if (*name)
        error_set(error, "the namespace %s was not given the policy '%.128s'", namespace, *name);
    else
        error_set(error, "the namespace %s was given no policy", namespace);
    error_remedy(error, "the operator lists each namespace's policies in " MAPPING_FILE);
    return NULL;
}
