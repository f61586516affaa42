#include "supervisor/files/files.h"

#include "supervisor/files/autorun.h"
#include "supervisor/files/git.h"
#include "supervisor/files/git_import.h"
#include "supervisor/files/git_private.h"
#include "supervisor/files/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>
#include <unistd.h>

#define IDENTITY_SIZE_MAX (64 * 1024)
/* A run that ends sooner than this never syncs its manifest. */
#define SYNC_DELAY_MS 100

struct files {
    struct workload_user user;
    struct layout layout;
    struct manifest manifest;
    bool manifest_saved;
    struct path_list linked;
    pthread_t sync_thread;
    int sync_cancel; /* an eventfd while that thread exists, otherwise -1 */
};

/* The calling thread's own ids for file access, while it has taken the user's. */
struct saved_ids {
    bool changed;
    int group_count;
    struct buffer groups;
};

/* The raw call changes only this thread's groups. */
static bool ids_take(struct saved_ids *saved, const struct workload_user *user, struct error *error)
{
    if (!user->changes)
        return true;
    saved->groups = BUFFER(NGROUPS_MAX * sizeof(gid_t));
    void *groups = buffer_reserve(&saved->groups, NGROUPS_MAX * sizeof(gid_t));
    if (!groups || (saved->group_count = getgroups(NGROUPS_MAX, groups)) < 0 ||
        syscall(SYS_setgroups, user->group_count, user->groups) != 0)
        return error_system(error, "cannot take the groups of uid %u", user->uid);
    saved->changed = true;
    setfsgid(user->gid);
    setfsuid(user->uid);
    return (uid_t)setfsuid(user->uid) == user->uid ||
           error_set(error, "cannot act as uid %u", user->uid);
}

static void ids_restore(struct saved_ids *saved)
{
    if (saved->changed) {
        setfsuid(geteuid());
        setfsgid(getegid());
        INVARIANT(syscall(SYS_setgroups, saved->group_count, saved->groups.data) == 0);
    }
    buffer_free(&saved->groups);
}

/* Each step is marked when it is done, so that `postern recover` repeats only those that failed. */
static bool finish_manifest(struct manifest *manifest)
{
    struct error error;
    bool done = manifest_is_marked(manifest, "searched") || autorun_set_aside(manifest, &error);
    if (done)
        manifest_mark(manifest, "searched");
    else
        warn_user("%s; files that the run made may run outside it", error.message);
    for (size_t i = 0; i < manifest->lists[MANIFEST_GIT_DIR].count; i++) {
        char step[32];
        (void)snprintf(step, sizeof step, "%zu/imported", i);
        if (manifest_is_marked(manifest, step) || git_import(manifest, i, &error)) {
            manifest_mark(manifest, step);
        } else {
            warn_user("%s", error.message);
            done = false;
        }
    }
    if (!done) {
        manifest_mark(manifest, "failed");
        warn_user("the rest is kept in %s; 'postern recover' tries again, and removing that "
                  "folder gives it up",
                  manifest->dir.text);
        return false;
    }
    (void)unlink(path_in(manifest->dir.text, "manifest").text);
    tree_remove(manifest->dir.text);
    return true;
}

static bool overlap(const struct path_list *one, const struct path_list *other)
{
    for (size_t i = 0; i < one->count; i++)
        if (path_list_containing(other, one->items[i]))
            return true;
    for (size_t i = 0; i < other->count; i++)
        if (path_list_containing(one, other->items[i]))
            return true;
    return false;
}

/*
 * With `writable`, finishes only runs that wrote there, and fails only if their auto-run files
 * remain, which a new run would take for the user's.
 */
static bool recover(const struct manifest *own, const struct path_list *writable, size_t *count)
{
    CLEANUP(path_list_free) struct path_list dirs = {0};
    path_list_add_matches(&dirs, own->state.text, "files/*");
    bool done = !dirs.failed;
    for (size_t i = 0; i < dirs.count; i++) {
        CLEANUP(manifest_close)
        struct manifest manifest = {.user = own->user, .state = own->state, .lock = -1};
        if (!manifest_resume(&manifest, dirs.items[i]) ||
            (writable && !overlap(writable, &manifest.lists[MANIFEST_WRITE])) ||
            (writable && manifest_is_marked(&manifest, "failed") &&
             manifest_is_marked(&manifest, "searched")))
            continue;
        ++*count;
        warn_user("finishing run %s, which did not end properly", manifest.id);
        done &=
            finish_manifest(&manifest) || (writable && manifest_is_marked(&manifest, "searched"));
    }
    return done;
}

