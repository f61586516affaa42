#include "audit/read/prune.h"

#include "audit/read/reader.h"
#include "audit/tally.h"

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
    struct hashmap referenced; /* the policy hashes in the logs that are kept */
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

static bool note_policy(void *context, const struct log_record *record, struct error *error)
{
    struct prune_pass *pass = context;
    return !record->policy_sha256.length ||
           tally_get(&pass->referenced, record->policy_sha256, sizeof(struct text)) ||
           error_memory(error);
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

static bool prune_policy(struct prune_pass *pass, const char *path, struct error *error)
{
    struct text name = text_of(strrchr(path, '/') + 1);
    bool removed = false;
    if (!hashmap_get(&pass->referenced, text_split(&name, '.')) &&
        !remove_if_old(pass->job, path, &removed, error))
        return false;
    pass->job->policies += removed;
    return true;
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
    char policies[PATH_MAX];
    if (snprintf(policies, sizeof policies, "%s/policies", dir) >= (int)sizeof policies)
        return error_set(error, "the state folder's path is too long");
    return prune_each(&pass, dir, LOG_PATTERN, prune_log, error) &&
           prune_each(&pass, policies, POLICY_PATTERN, prune_policy, error);
}
