/*
 * The files and variables that make a sandbox trust Postern's CA in addition to its previous roots.
 * ca_bundle.h composes the files. Nothing here uses OpenSSL.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#define TRUST_BUNDLE_MAX (16 * 1024 * 1024)
#define TRUST_COVERS_MAX 16
#define TRUST_VARIABLES_MAX 24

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

void trust_free(struct trust *trust);
/* Fails if `certificates`, whose ceiling is TRUST_BUNDLE_MAX, could not take all that was added. */
MUST_USE bool trust_check_fit(const struct buffer *certificates, struct error *error);

struct trust_variable {
    const char *name;
    enum trust_file file;
    bool only_if_set; /* the client falls back on another variable */
};

extern const struct trust_variable trust_variables[]; /* the last has no name */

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
