#include "supervisor/files/autorun.h"

#include "supervisor/files/layout.h"
#include "supervisor/files/tree.h"

#include <fcntl.h>
#include <fts.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LINK_DEPTH_MAX 4
#define ROUNDS_MAX 256
#define CONTENTS_NAMED_MAX 4

static bool is_link(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 && S_ISLNK(status.st_mode);
}

static bool is_writable(const struct file_view *view, const char *path)
{
    const struct view_mount *mount = file_view_find(view, path);
    return mount && mount->kind == VIEW_WRITE;
}

static bool allows_mounts(const struct manifest *manifest)
{
    return manifest_has(manifest, MANIFEST_FLAGS, MANIFEST_ALLOW_MOUNTS);
}

static void record(struct manifest *manifest, const char *path)
{
    if (manifest_has(manifest, MANIFEST_PROTECTED, path))
        return;
    path_list_add(&manifest->lists[MANIFEST_PROTECTED], "%s", path);
    path_list_add(&manifest->lists[MANIFEST_IDENTITY], "%s", tree_identity(path).text);
}

static void watch_target(struct manifest *manifest, const char *path)
{
    char target[PATH_MAX] = "";
    struct path link = path_in("", path + 1), parent;
    if (readlink(link.text, target, sizeof target - 1) <= 0 ||
        !realpath(path_parent(&link).text, parent.text))
        return;
    link = target[0] == '/' ? path_in("", target + 1) : path_in(parent.text, target);
    if (!manifest_has(manifest, MANIFEST_WATCHED, link.text))
        path_list_add(&manifest->lists[MANIFEST_WATCHED], "%s", link.text);
}

/*
 * The target of an auto-run symbolic link is run too, and so is the target of a link inside an
 * auto-run folder.
 */