bool files_recover(const char *user_name, size_t *count)
{
    CLEANUP(user_free) struct workload_user user = {0};
    CLEANUP(ids_restore) struct saved_ids ids = {0};
    CLEANUP(manifest_close) struct manifest own = {.lock = -1};
    struct error error;
    if (user_choose(&user, user_name, &error) && ids_take(&ids, &user, &error) &&
        manifest_init(&own, &user, &error))
        return recover(&own, NULL, count);
    warn_user("%s", error.message);
    return false;
}

bool files_probe_git(struct error *error)
{
    CLEANUP(user_free) struct workload_user user = {0};
    const struct manifest manifest = {.user = &user};
    const struct git_call call = {.git_dir = "/nonexistent", .untrusted = true};
    return (user_choose(&user, NULL, error) &&
            git_run(&manifest, &call, GIT_WORDS("version"), error)) ||
           error_remedy(error, "without git there, a repository's .git is read-only in a run");
}

/* Whether the run protects `path`, or a folder above it, that has been neither replaced nor
 * made writable in part. */
static bool guards(const struct manifest *manifest, const char *path)
{
    const char *protected = path_list_containing(&manifest->lists[MANIFEST_PROTECTED], path);
    const struct path_list *writable = &manifest->lists[MANIFEST_WRITE];
    for (size_t i = 0; protected && i < writable->count; i++)
        if (path_within(writable->items[i], protected) && path_within(path, writable->items[i]))
            return false;
    return protected && manifest_is_unchanged(manifest, protected);
}

/*
 * Whether a run that is still going can have made or changed `path`. The import
 * must not run git in a folder that a command can write. Sets *is_named if the user gave that run
 * the path itself with --write.
 */
static bool is_open_to_another_run(const struct manifest *own, const char *path, bool *is_named)
{
    CLEANUP(path_list_free) struct path_list dirs = {0};
    path_list_add_matches(&dirs, own->state.text, "files/*");
    for (size_t i = 0; i < dirs.count; i++) {
        CLEANUP(manifest_close) struct manifest other = {.lock = -1};
        if (manifest_read(&other, dirs.items[i]) && !manifest_is_marked(&other, "searched") &&
            path_list_containing(&other.lists[MANIFEST_WRITE], path) && !guards(&other, path)) {
            *is_named = manifest_has(&other, MANIFEST_WRITE, path);
            return true;
        }
    }
    return dirs.failed;
}

static bool add_repository(struct files *files, const char *top, struct buffer *identity,
                           struct error *error)
{
    struct path dot_git = path_in(top, ".git");
    const struct view_mount *mount = file_view_find(&files->layout.view, dot_git.text);
    if (manifest_has(&files->manifest, MANIFEST_WRITE, dot_git.text) ||
        manifest_has(&files->manifest, MANIFEST_WORK_TREE, top))
        return true;
    bool is_named = false;
    if (is_open_to_another_run(&files->manifest, dot_git.text, &is_named)) {
        warn_user("%s is read-only, because another run can write to it", dot_git.text);
        /* Any other is set aside when that run ends, and its settings may be an attacker's. */
        return !is_named || git_private_watch(&files->manifest, top, error);
    }
    if (path_list_containing(&files->layout.named[FILE_READ], dot_git.text) &&
        !(mount && mount->kind == VIEW_WRITE))
        return git_private_watch(&files->manifest, top, error);
    return git_private_add(&files->manifest, &files->layout.view, top, identity, error);
}

/* Those at or above a writable folder. */
static bool add_enclosing_repositories(struct files *files, struct buffer *identity,
                                       struct error *error)
{
    const struct layout *layout = &files->layout;
    for (size_t i = 0; i < layout->named[FILE_WRITE].count; i++) {
        char top[PATH_MAX];
        if (layout_find_work_tree(layout, layout->named[FILE_WRITE].items[i], top) &&
            !add_repository(files, top, identity, error))
            return false;
    }
    return true;
}

static bool is_enclosing(const struct files *files, const char *top)
{
    char found[PATH_MAX];
    return manifest_has(&files->manifest, MANIFEST_WRITE, top) &&
           layout_find_work_tree(&files->layout, top, found);
}

