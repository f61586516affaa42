#include "certs/trust.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Most of these replace a client's roots, so the bundle includes the files they named before. */
const struct trust_variable trust_variables[] = {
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
    {0},
};

_Static_assert(ARRAY_LENGTH(trust_variables) <= TRUST_VARIABLES_MAX, "room for these and Java's");

bool trust_check_fit(const struct buffer *certificates, struct error *error)
{
    return !certificates->failed ||
           error_set(error, "the trusted certificates come to more than 16 MiB, or memory has run "
                            "out; check the files that SSL_CERT_FILE and similar variables name");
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
    for (const struct trust_variable *variable = trust_variables; variable->name; variable++) {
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
