#include "certs/bundle.h"

#include "base/file.h"
#include "certs/ca_bundle.h"
#include "certs/pem.h"

#include <dirent.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

const char *const bundle_system_paths[] = {
    "/etc/ssl/certs/ca-certificates.crt",                /* Debian, Ubuntu, Alpine, Arch */
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", /* Fedora, RHEL */
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem", /* SUSE */
    "/etc/ssl/cert.pem",
    NULL,
};

/* A PEM file may hold keys too. Unlike buffer_wipe, this spares the pages that were never used. */
static void content_free(struct buffer *content)
{
    if (content->data)
        explicit_bzero(content->data, content->end);
    buffer_free(content);
}

static void add_certificates(struct bundle *bundle, struct text pem)
{
    if (!buffer_reserve(bundle->out, size_min(pem.length, buffer_room(bundle->out))))
        return;
    for (struct text block; pem_next_certificate(&pem, &block);) {
        buffer_add(bundle->out, block);
        buffer_add_byte(bundle->out, '\n');
    }
}

static bool was_read(const struct bundle *bundle, const struct stat *status)
{
    for (size_t i = 0; i < bundle->file_count; i++)
        if (bundle->files[i].device == status->st_dev && bundle->files[i].inode == status->st_ino)
            return true;
    return false;
}

void bundle_add_file(struct bundle *bundle, const char *path)
{
    struct stat status;
    if (!path || stat(path, &status) != 0 || !S_ISREG(status.st_mode) || was_read(bundle, &status))
        return;
    if (bundle->file_count < BUNDLE_FILES_REMEMBERED) {
        bundle->files[bundle->file_count].device = status.st_dev;
        bundle->files[bundle->file_count++].inode = status.st_ino;
    }
    CLEANUP(content_free) struct buffer content = BUFFER(TRUST_BUNDLE_MAX);
    struct error unreadable;
    if (file_read(path, &content, &unreadable))
        add_certificates(bundle, buffer_text(&content));
    bundle->out->failed |= content.failed || status.st_size > TRUST_BUNDLE_MAX;
}

void bundle_add_system(struct bundle *bundle)
{
    for (const char *const *path = bundle_system_paths; *path; path++)
        bundle_add_file(bundle, *path);
}

static void add_folder(struct bundle *bundle, struct text name)
{
    /* The system's folder repeats its bundle, in some hundreds of files. */
    char path[PATH_MAX];
    struct stat status;
    (void)snprintf(path, sizeof path, "%.*s/ca-certificates.crt", TEXT_ARGUMENTS(name));
    if (stat(path, &status) == 0 && was_read(bundle, &status))
        return;
    (void)snprintf(path, sizeof path, "%.*s", TEXT_ARGUMENTS(name));
    DIR *folder = opendir(path);
    if (!folder)
        return;
    for (struct dirent *entry; (entry = readdir(folder));)
        if (fnmatch("????????.[0-9]*", entry->d_name, 0) == 0 &&
            snprintf(path, sizeof path, "%.*s/%s", TEXT_ARGUMENTS(name), entry->d_name) < PATH_MAX)
            bundle_add_file(bundle, path);
    closedir(folder);
}

void bundle_add_folders(struct bundle *bundle, const char *folders)
{
    for (struct text rest = text_of(folders); rest.length;)
        add_folder(bundle, text_split(&rest, ':'));
}

static bool holds_certificates(struct text pem)
{
    CLEANUP(buffer_free) struct buffer der = BUFFER(CERTIFICATE_SIZE_MAX);
    struct text block, subject;
    while (pem_next_certificate(&pem, &block))
        if (pem_decode(block, &der) && der_find_subject(buffer_text(&der), &subject))
            return true;
    return false;
}

bool bundle_add_named(struct bundle *bundle, const char *const *paths, struct error *error)
{
    for (; paths && *paths; paths++) {
        CLEANUP(content_free) struct buffer content = BUFFER(TRUST_BUNDLE_MAX);
        if (!file_read(*paths, &content, error))
            return false;
        if (!holds_certificates(buffer_text(&content)))
            return error_set(error,
                             "%s holds no PEM certificate; `openssl x509 -inform DER` "
                             "converts a binary one",
                             *paths);
        add_certificates(bundle, buffer_text(&content));
    }
    return true;
}

bool bundle_check(const struct bundle *bundle, struct error *error)
{
    return !bundle->out->failed ||
           error_set(error, "the trusted certificates come to more than 16 MiB, or memory has run "
                            "out; check the files that SSL_CERT_FILE and its kin name");
}