static bool add_found_repositories(struct files *files, const struct scan *scan,
                                   struct buffer *identity, struct error *error)
{
    for (size_t i = 0; i < scan->autorun.count; i++) {
        struct path found = path_in("", scan->autorun.items[i] + 1), top = path_parent(&found);
        const struct view_mount *mount = file_view_find(&files->layout.view, top.text);
        if (text_ends(text_of(found.text), TEXT("/.git")) && mount && mount->kind == VIEW_WRITE &&
            !is_enclosing(files, top.text) && !add_repository(files, top.text, identity, error))
            return false;
    }
    return true;
}

static void add_identity(struct files *files, struct buffer *identity)
{
    struct layout *layout = &files->layout;
    struct path settings = path_in(layout->home ? layout->home : "", ".gitconfig");
    if (!layout->home || !layout_conceals(layout, settings.text))
        return;
    git_private_identity(&files->manifest, identity);
    if (buffer_length(identity) && buffer_string(identity))
        file_view_add(&layout->view, VIEW_FILE, settings.text, buffer_string(identity));
}

/* The thread has the caller's ids for file access, and takes no signal. */
static bool thread_start(pthread_t *thread, void *(*work)(void *), void *argument)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = pthread_create(thread, NULL, work, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}

struct scan_job {
    struct scan *scan;
    const struct manifest *manifest;
    struct error error;
};

/* Returns NULL on failure. */
static void *scan_job_run(void *argument)
{
    struct scan_job *job = argument;
    return scan_run(job->scan, job->manifest, &job->error) ? job : NULL;
}

/* The scan reads only MANIFEST_WRITE and MANIFEST_SKIPPED, so it can run beside the copying. */
static bool scan_and_add_repositories(struct files *files, struct scan *scan, struct error *error)
{
    CLEANUP(buffer_free) struct buffer identity = BUFFER(IDENTITY_SIZE_MAX);
    struct scan_job job = {.scan = scan, .manifest = &files->manifest};
    pthread_t thread;
    void *scanned = NULL;
    if (!thread_start(&thread, scan_job_run, &job))
        return error_set(error, "cannot start a thread");
    bool added = add_enclosing_repositories(files, &identity, error);
    pthread_join(thread, &scanned);
    if (!scanned)
        *error = job.error;
    if (!added || !scanned || !add_found_repositories(files, scan, &identity, error))
        return false;
    add_identity(files, &identity);
    return true;
}

static void add_all(struct path_list *to, const struct path_list *from)
{
    for (size_t i = 0; i < from->count; i++)
        path_list_add(to, "%s", from->items[i]);
}

static bool plan(struct files *files, const struct files_run *run, struct error *error)
{
    struct layout *layout = &files->layout;
    struct manifest *manifest = &files->manifest;
    CLEANUP(scan_free) struct scan scan = {0};
    add_all(&manifest->lists[MANIFEST_WRITE], &layout->named[FILE_WRITE]);
    for (size_t i = 0; i < layout->named[FILE_WRITE].count; i++)
        path_list_add(&manifest->lists[MANIFEST_WRITE_IDENTITY], "%s",
                      tree_identity(layout->named[FILE_WRITE].items[i]).text);
    /* A path that is missing is not hidden: the command could make it. */
    struct path_list *skipped = &manifest->lists[MANIFEST_SKIPPED];
    for (size_t i = 0; i < layout->named[FILE_HIDE].count; i++)
        if (tree_exists(layout->named[FILE_HIDE].items[i]))
            path_list_add(skipped, "%s", layout->named[FILE_HIDE].items[i]);
    path_list_add(skipped, "%s", manifest->state.text);
    path_list_add(&layout->hidden_as_given, "%s", manifest->state.text);
    if (run->allow_mounts)
        path_list_add(&manifest->lists[MANIFEST_FLAGS], MANIFEST_ALLOW_MOUNTS);
    if (!manifest_create(manifest, run->id, error) ||
        !scan_and_add_repositories(files, &scan, error) ||
        !autorun_protect(manifest, &layout->view, &scan, error))
        return false;
    add_all(&files->linked, &scan.linked);
    return !(layout->view.failed || layout->view.pinned.failed || layout->hidden_as_given.failed) ||
           error_memory(error);
}

