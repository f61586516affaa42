#include "audit/state_dir.h"

#include "audit/rfc3339.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/json.h"
#include "base/safe_open.h"

#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define LATEST "latest"

/* The XDG specification says to ignore relative paths. `sudo -E` passes a user's paths to root. */
static bool join_usable(char path[PATH_MAX], const char *dir, const char *name)
{
    return dir && dir[0] == '/' && snprintf(path, PATH_MAX, "%s/%s", dir, name) < PATH_MAX &&
           !safe_open_is_foreign(path);
}

bool state_dir_path(char path[PATH_MAX], struct error *error)
{
    if (join_usable(path, getenv("XDG_STATE_HOME"), "postern") ||
        join_usable(path, getenv("HOME"), STATE_IN_HOME))
        return true;
    const struct passwd *user = getpwuid(geteuid());
    return join_usable(path, user ? user->pw_dir : NULL, STATE_IN_HOME) ||
           error_set(error, "there is no home folder to keep logs in; set XDG_STATE_HOME");
}

bool state_path(const char *name, char path[PATH_MAX], struct error *error)
{
    char dir[PATH_MAX];
    return state_dir_path(dir, error) &&
           (snprintf(path, PATH_MAX, "%s/%s", dir, name) < PATH_MAX ||
            error_set(error, "the state folder's path is too long; shorten XDG_STATE_HOME"));
}

static bool state_new_path(const char *name, char path[PATH_MAX], struct error *error)
{
    if (!state_dir_path(path, error))
        return false;
    if (!dir_make(path, 0700, error))
        return error_remedy(error, "set XDG_STATE_HOME to a folder that you can write");
    return state_path(name, path, error);
}

bool state_new_log(const char *id, char path[PATH_MAX], struct error *error)
{
    const struct rfc3339_string now = rfc3339_format(clock_wall_ms());
    char name[sizeof now + RUN_ID_MAX + sizeof "-.jsonl"];
    /* 2026-01-05T10:00:00.123Z becomes 20260105T100000Z. */
    (void)snprintf(name, sizeof name, "%.4s%.2s%.5s%.2s%.2sZ-%s.jsonl", now.text, now.text + 5,
                   now.text + 8, now.text + 14, now.text + 17, id);
    return state_new_path(name, path, error);
}

static bool note_latest(const char *id, const char *log, struct error *error)
{
    char path[PATH_MAX];
    if (!state_new_path(LATEST, path, error))
        return false;
    /* Without a log, an earlier run must not be taken for the latest. */
    if (!log)
        return unlink(path) == 0 || errno == ENOENT ||
               error_system(error, "cannot remove %s", path);
    char note[RUN_ID_MAX + 1 + PATH_MAX];
    (void)snprintf(note, sizeof note, "%s\n%s", id, log);
    return file_replace(path, text_of(note), 0600, false, error);
}

static bool append_to_index(const json_t *record, struct error *error)
{
    char path[PATH_MAX];
    char old_path[PATH_MAX];
    if (!state_path(STATE_RUN_INDEX, path, error) ||
        !state_path(STATE_RUN_INDEX_OLD, old_path, error))
        return false;
    CLEANUP(pointer_free) char *line = record ? json_to_text(record, JSON_COMPACT) : NULL;
    if (!line)
        return error_memory(error);
    const struct iovec pieces[] = {{line, strlen(line)}, {"\n", 1}};
    CLEANUP(fd_close)
    int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW, 0600);
    ssize_t written = fd < 0 ? -1 : writev(fd, pieces, ARRAY_LENGTH(pieces));
    off_t end = written < 0 ? -1 : lseek(fd, 0, SEEK_CUR);
    /* Of several runs that start at once, exactly one writes past a multiple of the limit. */
    bool full = end / STATE_RUN_INDEX_MAX != (end - written) / STATE_RUN_INDEX_MAX;
    return (end >= 0 && (!full || rename(path, old_path) == 0)) ||
           error_system(error, "cannot write %s", path);
}

bool state_note_run(const char *name, const char *id, json_t *labels, const char *log,
                    struct error *error)
{
    CLEANUP(pointer_free) char *resolved = log ? realpath(log, NULL) : NULL;
    /* A path that is not UTF-8 is left out of the index. */
    json_auto_t *record = json_pack("{ss ss ss sO* so*}", "event", "start", "sandbox", name, "id",
                                    id, "labels", labels, "path", json_string(resolved));
    return note_latest(id, resolved, error) && append_to_index(record, error);
}

bool state_find_latest(struct run_note *run, struct error *error)
{
    char path[PATH_MAX];
    if (!state_path(LATEST, path, error))
        return false;
    CLEANUP(buffer_free) struct buffer note = BUFFER(RUN_ID_MAX + PATH_MAX);
    if (!file_read(path, &note, error)) {
        if (error->number == ENOENT)
            error_prefix(error, "no run is on record");
        return error_remedy(error, "name a log, or use 'postern run' first");
    }
    struct text log = buffer_text(&note);
    struct text id = text_split(&log, '\n');
    if (id.length > RUN_ID_MAX || !text_starts(log, TEXT("/")))
        return error_set(error, "%s is damaged; name a log", path);
    (void)snprintf(run->id, sizeof run->id, "%.*s", TEXT_ARGUMENTS(id));
    (void)snprintf(run->log, sizeof run->log, "%.*s", TEXT_ARGUMENTS(log));
    return true;
}

/*
 * A mapping keeps its file open, and so keeps the flock(2) lock. `prune` holds the exclusive lock
 * from before it checks a file's age until it has unlinked the file.
 */
void *state_lock_file(const char *path)
{
    struct stat status;
    CLEANUP(fd_close) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (fd < 0 || !file_lock(fd, LOCK_SH) || fstat(fd, &status) != 0 || status.st_nlink == 0)
        return NULL;
    (void)futimens(fd, NULL);
    void *lock = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, fd, 0);
    if (lock == MAP_FAILED)
        return NULL;
    (void)madvise(lock, 1, MADV_DONTFORK);
    return lock;
}

void state_unlock_file(void *lock)
{
    if (lock)
        (void)munmap(lock, 1);
}
