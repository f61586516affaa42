#include "supervisor/files/manifest.h"

#include "audit/state_dir.h"
#include "base/file.h"
#include "netns-setup/workload/file_view.h"
#include "supervisor/files/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define MANIFEST_SIZE_MAX (64 * 1024 * 1024)
#define SET_ASIDE_NAMED_MAX 20
#define WALK_DESCRIPTORS 16

static bool is_owned(const char *path, uid_t uid)
{
    struct stat status;
    return path && stat(path, &status) == 0 && status.st_uid == uid;
}

bool manifest_state_dir(const struct workload_user *user, struct path *state, struct error *error)
{
    if (user->uid == geteuid())
        return state_dir_path(state->text, error);
    if (is_owned(user->home, user->uid))
        return path_format(state, error, "%s/" STATE_IN_HOME, user->home);
    struct stat status;
    if (!path_format(state, error, "/var/tmp/postern-%u", user->uid))
        return false;
    (void)mkdir(state->text, 0700);
    return (lstat(state->text, &status) == 0 && status.st_uid == user->uid &&
            S_ISDIR(status.st_mode)) ||
           error_set(error, "%s is not a folder of uid %u; remove it", state->text, user->uid);
}

bool manifest_init(struct manifest *manifest, const struct workload_user *user, struct error *error)
{
    *manifest = (struct manifest){.user = user, .lock = -1};
    struct path state;
    return manifest_state_dir(user, &state, error) && dir_make(state.text, 0700, error) &&
           (realpath(state.text, manifest->state.text) ||
            error_system(error, "cannot find %s", state.text));
}

static bool lock(struct manifest *manifest)
{
    manifest->lock = open_no_links(manifest->dir.text, O_RDONLY | O_DIRECTORY);
    return manifest->lock >= 0 && flock(manifest->lock, LOCK_EX | LOCK_NB) == 0;
}

bool manifest_create(struct manifest *manifest, const char *id, struct error *error)
{
    (void)snprintf(manifest->id, sizeof manifest->id, "%.8s", id);
    manifest->dir = path_in(path_in(manifest->state.text, "files").text, manifest->id);
    return dir_make(manifest->dir.text, 0700, error) &&
           (lock(manifest) || error_system(error, "cannot lock %s", manifest->dir.text));
}

/* Each item is a letter for its list, the text, and a NUL. */
bool manifest_save(const struct manifest *manifest, struct error *error)
{
    CLEANUP(buffer_free) struct buffer out = BUFFER(MANIFEST_SIZE_MAX);
    for (size_t list = 0; list < MANIFEST_LIST_COUNT; list++) {
        out.failed |= manifest->lists[list].failed;
        for (size_t i = 0; i < manifest->lists[list].count; i++) {
            buffer_format(&out, "%c%s", (int)('a' + list), manifest->lists[list].items[i]);
            buffer_add_byte(&out, 0);
        }
    }
    return out.failed ? error_memory(error)
                      : file_replace(path_in(manifest->dir.text, "manifest").text,
                                     buffer_text(&out), 0600, false, error);
}

bool manifest_read(struct manifest *manifest, const char *dir)
{
    CLEANUP(buffer_free) struct buffer content = BUFFER(MANIFEST_SIZE_MAX);
    (void)snprintf(manifest->dir.text, sizeof manifest->dir.text, "%s", dir);
    (void)snprintf(manifest->id, sizeof manifest->id, "%s", strrchr(dir, '/') + 1);
    if (!tree_read(path_in(dir, "manifest").text, &content))
        return false;
    struct path_list *lists = manifest->lists;
    for (struct text rest = buffer_text(&content); rest.length;) {
        struct text item = text_split(&rest, '\0');
        size_t list = item.length ? (size_t)(item.data[0] - 'a') : MANIFEST_LIST_COUNT;
        if (list >= MANIFEST_LIST_COUNT)
            return false;
        path_list_add(&lists[list], "%.*s", (int)item.length - 1, item.data + 1);
        if (lists[list].failed)
            return false;
    }
    return lists[MANIFEST_PROTECTED].count == lists[MANIFEST_IDENTITY].count &&
           lists[MANIFEST_WRITE].count == lists[MANIFEST_WRITE_IDENTITY].count &&
           lists[MANIFEST_GIT_DIR].count == lists[MANIFEST_COMMON_DIR].count &&
           lists[MANIFEST_GIT_DIR].count == lists[MANIFEST_WORK_TREE].count &&
           lists[MANIFEST_GIT_DIR].count == lists[MANIFEST_GIT_IDENTITY].count;
}