/* The mounts would cover the working folder, but not move the command out of it. */
static bool check_working_dir(const struct layout *layout, struct error *error)
{
    char cwd[PATH_MAX];
    if (!getcwd(cwd, sizeof cwd) || !layout_conceals(layout, cwd))
        return true;
    for (size_t i = 0; i < layout->view.count; i++)
        if (path_within(layout->view.mounts[i].path, cwd))
            return true;
    return error_set(error,
                     "the working folder, %s, would not exist in the sandbox; add --write . or "
                     "--read .",
                     cwd);
}

/* The private git folders are the command's to sync. */
static void sync_manifest(const struct manifest *manifest)
{
    CLEANUP(path_list_free) struct path_list paths = {0};
    for (const char *const *pattern = (const char *[]){"*/*", "*", ".", "..", NULL}; *pattern;
         pattern++)
        path_list_add_matches(&paths, manifest->dir.text, *pattern);
    for (size_t i = 0; i < paths.count; i++) {
        CLEANUP(fd_close) int fd = open_no_links(paths.items[i], O_RDONLY | O_NONBLOCK);
        (void)fsync(fd);
    }
}

static void *sync_after_delay(void *argument)
{
    const struct files *files = argument;
    if (poll(&(struct pollfd){.fd = files->sync_cancel, .events = POLLIN}, 1, SYNC_DELAY_MS) != 1)
        sync_manifest(&files->manifest);
    return NULL;
}

void files_sync(struct files *files)
{
    if (!files || !files->manifest_saved)
        return;
    files->sync_cancel = eventfd(0, EFD_CLOEXEC);
    if (files->sync_cancel >= 0 && thread_start(&files->sync_thread, sync_after_delay, files))
        return;
    fd_close(&files->sync_cancel);
    sync_manifest(&files->manifest);
}

static void sync_thread_join(struct files *files)
{
    if (files->sync_cancel < 0)
        return;
    (void)eventfd_write(files->sync_cancel, 1);
    pthread_join(files->sync_thread, NULL);
    fd_close(&files->sync_cancel);
}

static struct files *files_new(const struct files_run *run, struct error *error)
{
    struct files *files = calloc(1, sizeof *files);
    if (!files) {
        error_memory(error);
        return NULL;
    }
    files->manifest.lock = files->sync_cancel = -1;
    if (user_choose(&files->user, run->user, error))
        return files;
    user_free(&files->user);
    free(files);
    return NULL;
}

bool files_prepare(struct files **prepared, const struct files_run *run, struct error *error)
{
    *prepared = NULL;
    if (!layout_is_wanted(run->request, run->policy))
        return true;
    CLEANUP(ids_restore) struct saved_ids ids = {0};
    struct files *files = *prepared = files_new(run, error);
    if (!files || !ids_take(&ids, &files->user, error) ||
        !layout_build(&files->layout, run->request, run->policy, &files->user, error))
        return false;
    if (!files->layout.confined)
        return true;
    size_t recovered = 0;
    if (!check_working_dir(&files->layout, error) ||
        !manifest_init(&files->manifest, &files->user, error))
        return false;
    if (!recover(&files->manifest, &files->layout.named[FILE_WRITE], &recovered))
        return error_set(error, "an earlier run in these folders could not be finished");
    files->manifest_saved = plan(files, run, error) && manifest_save(&files->manifest, error);
    if (files->manifest_saved && files->linked.count && !run->quiet)
        warn_user("%s%s is read-only, because of hard links outside the writable folders; name it "
                  "with --write to allow changes to those too",
                  files->linked.items[0], files->linked.count > 1 ? ", among others," : "");
    return files->manifest_saved;
}

bool files_hide_in_git(struct files *files, const char *const *hidden, struct error *error)
{
    if (!files || !files->manifest.lists[MANIFEST_GIT_DIR].count)
        return true;
    CLEANUP(ids_restore) struct saved_ids ids = {0};
    bool done = ids_take(&ids, &files->user, error);
    for (; done && *hidden; hidden++)
        done = git_private_hide(&files->manifest, &files->layout.view, *hidden, error);
    return done && (!files->layout.view.failed || error_memory(error));
}

const struct file_view *files_view(const struct files *files)
{
    return files && files->layout.confined ? &files->layout.view : NULL;
}

void files_list_writable(const struct files *files, struct path_list *paths)
{
    const struct file_view *view = files_view(files);
    for (size_t i = 0; view && i < view->count; i++) {
        const struct view_mount *mount = &view->mounts[i];
        const char *home = files->layout.home;
        if ((mount->kind == VIEW_WRITE || mount->kind == VIEW_PRIVATE) &&
            !(home && path_within(home, mount->source)))
            path_list_add(paths, "%s", mount->source);
    }
}

