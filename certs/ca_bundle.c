#include "certs/ca_bundle.h"

#include "base/file.h"
#include "certs/cert_list.h"
#include "certs/client_config.h"
#include "certs/java_store.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Many variables usually name one file. This many files are remembered, so each is read once. */
#define FILES_REMEMBERED 32

static const char *const system_bundles[] = {
    "/etc/ssl/certs/ca-certificates.crt",                /* Debian, Ubuntu, Alpine, Arch */
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", /* Fedora, RHEL */
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem", /* SUSE */
    "/etc/ssl/cert.pem",
};

/* Most of these replace a client's roots, so the bundle includes the files they named before. */
static const struct trust_variable {
    const char *name;
    enum trust_file file;
    bool only_if_set; /* the client falls back on another variable */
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

/* Collects the certificates of PEM files. */
struct collector {
    struct buffer list;
    struct {
        dev_t device;
        ino_t inode;
    } files[FILES_REMEMBERED];
    size_t file_count;
    bool keeps_pem; /* `list` is left undecoded */
    bool has_git_setting;
};

#define COLLECTOR_EMPTY ((struct collector){.list = BUFFER(TRUST_BUNDLE_MAX)})

static void collector_free(struct collector *collector)
{
    buffer_free(&collector->list);
}

/* A PEM file may hold keys too. Unlike buffer_wipe, this does not touch pages that were unused. */
static void content_wipe(struct buffer *content)
{
    if (content->data)
        explicit_bzero(content->data, content->end);
    buffer_free(content);
}

static bool was_read(const struct collector *collector, const struct stat *status)
{
    for (size_t i = 0; i < collector->file_count; i++)
        if (collector->files[i].device == status->st_dev &&
            collector->files[i].inode == status->st_ino)
            return true;
    return false;
}

/* Skips a file that is missing or unreadable, as clients do. `path` may be NULL. */
static void collect_file(struct collector *collector, const char *path)
{
    struct stat status;
    if (!path || stat(path, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0 ||
        was_read(collector, &status))
        return;
    if (collector->file_count < FILES_REMEMBERED) {
        collector->files[collector->file_count].device = status.st_dev;
        collector->files[collector->file_count++].inode = status.st_ino;
    }
    CLEANUP(content_wipe) struct buffer content = BUFFER(TRUST_BUNDLE_MAX);
    struct error unreadable;
    bool is_read = file_read(path, &content, &unreadable);
    if (is_read && collector->keeps_pem)
        cert_list_filter_pem(&collector->list, buffer_text(&content));
    else if (is_read)
        cert_list_add_pem(&collector->list, buffer_text(&content));
    collector->list.failed |= content.failed || status.st_size > TRUST_BUNDLE_MAX;
}

/* A folder as `openssl rehash` leaves it. */
static void collect_folder(struct collector *collector, struct text name)
{
    /* The system's folder repeats its bundle, in some hundreds of files. */
    char path[PATH_MAX];
    struct stat status;
    (void)snprintf(path, sizeof path, "%.*s/ca-certificates.crt", TEXT_ARGUMENTS(name));
    if (stat(path, &status) == 0 && was_read(collector, &status))
        return;
    (void)snprintf(path, sizeof path, "%.*s", TEXT_ARGUMENTS(name));
    DIR *folder = opendir(path);
    if (!folder) {
        collector->list.failed |= errno == ENOMEM;
        return;
    }
    for (struct dirent *entry; (entry = readdir(folder));)
        if (fnmatch("????????.[0-9]*", entry->d_name, 0) == 0 &&
            snprintf(path, sizeof path, "%.*s/%s", TEXT_ARGUMENTS(name), entry->d_name) < PATH_MAX)
            collect_file(collector, path);
    closedir(folder);
}

/* The operator named these files, so each must hold a certificate. */
static bool collect_extra_files(struct collector *collector, const char *const *paths,
                                struct error *error)
{
    for (; paths && *paths; paths++) {
        CLEANUP(content_wipe) struct buffer content = BUFFER(TRUST_BUNDLE_MAX);
        size_t before = buffer_length(&collector->list);
        if (!file_read(*paths, &content, error))
            return false;
        cert_list_add_pem(&collector->list, buffer_text(&content));
        if (buffer_length(&collector->list) == before && !collector->list.failed)
            return error_set(error,
                             "%s holds no PEM certificate; `openssl x509 -inform DER` converts a "
                             "binary one",
                             *paths);
    }
    return true;
}

static void collect_system_roots(struct collector *collector)
{
    for (size_t i = 0; i < ARRAY_LENGTH(system_bundles); i++)
        collect_file(collector, system_bundles[i]);
    collect_file(collector, getenv("SSL_CERT_FILE"));
    for (struct text rest = text_of(getenv("SSL_CERT_DIR")); rest.length;)
        collect_folder(collector, text_split(&rest, ':'));
}

static void collect_variables(struct collector *collector, enum trust_file file)
{
    for (size_t i = 0; i < ARRAY_LENGTH(variables); i++)
        if (variables[i].file == file)
            collect_file(collector, getenv(variables[i].name));
}

static void collect_configured_file(void *context, const char *variable, const char *path)
{
    struct collector *collector = context;
    collector->has_git_setting |= strcmp(variable, "GIT_SSL_CAINFO") == 0;
    collect_file(collector, path);
}

static bool check_fit(const struct buffer *buffer, struct error *error)
{
    return !buffer->failed ||
           error_set(error, "the trusted certificates come to more than 16 MiB, or memory has run "
                            "out; check the files that SSL_CERT_FILE and similar variables name");
}

bool trust_gather_roots(const char *const *extra_files, struct buffer *roots, struct error *error)
{
    CLEANUP(collector_free) struct collector collector = COLLECTOR_EMPTY;
    if (!collect_extra_files(&collector, extra_files, error))
        return false;
    collect_system_roots(&collector);
    buffer_add(roots, buffer_text(&collector.list));
    return check_fit(&collector.list, error) && check_fit(roots, error);
}

bool trust_gather_system_pem(struct buffer *pem, struct error *error)
{
    CLEANUP(collector_free) struct collector collector = COLLECTOR_EMPTY;
    collector.keeps_pem = true;
    collect_system_roots(&collector);
    buffer_move(pem, &collector.list);
    return check_fit(pem, error);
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
    CLEANUP(collector_free) struct collector all = COLLECTOR_EMPTY, additions = COLLECTOR_EMPTY;
    cert_list_add_pem(&all.list, anchor);
    size_t anchor_length = buffer_length(&all.list);
    if (!collect_extra_files(&all, extra_files, error))
        return false;
    size_t added_length = buffer_length(&all.list);
    buffer_add(&additions.list, buffer_text(&all.list));
    collect_variables(&additions, TRUST_ADDITIONS);
    collect_system_roots(&all);
    buffer_add(&trust->roots, text_skip(buffer_text(&all.list), anchor_length));
    collect_variables(&all, TRUST_BUNDLE);
    if (!client_config_find_ca_files(collect_configured_file, &all))
        return error_memory(error);

    struct text list = buffer_text(&all.list);
    for (size_t i = 0; i < ARRAY_LENGTH(system_bundles); i++)
        add_cover(trust, system_bundles[i], TRUST_BUNDLE);
    trust->git_uses_system_bundle =
        trust->cover_count && !all.has_git_setting && !getenv("GIT_SSL_CAINFO") &&
        text_equal(find_program("git", (char[PATH_MAX]){0}), TEXT("/usr/bin/git"));
    buffer_add(&trust->files[TRUST_AUTHORITY].content, anchor);
    cert_list_write_pem(list, &trust->files[TRUST_BUNDLE].content);
    cert_list_write_pem(buffer_text(&additions.list), &trust->files[TRUST_ADDITIONS].content);
    compose_java(trust, text_head(list, added_length), list);
    for (size_t i = 0; i < TRUST_FILE_COUNT; i++)
        if (!check_fit(&trust->files[i].content, error))
            return false;
    return check_fit(&all.list, error) && check_fit(&additions.list, error) &&
           check_fit(&trust->roots, error);
}

void trust_free(struct trust *trust)
{
    for (size_t i = 0; i < TRUST_FILE_COUNT; i++)
        buffer_free(&trust->files[i].content);
    buffer_free(&trust->roots);
    while (trust->cover_count)
        free(trust->covers[--trust->cover_count].path);
    malloc_trim(0); /* OpenSSL's own allocations keep the heap from shrinking by itself */
}

/* The user's JAVA_TOOL_OPTIONS is kept if covers are mounted, and not needed if one is Java's. */
static bool java_needs_options(const struct trust *trust, bool covered)
{
    if (!covered)
        return true;
    for (size_t i = 0; i < trust->cover_count; i++)
        if (trust->covers[i].file == TRUST_JAVA)
            return false;
    return !getenv("JAVA_TOOL_OPTIONS");
}

/* GIT_SSL_CAINFO would override a repository's sslCAInfo, so it is set only if git needs it. */
static bool is_needed(const struct trust_variable *variable, const struct trust *trust,
                      bool covered)
{
    if (strcmp(variable->name, "GIT_SSL_CAINFO") == 0)
        return !covered || !trust->git_uses_system_bundle;
    return !variable->only_if_set || getenv(variable->name);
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
        const struct trust_variable *variable = &variables[i];
        if (is_needed(variable, trust, covered) &&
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
