#include "audit/state_dir.h"

#include "audit/rfc3339.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/safe_open.h"

#include <errno.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Holds the run's id, a newline, and the absolute path of its log. */
#define LATEST "latest"

static bool join(char path[PATH_MAX], const char *dir, const char *name, struct error *error)
{
    return snprintf(path, PATH_MAX, "%s/%s", dir, name) < PATH_MAX ||
           error_set(error, "the state folder's path is too long; shorten XDG_STATE_HOME");
}

/* The XDG specification has relative paths ignored. `sudo -E` leaves root with a user's. */
static bool join_usable(char path[PATH_MAX], const char *dir, const char *name)
{
    return dir && dir[0] == '/' && snprintf(path, PATH_MAX, "%s/%s", dir, name) < PATH_MAX &&
           !safe_open_is_foreign(path);
}

bool state_folder(char path[PATH_MAX], struct error *error)
{
    if (join_usable(path, getenv("XDG_STATE_HOME"), "postern") ||
        join_usable(path, getenv("HOME"), STATE_IN_HOME))
        return true;
    const struct passwd *user = getpwuid(geteuid());
    return join_usable(path, user ? user->pw_dir : NULL, STATE_IN_HOME) ||
           error_set(error, "there is no home folder to keep logs in; set XDG_STATE_HOME");
}

static bool state_new_path(const char *name, char path[PATH_MAX], struct error *error)
{
    char dir[PATH_MAX];
    if (!state_folder(dir, error))
        return false;
    if (!dir_make(dir, 0700, error))
        return error_remedy(error, "set XDG_STATE_HOME to a folder that you can write");
    return join(path, dir, name, error);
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

bool state_note_latest(const char *id, const char *log, struct error *error)
{
    char path[PATH_MAX];
    if (!state_new_path(LATEST, path, error))
        return false;
    char whole[PATH_MAX];
    struct stat status;
    if (!realpath(log, whole) || stat(whole, &status) != 0 || !S_ISREG(status.st_mode)) {
        /* An earlier run must not pass for this one. */
        unlink(path);
        return error_set(error, "%s is not a file that can be read back", log);
    }
    char note[RUN_ID_MAX + 1 + PATH_MAX];
    (void)snprintf(note, sizeof note, "%s\n%s", id, whole);
    return file_replace(path, text_of(note), 0600, false, error);
}

bool state_find_latest(struct latest_run *run, struct error *error)
{
    char dir[PATH_MAX];
    char path[PATH_MAX];
    if (!state_folder(dir, error) || !join(path, dir, LATEST, error))
        return false;
    CLEANUP(buffer_free) struct buffer note = BUFFER(RUN_ID_MAX + PATH_MAX);
    if (!file_read(path, &note, error)) {
        if (error->number == ENOENT)
            error_set(error, "no run is on record in %s", dir);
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
