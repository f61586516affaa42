#include "certs/root_files.h"

#include "base/file.h"
#include "certs/pem.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

const char *const system_bundles[] = {
    "/etc/ssl/certs/ca-certificates.crt",                /* Debian, Ubuntu, Alpine, Arch */
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", /* Fedora, RHEL */
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem", /* SUSE */
    "/etc/ssl/cert.pem",
};

void root_files_free(struct root_files *roots)
{
    buffer_free(&roots->list);
}

/* A PEM file may hold keys too. Unlike buffer_wipe, this does not touch pages that were unused. */
static void content_wipe(struct buffer *content)
{
    if (content->data)
        explicit_bzero(content->data, content->end);
    buffer_free(content);
}

static bool was_read(const struct root_files *roots, const struct stat *status)
{
    for (size_t i = 0; i < roots->file_count; i++)
        if (roots->files[i].device == status->st_dev && roots->files[i].inode == status->st_ino)
            return true;
    return false;
}

void root_files_add(struct root_files *roots, const char *path)
{
    struct stat status;
    if (!path || stat(path, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0 ||
        was_read(roots, &status))
        return;
    if (roots->file_count < ROOT_FILES_REMEMBERED) {
        roots->files[roots->file_count].device = status.st_dev;
        roots->files[roots->file_count++].inode = status.st_ino;
    }
    CLEANUP(content_wipe) struct buffer content = BUFFER(TRUST_BUNDLE_MAX);
    struct error unreadable;
    if (file_read(path, &content, &unreadable))
        roots->add(&roots->list, buffer_text(&content));
    roots->list.failed |= content.failed || status.st_size > TRUST_BUNDLE_MAX;
}

/* A folder as `openssl rehash` leaves it. */
static void add_folder(struct root_files *roots, struct text name)
{
    /* The system's folder repeats its bundle, in some hundreds of files. */
    char path[PATH_MAX];
    struct stat status;
    (void)snprintf(path, sizeof path, "%.*s/ca-certificates.crt", TEXT_ARGUMENTS(name));
    if (stat(path, &status) == 0 && was_read(roots, &status))
        return;
    (void)snprintf(path, sizeof path, "%.*s", TEXT_ARGUMENTS(name));
    DIR *folder = opendir(path);
    if (!folder) {
        roots->list.failed |= errno == ENOMEM;
        return;
    }
    for (struct dirent *entry; (entry = readdir(folder));)
        if (fnmatch("????????.[0-9]*", entry->d_name, 0) == 0 &&
            snprintf(path, sizeof path, "%.*s/%s", TEXT_ARGUMENTS(name), entry->d_name) < PATH_MAX)
            root_files_add(roots, path);
    closedir(folder);
}

bool root_files_add_named(struct root_files *roots, const char *const *paths, struct error *error)
{
    for (; paths && *paths; paths++) {
        CLEANUP(content_wipe) struct buffer content = BUFFER(TRUST_BUNDLE_MAX);
        size_t before = buffer_length(&roots->list);
        if (!file_read(*paths, &content, error))
            return false;
        roots->add(&roots->list, buffer_text(&content));
        if (buffer_length(&roots->list) == before && !roots->list.failed)
            return error_set(error,
                             "%s holds no PEM certificate; `openssl x509 -inform DER` converts a "
                             "binary one",
                             *paths);
    }
    return true;
}

void root_files_add_system(struct root_files *roots)
{
    for (size_t i = 0; i < ARRAY_LENGTH(system_bundles); i++)
        root_files_add(roots, system_bundles[i]);
    root_files_add(roots, getenv("SSL_CERT_FILE"));
    for (struct text rest = text_of(getenv("SSL_CERT_DIR")); rest.length;)
        add_folder(roots, text_split(&rest, ':'));
}

bool root_files_gather_pem(struct buffer *pem, struct error *error)
{
    CLEANUP(root_files_free) struct root_files roots = ROOT_FILES(pem_add_certificates);
    root_files_add_system(&roots);
    buffer_move(pem, &roots.list);
    return trust_check_fit(pem, error);
}
