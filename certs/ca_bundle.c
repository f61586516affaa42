#include "certs/ca_bundle.h"

#include "base/file.h"
#include "certs/bundle.h"
#include "certs/java_store.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Most replace a client's roots, so they name the bundle, which keeps what they named before. */
static const struct variable {
    const char *name;
    enum trust_file file;
    bool only_if_set; /* the client falls back on another of these */
} variables[] = {
    {"SSL_CERT_FILE", TRUST_BUNDLE, false},
    {"CURL_CA_BUNDLE", TRUST_BUNDLE, false},
    {"REQUESTS_CA_BUNDLE", TRUST_BUNDLE, false},
    {"PIP_CERT", TRUST_BUNDLE, false},
    {"GIT_SSL_CAINFO", TRUST_BUNDLE, false},
    {"CARGO_HTTP_CAINFO", TRUST_BUNDLE, false},
    {"AWS_CA_BUNDLE", TRUST_BUNDLE, false},
    {"NIX_SSL_CERT_FILE", TRUST_BUNDLE, false},
    {"HTTPLIB2_CA_CERTS", TRUST_BUNDLE, false},
    {"GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", TRUST_BUNDLE, false},
    {"CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE", TRUST_BUNDLE, false},
    {"npm_config_cafile", TRUST_BUNDLE, true},
    {"NPM_CONFIG_CAFILE", TRUST_BUNDLE, true},
    {"BUNDLE_SSL_CA_CERT", TRUST_BUNDLE, true},
    {"COMPOSER_CAFILE", TRUST_BUNDLE, true},
    {"NODE_EXTRA_CA_CERTS", TRUST_ADDITIONS, false},
    {"DENO_CERT", TRUST_ADDITIONS, false},
    {"POSTERN_CA_FILE", TRUST_AUTHORITY, false},
};

_Static_assert(ARRAY_LENGTH(variables) < TRUST_VARIABLES_MAX, "room for these and Java's");

bool trust_gather_roots(const char *const *extra_files, struct buffer *roots, struct error *error)
{
    struct bundle bundle = {.out = roots};
    bundle_add_system(&bundle);
    bundle_add_file(&bundle, getenv("SSL_CERT_FILE"));
    bundle_add_folders(&bundle, getenv("SSL_CERT_DIR"));
    return bundle_add_named(&bundle, extra_files, error) && bundle_check(&bundle, error);
}

/* Returns the resolved path, or NULL if there is no such file or it is covered already. */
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

/* `ours` comes first, so that a client that gives up at a damaged certificate has seen it. */
static bool compose_pem(struct trust *trust, enum trust_file file, struct text ours,
                        struct error *error)
{
    struct bundle bundle = {.out = &trust->files[file].content};
    buffer_add(bundle.out, ours);
    if (file == TRUST_BUNDLE)
        bundle_add_system(&bundle);
    for (size_t i = 0; i < ARRAY_LENGTH(variables); i++)
        if (variables[i].file == file)
            bundle_add_file(&bundle, getenv(variables[i].name));
    return bundle_check(&bundle, error);
}

static void adopt_java_store(struct trust *trust, struct java_store *store, const char *path)
{
    CLEANUP(buffer_free) struct buffer content = BUFFER(TRUST_BUNDLE_MAX);
    struct error unreadable;
    path = add_cover(trust, path, TRUST_JAVA);
    if (path && file_read(path, &content, &unreadable))
        java_store_add_store(store, buffer_text(&content));
}

static void adopt_java_home(struct trust *trust, struct java_store *store, struct text home)
{
    static const char *const places[] = {"lib/security/cacerts", "jre/lib/security/cacerts"};
    char path[PATH_MAX];
    for (size_t i = 0; home.length && i < ARRAY_LENGTH(places); i++)
        if (snprintf(path, sizeof path, "%.*s/%s", TEXT_ARGUMENTS(home), places[i]) < PATH_MAX)
            adopt_java_store(trust, store, path);
}

/* The home of the `java` that PATH leads to, or nothing. The text lives in `resolved`. */
static struct text find_java_home(char resolved[PATH_MAX])
{
    char path[PATH_MAX];
    for (struct text rest = text_of(getenv("PATH")); rest.length;) {
        struct text folder = text_split(&rest, ':');
        if (snprintf(path, sizeof path, "%.*s/java", TEXT_ARGUMENTS(folder)) < PATH_MAX &&
            access(path, X_OK) == 0 && realpath(path, resolved) &&
            text_ends(text_of(resolved), TEXT("/bin/java")))
            return (struct text){resolved, strlen(resolved) - TEXT("/bin/java").length};
    }
    return TEXT("");
}

