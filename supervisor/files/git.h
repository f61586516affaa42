/* Running the system's git outside the sandbox, and reading refs without it. */
#pragma once

#include "supervisor/files/manifest.h"

#define GIT_OUTPUT_MAX (1024 * 1024 * 1024)

/*
 * git runs as the command's user, with no hook, monitor, transport or work tree, and so without
 * running any program that a repository names.
 */
struct git_call {
    const char *git_dir;
    const char *index;  /* NULL for the repository's own */
    bool user_settings; /* also read the system's and the user's configuration */
    /* It parses the command's files, so it may not write or open a socket. No thread may exist. */
    bool untrusted;
    struct text input;
    int input_fd, output_fd; /* used if above 0 */
    struct buffer *output;   /* may be NULL */
};

/* `words` ends in NULL. If git itself fails, `error->number` is 0 and the message is git's. */
MUST_USE bool git_run(const struct manifest *manifest, const struct git_call *call,
                      const char *const *words, struct error *error);
#define GIT_WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Values by name, sorted. For refs, a value is an object id, or "ref:" and a ref's name. */
struct git_table {
    struct buffer text; /* what the entries point into */
    struct git_entry {
        struct text name, value;
    } * entries;
    size_t count;
};

/* Empty if there is no such name. */
struct text git_table_get(const struct git_table *table, struct text name);
void git_table_free(struct git_table *table);

/* The loose and packed refs in `common_dir`, and the HEAD in `git_dir`. Skips malformed ones. */
MUST_USE bool git_refs_read(struct git_table *refs, const char *common_dir, const char *git_dir,
                            struct error *error);
/* Reads a file that holds the `text` of such a table. */
MUST_USE bool git_refs_load(struct git_table *refs, const char *path, struct error *error);
/* The index by path. A value is all that `git ls-files --stage -z` prints for that path. */
MUST_USE bool git_index_read(struct git_table *index, const struct manifest *manifest,
                             struct git_call call, struct error *error);

bool git_is_object_id(struct text text);
/* The name in a symbolic ref's value, or empty text. */
struct text git_symbolic_target(struct text value);