/* A run locks its folder before it writes the manifest, and removes the manifest when it is done.
 */
bool manifest_resume(struct manifest *manifest, const char *dir)
{
    manifest->interrupted = true;
    return manifest_read(manifest, dir) && lock(manifest) &&
           manifest_is_marked(manifest, "manifest");
}

void manifest_close(struct manifest *manifest)
{
    for (size_t list = 0; list < MANIFEST_LIST_COUNT; list++)
        path_list_free(&manifest->lists[list]);
    fd_close(&manifest->lock);
}

void manifest_mark(const struct manifest *manifest, const char *step)
{
    bool marked UNUSED = tree_append(path_in(manifest->dir.text, step).text, TEXT(""));
}

bool manifest_is_marked(const struct manifest *manifest, const char *step)
{
    return tree_exists(path_in(manifest->dir.text, step).text);
}

bool manifest_has(const struct manifest *manifest, enum manifest_list list, const char *path)
{
    for (size_t i = 0; i < manifest->lists[list].count; i++)
        if (strcmp(manifest->lists[list].items[i], path) == 0)
            return true;
    return false;
}

bool manifest_is_unchanged(const struct manifest *manifest, const char *path)
{
    const struct path_list *paths = &manifest->lists[MANIFEST_PROTECTED];
    for (size_t i = 0; i < paths->count; i++)
        if (strcmp(paths->items[i], path) == 0)
            return strcmp(manifest->lists[MANIFEST_IDENTITY].items[i], tree_identity(path).text) ==
                   0;
    return false;
}

/* Never replaces a file. Across filesystems, `name` gets a suffix and stays in its folder. */
static bool move_away(struct manifest *manifest, int dir, const char *path, const char *store,
                      struct path *moved)
{
    const char *name = strrchr(path, '/') + 1;
    struct error too_long;
    bool in_place = false;
    for (size_t number = manifest->set_aside_count + 1;; number++) {
        bool named = in_place ? path_format(moved, &too_long, "%.*s%.200s.set-aside-%s-%zu",
                                            (int)(name - path), path, name, manifest->id, number)
                              : path_format(moved, &too_long, "%s/%zu-%.200s", store, number, name);
        const char *target = in_place ? moved->text + (name - path) : moved->text;
        if (named && tree_exists(moved->text))
            continue;
        if (named && renameat(dir, name, dir, target) == 0)
            return true;
        if (in_place)
            return false;
        in_place = true;
    }
}

static int stop_at_file(const char *path UNUSED, const struct stat *status UNUSED, int type,
                        struct FTW *place UNUSED)
{
    return type != FTW_D;
}

/* Agents' own sandboxes leave such folders behind. */
static bool holds_only_dirs(const char *path)
{
    return nftw(path, stop_at_file, WALK_DESCRIPTORS, FTW_PHYS) == 0;
}

bool manifest_set_aside(struct manifest *manifest, const char *path, const char *what,
                        struct error *error)
{
    struct path store = path_in(path_in(manifest->state.text, "set-aside").text, manifest->id);
    struct path given = path_in("", path + 1), moved;
    struct stat status;
    struct error absent;
    bool made UNUSED = dir_make(store.text, 0700, &absent);
    CLEANUP(fd_close) int dir = open_no_links(path_parent(&given).text, O_PATH | O_DIRECTORY);
    if (dir < 0 || fstat(dir, &status) != 0)
        return error_system(error, "cannot set aside %s", path);
    tree_permit(dir, ".", &status, S_IWUSR);
    if (!move_away(manifest, dir, path, store.text, &moved))
        return error_system(error, "cannot set aside %s", path);

    CLEANUP(buffer_free) struct buffer line = BUFFER(16 * PATH_MAX);
    buffer_add_printable(&line, text_of(what));
    buffer_add(&line, TEXT(" is now "));
    buffer_add_printable(&line, text_of(moved.text));
    manifest->set_aside_count++;
    bool is_named = !path_within(moved.text, store.text) || !holds_only_dirs(moved.text);
    if (is_named && ++manifest->named_count <= SET_ASIDE_NAMED_MAX)
        warn_user("set aside: %.*s", TEXT_ARGUMENTS(buffer_text(&line)));
    else if (is_named && manifest->named_count == SET_ASIDE_NAMED_MAX + 1)
        warn_user("more was set aside; %s/list names it all", store.text);
    buffer_add_byte(&line, '\n');
    bool listed UNUSED = tree_append(path_in(store.text, "list").text, buffer_text(&line));
    return true;
}
