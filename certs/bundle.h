/* Gathers the certificates of PEM files into one bundle, and leaves all else in them behind. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#include <sys/stat.h>

/* Many variables usually name one file; this many are remembered, so that each is read once. */
#define BUNDLE_FILES_REMEMBERED 32

struct bundle {
    struct buffer *out;
    struct {
        dev_t device;
        ino_t inode;
    } files[BUNDLE_FILES_REMEMBERED];
    size_t file_count;
};

/* Where distributions keep their bundles. Ends in NULL. */
extern const char *const bundle_system_paths[];

/* These pass over what is missing or unreadable, as clients do. Paths may be NULL. */
void bundle_add_file(struct bundle *bundle, const char *path);
void bundle_add_system(struct bundle *bundle);
/* Folders as `openssl rehash` leaves them, separated by colons. */
void bundle_add_folders(struct bundle *bundle, const char *folders);

/* Files that the operator named, so each must hold a certificate. Ends in NULL, or is NULL. */
MUST_USE bool bundle_add_named(struct bundle *bundle, const char *const *paths,
                               struct error *error);
/* Fails if anything did not fit. */
MUST_USE bool bundle_check(const struct bundle *bundle, struct error *error);
