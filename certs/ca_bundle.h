/*
 * The roots that origins are verified against, and the files and variables that make a sandbox
 * trust Postern's CA in addition to its previous roots. Reads the files that this process's
 * environment and client_config.h name, and copies only certificates from them.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#define TRUST_BUNDLE_MAX (16 * 1024 * 1024)
#define TRUST_COVERS_MAX 16
#define TRUST_VARIABLES_MAX 24

/*
 * Appends a certificate list for tls_upstream_new: the system's bundle, SSL_CERT_FILE,
 * SSL_CERT_DIR, and `extra_files` (--upstream-ca; ends in NULL, or is NULL), each of which must
 * hold a certificate.
 */
MUST_USE bool trust_gather_roots(const char *const *extra_files, struct buffer *roots,
                                 struct error *error);
/* The same with no extra files, left as PEM. Decoding is slow, and the roots may never be used. */
MUST_USE bool trust_gather_system_pem(struct buffer *pem, struct error *error);

enum trust_file {
    TRUST_BUNDLE,    /* the user's roots, the extra files and the CA */
    TRUST_AUTHORITY, /* the CA alone */
    TRUST_ADDITIONS, /* for clients that add a file to roots of their own */
    TRUST_JAVA,      /* a Java truststore */
    TRUST_FILE_COUNT,
};

struct trust {
    struct {
        const char *name; /* a constant, with no folder */
        struct buffer content;
    } files[TRUST_FILE_COUNT];
    struct buffer roots; /* as from trust_gather_roots */
    /* The system's files, with symbolic links resolved, over which one of `files` is mounted. */
    struct {
        char *path;
        enum trust_file file;
    } covers[TRUST_COVERS_MAX];
    size_t cover_count;
    bool git_uses_system_bundle; /* by default, which a repository or `git -c` can change */
};

/*
 * `anchor` is from ca_anchor. It may be empty, so that clients in tunnels still trust
 * `extra_files`. Call trust_free in every case.
 */
MUST_USE bool trust_compose(struct trust *trust, struct text anchor, const char *const *extra_files,
                            struct error *error);
void trust_free(struct trust *trust);

struct trust_environment {
    char *entries[TRUST_VARIABLES_MAX + 1]; /* "NAME=VALUE"; ends in NULL */
};

/*
 * The variables to set, given the folder where the sandbox sees the files. `covered` says that
 * the covers will be mounted, so Java needs no JAVA_TOOL_OPTIONS, which it prints at every start.
 * Fails only if memory runs out. Call trust_environment_free in every case.
 */
MUST_USE bool trust_environment_make(struct trust_environment *environment,
                                     const struct trust *trust, const char *folder, bool covered);
void trust_environment_free(struct trust_environment *environment);