static void watch_links(struct manifest *manifest, const char *path)
{
    FTS *walk = fts_open((char *[]){(char *)path, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    manifest->lists[MANIFEST_WATCHED].failed |= !walk;
    for (FTSENT *entry; walk && (entry = fts_read(walk));) {
        if (entry->fts_info == FTS_SL)
            watch_target(manifest, entry->fts_path);
        else if (entry->fts_level >= LINK_DEPTH_MAX || strcmp(entry->fts_name, "node_modules") == 0)
            fts_set(walk, entry, FTS_SKIP);
    }
    if (walk)
        fts_close(walk);
}

/* For a folder outside the writable ones, which may be large, such as a toolchain. */
static void watch_entries(struct manifest *manifest, const char *dir)
{
    CLEANUP(path_list_free) struct path_list entries = {0};
    path_list_add_matches(&entries, dir, "*");
    path_list_add_matches(&entries, dir, "*/*");
    manifest->lists[MANIFEST_WATCHED].failed |= entries.failed;
    for (size_t i = 0; i < entries.count; i++)
        watch_target(manifest, entries.items[i]);
}

/* Keeps the command from renaming `path`, or a folder or symbolic link on the way to it. */
static void pin(const struct manifest *manifest, struct file_view *view, const char *path)
{
    CLEANUP(path_list_free) struct path_list components = {0};
    path_list_add_components(&components, path);
    view->failed |= components.failed;
    for (size_t i = 0; i < components.count; i++)
        if (path_list_containing(&manifest->lists[MANIFEST_WRITE], components.items[i]))
            path_list_add(&view->pinned, "%s", components.items[i]);
}

static void protect(struct manifest *manifest, struct file_view *view, const char *path)
{
    record(manifest, path);
    if (is_writable(view, path) && !is_link(path))
        file_view_add(view, VIEW_READ, path, NULL);
    pin(manifest, view, path);
}

/* Leaves in MANIFEST_WATCHED the real paths that the command could make or replace. */
static void protect_watched(struct manifest *manifest, struct file_view *view)
{
    struct path_list *watched = &manifest->lists[MANIFEST_WATCHED];
    struct path_list kept = {0};
    path_list_sort(watched);
    for (size_t i = 0; i < watched->count && i <= PROTECTED_PATHS_MAX; i++) {
        char real[PATH_MAX];
        struct error unreachable;
        struct path given = path_in("", watched->items[i] + 1);
        if (!layout_resolve(given.text, NULL, real, &unreachable) ||
            manifest_has(manifest, MANIFEST_WRITE, real))
            continue;
        pin(manifest, view, is_link(given.text) ? given.text : path_parent(&given).text);
        if (is_link(given.text) || path_list_containing(&manifest->lists[MANIFEST_WRITE], real))
            watch_links(manifest, given.text);
        else
            watch_entries(manifest, given.text);
        if (!is_writable(view, real))
            continue;
        path_list_add(&kept, "%s", real);
        if (tree_exists(real))
            protect(manifest, view, real);
    }
    kept.failed |= watched->failed || watched->count > PROTECTED_PATHS_MAX;
    path_list_free(watched);
    *watched = kept;
}

/* The helpers beside the program run outside the sandbox too. */
static void watch_own_programs(struct manifest *manifest)
{
    struct path program;
    if (!realpath("/proc/self/exe", program.text))
        return;
    path_list_add(&manifest->lists[MANIFEST_WATCHED], "%s", program.text);
    path_list_add_matches(&manifest->lists[MANIFEST_WATCHED], path_parent(&program).text,
                          "postern-*");
}

bool autorun_protect(struct manifest *manifest, struct file_view *view, const struct scan *scan,
                     struct error *error)
{
    if (scan->autorun.count + scan->bare.count > PROTECTED_PATHS_MAX)
        return error_set(error,
                         "the writable folders hold more than %d auto-run files and repositories; "
                         "name fewer folders, or --hide some",
                         PROTECTED_PATHS_MAX);
    if (scan->linked.count > PROTECTED_PATHS_MAX)
        return error_set(error,
                         "more than %d files, such as %s, have hard links outside the writable "
                         "folders; replace them with copies, or --hide their folder",
                         PROTECTED_PATHS_MAX, scan->linked.items[0]);
    for (size_t i = 0; i < scan->bare.count; i++) {
        struct path head = path_in("", scan->bare.items[i] + 1), dir = path_parent(&head);
        record(manifest, head.text);
        if (!manifest_has(manifest, MANIFEST_WRITE, dir.text))
            protect(manifest, view, dir.text);
    }
    for (size_t i = 0; i < scan->autorun.count; i++) {
        const char *path = scan->autorun.items[i];
        protect(manifest, view, path);
        if (!text_ends(text_of(path), TEXT("/.git")) || is_link(path))
            watch_links(manifest, path);
    }
    watch_own_programs(manifest);
    protect_watched(manifest, view);
    for (size_t i = scan->linked.count; i-- > 0;)
        if (is_writable(view, scan->linked.items[i]))
            file_view_add(view, VIEW_READ, scan->linked.items[i], NULL);
    const struct path_list *hidden = &manifest->lists[MANIFEST_SKIPPED];
    for (size_t i = 0; i < hidden->count; i++)
        if (is_writable(view, hidden->items[i]) && tree_exists(hidden->items[i]))
            record(manifest, hidden->items[i]);
    /* What --read names, and files with hard links outside. */
    for (size_t i = 0; allows_mounts(manifest) && i < view->count; i++) {
        const struct view_mount *mount = &view->mounts[i];
        if (mount->kind == VIEW_READ && strcmp(mount->path, mount->source) == 0 &&
            path_list_containing(&manifest->lists[MANIFEST_WRITE], mount->path))
            record(manifest, mount->path);
    }
    return true;
}

/*
 * Unless the command could mount, only the user can have moved a protected path. The command can
 * have given a symbolic link a second name, from which it leads elsewhere.
 */
static bool is_from_start(const struct manifest *manifest, const char *path)
{
    const struct path_list *identities = &manifest->lists[MANIFEST_IDENTITY];
    struct identity identity = tree_identity(path);
    bool may_move = !allows_mounts(manifest) && !is_link(path);
    for (size_t i = 0; i < identities->count; i++)
        if (strcmp(identities->items[i], identity.text) == 0 &&
            (may_move || strcmp(manifest->lists[MANIFEST_PROTECTED].items[i], path) == 0))
            return true;
    return false;
}

/* Names a folder with its first few entries. */
static bool set_aside(struct manifest *manifest, const char *path, struct error *error)
{
    CLEANUP(path_list_free) struct path_list entries = {0};
    CLEANUP(buffer_free) struct buffer what = BUFFER(8 * PATH_MAX);
    if (!is_link(path) && !text_ends(text_of(path), TEXT("/.git")))
        path_list_add_matches(&entries, path, "*");
    buffer_add(&what, text_of(path));
    for (size_t i = 0; i < entries.count && i < CONTENTS_NAMED_MAX; i++)
        buffer_format(&what, "%s%s", i ? ", " : " (with ",
                      entries.items[i] + (strrchr(path, '/') + 1 - path));
    if (entries.count)
        buffer_add(&what, entries.count > CONTENTS_NAMED_MAX ? TEXT(", ...)") : TEXT(")"));
    return manifest_set_aside(manifest, path, what.failed ? path : buffer_string(&what), error);
}

/* Follows no symbolic link. */
static void make_parents(const char *path)
{
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        struct path dir;
        (void)snprintf(dir.text, sizeof dir.text, "%.*s", (int)(slash - path), path);
        if (tree_exists(dir.text))
            continue;
        CLEANUP(fd_close) int parent = open_no_links(path_parent(&dir).text, O_PATH | O_DIRECTORY);
        (void)mkdirat(parent, strrchr(dir.text, '/') + 1, 0777);
    }
}

static bool move_back(struct manifest *manifest, const char *from, const char *to,
                      struct error *error)
{
    struct path source = path_in("", from + 1), target = path_in("", to + 1);
    make_parents(to);
    CLEANUP(fd_close) int old_dir = open_no_links(path_parent(&source).text, O_PATH);
    CLEANUP(fd_close) int new_dir = open_no_links(path_parent(&target).text, O_PATH);
    if (new_dir >= 0 && !path_within(from, to) && tree_exists(to) &&
        !set_aside(manifest, to, error))
        return false;
    if (renameat2(old_dir, strrchr(from, '/') + 1, new_dir, strrchr(to, '/') + 1,
                  RENAME_NOREPLACE) != 0)
        return error_set(error, "%s was moved to %s during the run; move it back", to, from);
    warn_user("%s was moved to %s during the run, and has been moved back", to, from);
    return true;
}

/*
 * The kernel lets a process rename a mount point from a mount namespace that lacks the mount, and
 * a command that may mount can make one. It cannot read or change what it has renamed.
 */
static bool restore_moved(struct manifest *manifest, struct error *error)
{
    const struct path_list *paths = &manifest->lists[MANIFEST_PROTECTED];
    const struct path_list *identities = &manifest->lists[MANIFEST_IDENTITY];
    CLEANUP(path_list_free) struct path_list lost = {0};
    for (size_t i = 0; i < paths->count; i++)
        if (strcmp(tree_identity(paths->items[i]).text, identities->items[i]) != 0)
            path_list_add(&lost, "%s", identities->items[i]);
    CLEANUP(scan_free) struct scan scan = {.after_run = true, .lost_identities = &lost};
    if (lost.count && !scan_run(&scan, manifest, error))
        return false;
    bool done = true;
    for (size_t found = 0; found < scan.found.count; found++)
        for (size_t i = 0; i < paths->count; i++)
            if (strcmp(identities->items[i], scan.found_identities.items[found]) == 0 &&
                !manifest_is_unchanged(manifest, paths->items[i]) &&
                !manifest_is_unchanged(manifest, scan.found.items[found]))
                done &= move_back(manifest, scan.found.items[found], paths->items[i], error);
    for (size_t i = 0; done && i < paths->count; i++)
        if (path_list_containing(&manifest->lists[MANIFEST_WRITE], paths->items[i]) &&
            !manifest_is_unchanged(manifest, paths->items[i]))
            warn_user("%s was removed or replaced during the run; check it, unless you did that",
                      paths->items[i]);
    return done;
}

static void drop_within(struct path_list *paths, const char *dir)
{
    size_t kept = 0;
    for (size_t i = 0; i < paths->count; i++) {
        if (path_within(paths->items[i], dir))
            free(paths->items[i]);
        else
            paths->items[kept++] = paths->items[i];
    }
    paths->count = kept;
}

/* After a kill, the user may have put a new clone there. A command cannot replace such a folder. */
static void forget_replaced_folders(struct manifest *manifest)
{
    struct path_list *writable = &manifest->lists[MANIFEST_WRITE];
    CLEANUP(path_list_free) struct path_list replaced = {0};
    for (size_t i = 0; manifest->interrupted && i < writable->count; i++) {
        struct path path = path_in("", writable->items[i] + 1);
        if (!path_list_containing(writable, path_parent(&path).text) &&
            strcmp(tree_identity(path.text).text,
                   manifest->lists[MANIFEST_WRITE_IDENTITY].items[i]) != 0)
            path_list_add(&replaced, "%s", path.text);
    }
    for (size_t i = 0; i < replaced.count; i++) {
        warn_user("%s is no longer what run %s wrote to, so nothing is set aside there",
                  replaced.items[i], manifest->id);
        drop_within(writable, replaced.items[i]);
        drop_within(&manifest->lists[MANIFEST_WATCHED], replaced.items[i]);
    }
}

/* A watched path had no symbolic link on its way at the start, so any link there is new. */
static void add_watched(struct path_list *found, const char *watched)
{
    struct path path = path_in("", watched + 1);
    if (tree_exists(path.text)) {
        path_list_add(found, "%s", path.text);
        return;
    }
    while (path.text[0] && path.text[1] && !tree_exists(path.text))
        path = path_parent(&path);
    if (is_link(path.text))
        path_list_add(found, "%s", path.text);
}

static bool set_aside_new(struct manifest *manifest, const struct path_list *found,
                          struct error *error)
{
    bool done = !found->failed || error_memory(error);
    for (size_t i = 0; i < found->count; i++) {
        const char *path = found->items[i];
        if (tree_exists(path) && !is_from_start(manifest, path))
            done &= set_aside(manifest, path, error);
    }
    return done;
}

bool autorun_set_aside(struct manifest *manifest, struct error *error)
{
    forget_replaced_folders(manifest);
    bool done = !allows_mounts(manifest) || restore_moved(manifest, error);
    /* A folder that had to be set aside in place may hold more, so search until nothing is new. */
    for (size_t round = 0; round < ROUNDS_MAX; round++) {
        CLEANUP(scan_free) struct scan scan = {.after_run = true};
        size_t before = manifest->set_aside_count;
        done &= scan_run(&scan, manifest, error);
        for (size_t i = 0; i < manifest->lists[MANIFEST_WATCHED].count; i++)
            add_watched(&scan.autorun, manifest->lists[MANIFEST_WATCHED].items[i]);
        done &= set_aside_new(manifest, &scan.autorun, error);
        done &= set_aside_new(manifest, &scan.bare, error);
        if (manifest->set_aside_count == before)
            return done;
    }
    return error_set(error, "new auto-run files keep appearing in the writable folders");
}
