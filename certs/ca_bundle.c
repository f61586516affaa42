#include "certs/ca_bundle.h"

#include "base/file.h"
#include "certs/cert_list.h"
#include "certs/client_config.h"
#include "certs/java_store.h"
#include "certs/root_files.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define CERT_LIST_FILES ROOT_FILES(add_decoded)

static void add_decoded(struct buffer *list, struct text pem)
{
    cert_list_add_pem(list, pem);
}

static void add_variables(struct root_files *roots, enum trust_file file)
{
    for (const struct trust_variable *variable = trust_variables; variable->name; variable++)
        if (variable->file == file)
            root_files_add(roots, getenv(variable->name));
}

struct configured_files {
    struct root_files *roots;
    bool has_git_setting;
};

static void add_configured_file(void *context, const char *variable, const char *path)
{
    struct configured_files *configured = context;
    configured->has_git_setting |= strcmp(variable, "GIT_SSL_CAINFO") == 0;
    root_files_add(configured->roots, path);
}

bool trust_gather_roots(const char *const *extra_files, struct buffer *roots, struct error *error)
{
    CLEANUP(root_files_free) struct root_files files = CERT_LIST_FILES;
    if (!root_files_add_named(&files, extra_files, error))
        return false;
    root_files_add_system(&files);
    buffer_add(roots, buffer_text(&files.list));
    return trust_check_fit(&files.list, error) && trust_check_fit(roots, error);
}

/* Returns the resolved path, or NULL if there is no such file or it already has a cover. */
static const char *add_cover(struct trust *trust, const char *path, enum trust_file file)
{
    struct stat status;
    if (trust->cover_count == TRUST_COVERS_MAX || stat(path, &status) != 0 ||
        !S_ISREG(status.st_mode))
        return NULL;
    char *resolved = realpath(path, NULL);
    for (size_t i = 0; resolved && i < trust->cover_count; i++) {
        if (strcmp(trust->covers[i].path, resolved) == 0) {
            free(resolved);
            return NULL;
        }
    }
    if (resolved) {
        trust->covers[trust->cover_count].path = resolved;
        trust->covers[trust->cover_count++].file = file;
    }
    return resolved;
}

static void add_java_store(struct trust *trust, struct java_store *store, const char *path)
{
    CLEANUP(buffer_free) struct buffer content = BUFFER(TRUST_BUNDLE_MAX);
    struct error unreadable;
    path = add_cover(trust, path, TRUST_JAVA);
    if (path && file_read(path, &content, &unreadable))
        java_store_add_store(store, buffer_text(&content));
    store->failed |= content.failed;
}

static void add_java_home(struct trust *trust, struct java_store *store, struct text home)
{
    static const char *const places[] = {"lib/security/cacerts", "jre/lib/security/cacerts"};
    char path[PATH_MAX];
    for (size_t i = 0; home.length && i < ARRAY_LENGTH(places); i++)
        if (snprintf(path, sizeof path, "%.*s/%s", TEXT_ARGUMENTS(home), places[i]) < PATH_MAX)
            add_java_store(trust, store, path);
}

/* The real path of the program that PATH gives for `name`, in `resolved`; or empty. */
static struct text find_program(const char *name, char resolved[PATH_MAX])
{
    char path[PATH_MAX];
    for (struct text rest = text_of(getenv("PATH")); rest.length;) {
        struct text folder = text_split(&rest, ':');
        if (snprintf(path, sizeof path, "%.*s/%s", TEXT_ARGUMENTS(folder), name) < PATH_MAX &&
            access(path, X_OK) == 0 && realpath(path, resolved))
            return text_of(resolved);
    }
    return TEXT("");
}

/* Java keeps the roots of its own stores, or gets `all` if no store is found. */
static void compose_java(struct trust *trust, struct text added, struct text all)
{
    struct java_store store = {0};
    char path[PATH_MAX];
    struct text java = find_program("java", path), suffix = TEXT("/bin/java");
    add_java_store(trust, &store, "/etc/ssl/certs/java/cacerts");
    add_java_store(trust, &store, "/etc/pki/java/cacerts");
    add_java_home(trust, &store, text_of(getenv("JAVA_HOME")));
    if (text_ends(java, suffix))
        add_java_home(trust, &store, text_head(java, java.length - suffix.length));
    java_store_add_list(&store, store.count ? added : all);
    java_store_finish(&store, &trust->files[TRUST_JAVA].content);
}

/* The CA comes first in each file, for clients that stop reading at a certificate they reject. */
bool trust_compose(struct trust *trust, struct text anchor, const char *const *extra_files,
                   struct error *error)
{
    *trust =
        (struct trust){.files =
                           {
                               [TRUST_BUNDLE] = {"ca-bundle.pem", BUFFER(TRUST_BUNDLE_MAX)},
                               [TRUST_AUTHORITY] = {"ca.pem", BUFFER(TRUST_BUNDLE_MAX)},
                               [TRUST_ADDITIONS] = {"ca-additions.pem", BUFFER(TRUST_BUNDLE_MAX)},
                               [TRUST_JAVA] = {"cacerts", BUFFER(TRUST_BUNDLE_MAX)},
                           },
                       .roots = BUFFER(TRUST_BUNDLE_MAX)};
    CLEANUP(root_files_free) struct root_files all = CERT_LIST_FILES, additions = CERT_LIST_FILES;
    cert_list_add_pem(&all.list, anchor);
    size_t anchor_length = buffer_length(&all.list);
    if (!root_files_add_named(&all, extra_files, error))
        return false;
    size_t added_length = buffer_length(&all.list);
    buffer_add(&additions.list, buffer_text(&all.list));
    add_variables(&additions, TRUST_ADDITIONS);
    root_files_add_system(&all);
    buffer_add(&trust->roots, text_skip(buffer_text(&all.list), anchor_length));
    add_variables(&all, TRUST_BUNDLE);
    struct configured_files configured = {.roots = &all};
    if (!client_config_find_ca_files(add_configured_file, &configured))
        return error_memory(error);

    struct text list = buffer_text(&all.list);
    for (size_t i = 0; i < SYSTEM_BUNDLE_COUNT; i++)
        add_cover(trust, system_bundles[i], TRUST_BUNDLE);
    trust->git_uses_system_bundle =
        trust->cover_count && !configured.has_git_setting && !getenv("GIT_SSL_CAINFO") &&
        text_equal(find_program("git", (char[PATH_MAX]){0}), TEXT("/usr/bin/git"));
    buffer_add(&trust->files[TRUST_AUTHORITY].content, anchor);
    cert_list_write_pem(list, &trust->files[TRUST_BUNDLE].content);
    cert_list_write_pem(buffer_text(&additions.list), &trust->files[TRUST_ADDITIONS].content);
    compose_java(trust, text_head(list, added_length), list);
    for (size_t i = 0; i < TRUST_FILE_COUNT; i++)
        if (!trust_check_fit(&trust->files[i].content, error))
            return false;
    return trust_check_fit(&all.list, error) && trust_check_fit(&additions.list, error) &&
           trust_check_fit(&trust->roots, error);
}
