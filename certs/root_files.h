/* Reads the files of trusted roots. Copies only certificates from them, and does not use OpenSSL.
 */
#pragma once

#include "certs/trust.h"

#include <sys/types.h>

/* Many variables usually name one file. This many files are remembered, so each is read once. */
#define ROOT_FILES_REMEMBERED 32
#define SYSTEM_BUNDLE_COUNT 5

extern const char *const system_bundles[SYSTEM_BUNDLE_COUNT];

struct root_files {
    void (*add)(struct buffer *list, struct text pem); /* appends the certificates of one file */
    struct buffer list;
    struct {
        dev_t device;
        ino_t inode;
    } files[ROOT_FILES_REMEMBERED];
    size_t file_count;
};

#define ROOT_FILES(function) \
    ((struct root_files){.add = (function), .list = BUFFER(TRUST_BUNDLE_MAX)})

void root_files_free(struct root_files *roots);
/* Skips a file that is missing or unreadable, as clients do. `path` may be NULL. */
void root_files_add(struct root_files *roots, const char *path);
/* The system's bundle, SSL_CERT_FILE and SSL_CERT_DIR. */
void root_files_add_system(struct root_files *roots);
/* The operator named these, so each must hold a certificate. `paths` ends in NULL, or is NULL. */
MUST_USE bool root_files_add_named(struct root_files *roots, const char *const *paths,
                                   struct error *error);

/* Appends the system's roots as PEM. Decoding is slow, and the roots may never be used. */
MUST_USE bool root_files_gather_pem(struct buffer *pem, struct error *error);
