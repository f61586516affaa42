#include "audit/read/prune.h"

#include "audit/read/reader.h"
#include "audit/tally.h"
#include "base/file.h"
#include "base/json.h"
#include "rules/stack_file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define HEX4 "[0-9a-f][0-9a-f][0-9a-f][0-9a-f]"
#define HEX16 HEX4 HEX4 HEX4 HEX4
/* The star matches a log that the user has compressed. It is read, but never removed. */
#define LOG_PATTERN "[0-9]???????T??????Z-" HEX16 ".jsonl*"
#define POLICY_PATTERN HEX16 HEX16 HEX16 HEX16 ".yaml"

struct prune_pass {
    struct prune_job *job;
    struct hashmap
        referenced; /* the policy hashes in kept logs, saved state and kept stack files */
};

static void pass_free(struct prune_pass *pass)
{
    hashmap_free(&pass->referenced, free);
}

/* Sets *removed unless the file is recent or in use: see state_lock_file. */
static bool remove_if_old(struct prune_job *job, const char *path, bool *removed,
                          struct error *error)
{
    struct stat status;
    CLEANUP(fd_close) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    *removed =
        fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0 && fstat(fd, &status) == 0 &&
        S_ISREG(status.st_mode) && status.st_nlink > 0 &&
        status.st_mtim.tv_sec * 1000 + status.st_mtim.tv_nsec / 1000000 < (int64_t)job->before_ms;
    if (!*removed)
        return true;
    if (!job->dry_run && unlink(path) != 0)
        return error_system(error, "cannot remove %s", path);
    fd_close(&fd);
    job->bytes += (uint64_t)status.st_size;
    puts(path);
    return true;
}

static bool note_hash(struct prune_pass *pass, struct text hash, struct error *error)
{
    return !hash.length || tally_get(&pass->referenced, hash, sizeof(struct text)) ||
           error_memory(error);
}

static bool note_policy(void *pass, const struct log_record *record, struct error *error)
{
    return note_hash(pass, record->policy_sha256, error);
}

/* A daemon needs the layers that a sandbox's saved state names in order to adopt the sandbox. */
static bool note_saved_layers(struct prune_pass *pass, const char *dir, struct error *error)
{
    char path[PATH_MAX + NAME_MAX + sizeof "/state.json"];
    (void)snprintf(path, sizeof path, "%s/state.json", dir);
    CLEANUP(buffer_wipe) struct buffer text = BUFFER(4 * POLICY_TEXT_MAX);
    if (!file_read(path, &text, error))
        return error->number == ENOENT || error->number == ENOTDIR;
    json_auto_t *saved = json_from_text(buffer_text(&text), 0, NULL);
    if (!saved)
        return error_set(
            error, "%s cannot be read; repair or detach that sandbox, since it may need any policy",
            path);
    static const char *const keys[] = {"own", "previous"};
    for (size_t i = 0; i < ARRAY_LENGTH(keys); i++) {
        const json_t *hash = json_object_get(json_object_get(saved, keys[i]), "policy_sha256");
        if (!note_hash(pass, text_of(json_string_value(hash)), error))
            return false;
    }
    return true;
}

static bool prune_log(struct prune_pass *pass, const char *path, struct error *error)
{
    bool removed = false;
    if (text_ends(text_of(path), TEXT(".jsonl")) &&
        !remove_if_old(pass->job, path, &removed, error))
        return false;
    pass->job->logs += removed;
    struct log_input input = {.paths = &path, .path_count = 1};
    return removed || log_input_read(&input, note_policy, pass, error) ||
           error_remedy(error, "move it out of the state folder, since policies cannot be pruned "
                               "while a log is unreadable");
}

/* Leaves `stack` empty if the file is not a stack file. */
static bool read_stack(const char *path, struct stack_file *stack, struct error *error)
{
    char start[STACK_FILE_SIZE_MAX];
    CLEANUP(fd_close) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    ssize_t length = fd < 0 ? -1 : read(fd, start, sizeof start);
    if (length < 0 || !stack_file_parse((struct text){start, (size_t)length}, stack))
        stack->count = 0;
    return length >= 0 || errno == ENOENT || error_system(error, "cannot read %s", path);
}

/* Removes the file unless it is needed. If it stays, so do the layers in `stack`. */
static bool prune_policy(struct prune_pass *pass, const char *path, const struct stack_file *stack,
                         struct error *error)
{
    struct text name = text_of(strrchr(path, '/') + 1);
    bool removed = false;
    if (!hashmap_get(&pass->referenced, text_split(&name, '.')) &&
        !remove_if_old(pass->job, path, &removed, error))
        return false;
    pass->job->policies += removed;
    for (size_t i = 0; !removed && i < stack->count; i++) {
        if (!note_hash(pass, text_of(stack->layers[i].hex), error))
            return false;
    }
    return true;
}

static bool prune_stack(struct prune_pass *pass, const char *path, struct error *error)
{
    struct stack_file stack;
    return read_stack(path, &stack, error) &&
           (stack.count == 0 || prune_policy(pass, path, &stack, error));
}

static bool prune_layer(struct prune_pass *pass, const char *path, struct error *error)
{
    struct stack_file stack;
    return read_stack(path, &stack, error) &&
           (stack.count > 0 || prune_policy(pass, path, &stack, error));
}

static bool prune_each(struct prune_pass *pass, const char *dir, const char *pattern,
                       bool (*prune)(struct prune_pass *, const char *, struct error *),
                       struct error *error)
{
    struct dirent **entries;
    int count = scandir(dir, &entries, NULL, alphasort);
    if (count < 0)
        return errno == ENOENT || error_system(error, "cannot read %s", dir);
    bool done = true;
    for (int i = 0; i < count; i++) {
        char path[PATH_MAX + NAME_MAX + 1];
        (void)snprintf(path, sizeof path, "%s/%s", dir, entries[i]->d_name);
        done = done && (fnmatch(pattern, entries[i]->d_name, 0) != 0 || prune(pass, path, error));
        free(entries[i]);
    }
    free(entries);
    return done;
}

bool prune_state_dir(struct prune_job *job, const char *dir, struct error *error)
{
    CLEANUP(pass_free) struct prune_pass pass = {.job = job};
    char policies[PATH_MAX], sandboxes[PATH_MAX];
    (void)snprintf(policies, sizeof policies, "%s/policies", dir);
    if (snprintf(sandboxes, sizeof sandboxes, "%s/sandboxes", dir) >= (int)sizeof sandboxes)
        return error_set(error, "the state folder's path is too long");
    return prune_each(&pass, dir, LOG_PATTERN, prune_log, error) &&
           prune_each(&pass, sandboxes, "[!.]*", note_saved_layers, error) &&
           prune_each(&pass, policies, POLICY_PATTERN, prune_stack, error) &&
           prune_each(&pass, policies, POLICY_PATTERN, prune_layer, error);
}