const char *files_hidden(const struct files *files, size_t index)
{
    return files && index < files->layout.hidden_as_given.count
               ? files->layout.hidden_as_given.items[index]
               : NULL;
}

bool files_finish(struct files *files)
{
    if (!files)
        return true;
    sync_thread_join(files);
    struct saved_ids ids = {0};
    struct error error;
    bool done = ids_take(&ids, &files->user, &error);
    if (!done)
        warn_user("%s; run 'postern recover'", error.message);
    else if (files->manifest_saved)
        done = finish_manifest(&files->manifest);
    else if (files->manifest.lock >= 0)
        tree_remove(files->manifest.dir.text);
    ids_restore(&ids);
    manifest_close(&files->manifest);
    layout_free(&files->layout);
    path_list_free(&files->linked);
    user_free(&files->user);
    free(files);
    return done;
}

/* Whether a file made at `path` would be set aside. */
static bool is_new_autorun(const struct files *files, const char *path)
{
    const char *root = path_list_containing(&files->layout.named[FILE_WRITE], path);
    for (struct text rest = text_of(root ? path_within(path, root) : ""); rest.length;)
        if (scan_is_autorun_name(text_split(&rest, '/')))
            return !scan_is_in_packages(path_within(path, root));
    return path_list_containing(&files->manifest.lists[MANIFEST_WATCHED], path) != NULL;
}

static void answer_for(const struct files *files, struct files_answer *answer)
{
    const struct layout *layout = &files->layout;
    const char *path = answer->path;
    const struct view_mount *mount = file_view_find(&layout->view, path);
    enum view_kind kind = mount ? mount->kind : VIEW_READ;
    const char *access = "read", *why = "the system is read-only";
    if (path_list_containing(&layout->named[FILE_HIDE], path)) {
        access = "hidden";
        why = "it is named by --hide";
    } else if (path_within(path, files->manifest.state.text)) {
        access = "hidden";
        why = "it is in Postern's state folder";
    } else if (path_within(path, "/run") && !path_within(path, "/run/media")) {
        access = "hidden";
        why = "the sandbox has a /run of its own";
    } else if (!layout->confined) {
        access = "write";
        why = "without --write or --read, the command has its user's access";
    } else if (path_list_containing(&files->manifest.lists[MANIFEST_GIT_DIR], path)) {
        access = "private";
        why = "the command has a private git folder, and only its commits, "
              "refs, HEAD and index are imported";
    } else if (layout_conceals(layout, path)) {
        access = "hidden";
        why = "the sandbox has a home folder and a /tmp of its own";
    } else if (kind == VIEW_WRITE && is_new_autorun(files, path)) {
        access = "private";
        why = "it is an auto-run path, so a new one is set aside when the run "
              "ends; name it with --write to keep it";
    } else if (kind == VIEW_WRITE) {
        access = "write";
        why = "it is named by --write";
    } else if (kind == VIEW_TOOLCHAIN) {
        why = "it belongs to a toolchain on PATH";
    } else if (path_list_containing(&files->linked, path)) {
        why = "it has a hard link outside the writable folders";
    } else if (path_list_containing(&layout->named[FILE_READ], path)) {
        why = "it is named by --read";
    } else if (path_list_containing(&files->manifest.lists[MANIFEST_PROTECTED], path)) {
        why = "it is an auto-run path; name it with --write to allow changes";
    } else if (mount) {
        why = "it is in the repository of a writable folder";
    }
    answer->access = access;
    answer->why = why;
}

/* Builds the same plan as a run would, and discards it. */
bool files_explain(const struct files_run *run, const char *path, struct files_answer *answer,
                   struct error *error)
{
    struct saved_ids ids = {0};
    struct files *files = files_new(run, error);
    bool done = files && ids_take(&ids, &files->user, error) &&
                layout_build(&files->layout, run->request, run->policy, &files->user, error) &&
                layout_resolve(path, files->layout.home, answer->path, error) &&
                manifest_init(&files->manifest, &files->user, error) &&
                (!files->layout.confined || plan(files, run, error));
    if (done)
        answer_for(files, answer);
    ids_restore(&ids);
    return files_finish(files) && done;
}