/* Java keeps the roots of its own stores, or gets the bundle's if it has none here. */
static bool compose_java(struct trust *trust, struct text ours, struct error *error)
{
    struct java_store store = java_store_start(&trust->files[TRUST_JAVA].content);
    char home[PATH_MAX];
    adopt_java_store(trust, &store, "/etc/ssl/certs/java/cacerts");
    adopt_java_store(trust, &store, "/etc/pki/java/cacerts");
    adopt_java_home(trust, &store, text_of(getenv("JAVA_HOME")));
    adopt_java_home(trust, &store, find_java_home(home));
    java_store_add_pem(&store,
                       store.count ? ours : buffer_text(&trust->files[TRUST_BUNDLE].content));
    return java_store_finish(&store, error);
}

bool trust_compose(struct trust *trust, struct text anchor, const char *const *extra_files,
                   struct error *error)
{
    *trust = (struct trust){.files = {
                                [TRUST_BUNDLE] = {"ca-bundle.pem", BUFFER(TRUST_BUNDLE_MAX)},
                                [TRUST_AUTHORITY] = {"ca.pem", BUFFER(TRUST_BUNDLE_MAX)},
                                [TRUST_ADDITIONS] = {"ca-additions.pem", BUFFER(TRUST_BUNDLE_MAX)},
                                [TRUST_JAVA] = {"cacerts", BUFFER(TRUST_BUNDLE_MAX)},
                            }};
    buffer_add(&trust->files[TRUST_AUTHORITY].content, anchor);
    if (trust->files[TRUST_AUTHORITY].content.failed)
        return error_memory(error);
    for (const char *const *path = bundle_system_paths; *path; path++)
        add_cover(trust, *path, TRUST_BUNDLE);
    CLEANUP(buffer_free) struct buffer ours = BUFFER(TRUST_BUNDLE_MAX);
    struct bundle bundle = {.out = &ours};
    buffer_add(&ours, anchor);
    return bundle_add_named(&bundle, extra_files, error) && bundle_check(&bundle, error) &&
           compose_pem(trust, TRUST_BUNDLE, buffer_text(&ours), error) &&
           compose_pem(trust, TRUST_ADDITIONS, buffer_text(&ours), error) &&
           compose_java(trust, buffer_text(&ours), error);
}

void trust_free(struct trust *trust)
{
    for (size_t i = 0; i < TRUST_FILE_COUNT; i++)
        buffer_free(&trust->files[i].content);
    while (trust->cover_count)
        free(trust->covers[--trust->cover_count].path);
}

/* Where covers can do the job, the user's own options are not replaced. */
static bool java_needs_options(const struct trust *trust, bool covered)
{
    if (!covered)
        return true;
    for (size_t i = 0; i < trust->cover_count; i++)
        if (trust->covers[i].file == TRUST_JAVA)
            return false;
    return !getenv("JAVA_TOOL_OPTIONS");
}

static bool add_entry(struct trust_environment *environment, const char *name, const char *prefix,
                      const char *folder, const char *file)
{
    char **free_entry = environment->entries, *entry;
    while (*free_entry)
        free_entry++;
    if (asprintf(&entry, "%s=%s%s/%s", name, prefix, folder, file) < 0)
        return false;
    *free_entry = entry;
    return true;
}

bool trust_environment_make(struct trust_environment *environment, const struct trust *trust,
                            const char *folder, bool covered)
{
    *environment = (struct trust_environment){0};
    for (size_t i = 0; i < ARRAY_LENGTH(variables); i++) {
        const struct variable *variable = &variables[i];
        if ((!variable->only_if_set || getenv(variable->name)) &&
            !add_entry(environment, variable->name, "", folder, trust->files[variable->file].name))
            return false;
    }
    return !java_needs_options(trust, covered) ||
           add_entry(environment, "JAVA_TOOL_OPTIONS", "-Djavax.net.ssl.trustStore=", folder,
                     trust->files[TRUST_JAVA].name);
}

void trust_environment_free(struct trust_environment *environment)
{
    for (char **entry = environment->entries; *entry; entry++)
        free(*entry);
    *environment = (struct trust_environment){0};
}
