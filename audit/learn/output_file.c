#include "audit/learn/output_file.h"

#include "base/file.h"
#include "base/random.h"
#include "base/safe_open.h"
#include "rules/policy.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

struct learn_target {
    char path[PATH_MAX]; /* with links resolved, if it exists */
    const char *name;    /* its last part */
    int dir;
    bool placeholder; /* created by us, and removed again if it stays empty */
    struct stat status;
    struct buffer content;
};

static bool target_resolve(struct learn_target *target, const char *path, struct error *error)
{
    CLEANUP(fd_close) int fd = safe_open(path, O_RDONLY | O_NONBLOCK, 0, error);
    if (fd < 0 && error->number != ENOENT)
        return false;
    char opened[32];
    (void)snprintf(opened, sizeof opened, "/proc/self/fd/%d", fd);
    return realpath(opened, target->path) ||
           snprintf(target->path, sizeof target->path, "%s", path) < (int)sizeof target->path ||
           error_set(error, "the path of the policy file is too long");
}

static bool target_open_dir(struct learn_target *target, const char *path, struct error *error)
{
    if (!target_resolve(target, path, error))
        return false;
    const char *slash = strrchr(target->path, '/');
    target->name = slash ? slash + 1 : target->path;
    char dir[PATH_MAX];
    (void)snprintf(dir, sizeof dir, "%.*s.", (int)(target->name - target->path), target->path);
    target->dir = safe_open(dir, O_RDONLY | O_DIRECTORY, 0, error);
    if (target->dir < 0)
        return error_prefix(error, "cannot write in the folder of %s", path);
    return faccessat(target->dir, ".", W_OK, AT_EACCESS) == 0 ||
           error_system(error, "cannot write in the folder of %s", path);
}

/* A missing file cannot be mounted read-only, so the workload could create it. */
static bool target_create_placeholder(struct learn_target *target, struct error *error)
{
    CLEANUP(fd_close)
    int fd = openat(target->dir, target->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    target->placeholder = fd >= 0;
    return fd >= 0 || errno == EEXIST || error_system(error, "cannot make %s", target->path);
}

static bool target_read(struct learn_target *target, struct buffer *content, struct error *error)
{
    CLEANUP(fd_close)
    int fd = openat(target->dir, target->name,
                    O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NOFOLLOW | O_NONBLOCK);
    if (fd < 0)
        return error_system(error, "cannot open %s", target->path);
    if (fstat(fd, &target->status) != 0 || !S_ISREG(target->status.st_mode))
        return error_set(error, "%s is not a regular file", target->path);
    return file_read_fd(fd, content, error) || error_prefix(error, "%s", target->path);
}

struct learn_target *learn_target_open(const char *path, struct error *error)
{
    struct learn_target *target = malloc(sizeof *target);
    if (!target) {
        error_memory(error);
        return NULL;
    }
    *target = (struct learn_target){.dir = -1, .content = BUFFER(POLICY_TEXT_MAX)};
    CLEANUP(policy_cleanup) struct policy *policy = NULL;
    if (target_open_dir(target, path, error) && target_create_placeholder(target, error) &&
        target_read(target, &target->content, error))
        policy = learn_load_policy(buffer_text(&target->content), path, false, error);
    if (policy)
        return target;
    learn_target_free(target);
    return NULL;
}

void learn_target_free(struct learn_target *target)
{
    if (!target)
        return;
    struct stat now;
    if (target->placeholder && fstatat(target->dir, target->name, &now, AT_SYMLINK_NOFOLLOW) == 0 &&
        now.st_size == 0)
        unlinkat(target->dir, target->name, 0);
    fd_close(&target->dir);
    buffer_free(&target->content);
    free(target);
}

static bool target_is_unchanged(struct learn_target *target, const char *remedy,
                                struct error *error)
{
    CLEANUP(buffer_free) struct buffer now = BUFFER(POLICY_TEXT_MAX);
    if (!target_read(target, &now, error))
        return false;
    return text_equal(buffer_text(&now), buffer_text(&target->content)) ||
           error_set(error,
                     "%s was changed meanwhile, perhaps by the workload, so nothing was added; %s",
                     target->path, remedy);
}

/* Only root can keep the owner. For other users the new file is their own, as with an editor. */
static bool inherit_access(int fd, const struct stat *old)
{
    return (fchown(fd, old->st_uid, old->st_gid) == 0 || errno == EPERM || errno == EINVAL) &&
           fchmod(fd, old->st_mode & 0777) == 0;
}

#define TEMPORARY_NAME_SIZE 26

/* Writes a new file beside the target, and waits for the disk. */
static bool write_temporary(const struct learn_target *target, struct text content,
                            char name[TEMPORARY_NAME_SIZE], struct error *error)
{
    int prefix = snprintf(name, TEMPORARY_NAME_SIZE, ".postern-");
    random_hex(name + prefix, TEMPORARY_NAME_SIZE - (size_t)prefix);
    CLEANUP(fd_close)
    int fd = openat(target->dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd >= 0 && inherit_access(fd, &target->status) && file_write_fd(fd, content) &&
        fsync(fd) == 0)
        return true;
    error_system(error, "cannot write %s", target->path);
    unlinkat(target->dir, name, 0);
    return false;
}

static bool target_replace(const struct learn_target *target, struct text content,
                           struct error *error)
{
    char temporary[TEMPORARY_NAME_SIZE];
    if (!write_temporary(target, content, temporary, error))
        return false;
    if (renameat(target->dir, temporary, target->dir, target->name) == 0)
        return true;
    error_system(error, "cannot write %s", target->path);
    unlinkat(target->dir, temporary, 0);
    return false;
}

static bool overwrite(int fd, struct text content)
{
    return lseek(fd, 0, SEEK_SET) == 0 && file_write_fd(fd, content) &&
           ftruncate(fd, (off_t)content.length) == 0 && fsync(fd) == 0;
}

/* Writing in place is not atomic, so a copy of the old text is on the disk until it is done. */
static bool target_overwrite(const struct learn_target *target, struct text content,
                             struct error *error)
{
    CLEANUP(fd_close)
    int fd = openat(target->dir, target->name,
                    O_WRONLY | O_CLOEXEC | O_NOCTTY | O_NOFOLLOW | O_NONBLOCK);
    struct stat now;
    if (fd < 0 || fstat(fd, &now) != 0)
        return error_system(error, "cannot write %s", target->path);
    if (now.st_dev != target->status.st_dev || now.st_ino != target->status.st_ino)
        return error_set(error, "it was replaced meanwhile; try again");
    char backup[TEMPORARY_NAME_SIZE];
    if (!write_temporary(target, buffer_text(&target->content), backup, error))
        return false;
    bool written = overwrite(fd, content) || error_system(error, "cannot write %s", target->path);
    if (!written && !overwrite(fd, buffer_text(&target->content)))
        return error_remedy(error, "its old text is in %s, in the same folder", backup);
    unlinkat(target->dir, backup, 0);
    return written;
}

bool learn_target_overwrite(struct learn_target *target, struct text content, struct error *error)
{
    file_lock(target->dir, LOCK_EX);
    bool done =
        target_is_unchanged(target, "try again", error) && target_overwrite(target, content, error);
    flock(target->dir, LOCK_UN);
    return done;
}

struct learn_job learn_target_job(const struct learn_target *target)
{
    return (struct learn_job){.existing = buffer_text(&target->content), .path = target->path};
}

bool learn_target_write(struct learn_target *target, const struct learn_job *job, bool quiet,
                        struct error *error)
{
    /* So that two learners do not both find the file unchanged. Any process can hold this lock. */
    file_lock(target->dir, LOCK_EX);
    bool changed = !text_equal(buffer_text(&job->policy), job->existing);
    bool done = target_is_unchanged(target, "review it, then use 'postern learn --into'", error) &&
                (!changed || target_replace(target, buffer_text(&job->policy), error));
    flock(target->dir, LOCK_UN);
    if (done && !quiet) {
        learn_job_print_summary(job);
        warn_user(changed ? "wrote %s" : "%s is unchanged", target->path);
    }
    return done;
}
