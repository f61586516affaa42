#include "supervisor/files/git_private.h"

#include "base/file.h"
#include "supervisor/files/git.h"
#include "supervisor/files/tree.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define SETTINGS_SIZE_MAX (16 * 1024 * 1024)

const char *const git_operation_names[] = {
    "MERGE_HEAD",       "MERGE_MSG",   "MERGE_MODE",  "MERGE_AUTOSTASH",
    "CHERRY_PICK_HEAD", "REVERT_HEAD", "REBASE_HEAD", "rebase-merge",
    "rebase-apply",     "sequencer",   NULL,
};

/* Appended to the copy of the user's settings. By default git does not sync a commit to disk. */
static const char private_settings[] = "\n[core]\n\tbare = false\n\tfsmonitor = false\n"
                                       "\tlogAllRefUpdates = true\n"
                                       "\tfsync = objects,reference\n\tfsyncMethod = batch\n";

/* In a linked work tree, the git folder has the HEAD and index, and the common folder the rest. */
struct repository {
    const char *top;
    struct path git_dir, common_dir;
    struct buffer settings; /* from `git config --list` */
};

struct setting {
    struct text origin, key, value;
};

struct path git_private_dir(const struct manifest *manifest, size_t index)
{
    char name[24];
    (void)snprintf(name, sizeof name, "%zu", index);
    return path_in(manifest->dir.text, name);
}

static bool settings_read(const struct manifest *manifest, const char *git_dir,
                          struct buffer *settings, struct error *error)
{
    *settings = BUFFER(SETTINGS_SIZE_MAX);
    const struct git_call call = {.git_dir = git_dir, .user_settings = true, .output = settings};
    return git_run(manifest, &call, GIT_WORDS("config", "--list", "--show-origin", "-z"), error);
}

/* Only settings from files. The value ends in a NUL. */
static bool settings_next(struct text *rest, struct setting *setting)
{
    while (rest->length) {
        setting->origin = text_split(rest, '\0');
        setting->value = text_split(rest, '\0');
        setting->key = text_split(&setting->value, '\n');
        if (text_equal(text_split(&setting->origin, ':'), TEXT("file")) && setting->value.length)
            return true;
    }
    return false;
}

static const char *settings_get(const struct buffer *settings, const char *key)
{
    const char *value = NULL;
    struct setting setting;
    for (struct text rest = buffer_text(settings); settings_next(&rest, &setting);)
        if (text_equal(setting.key, text_of(key)))
            value = setting.value.data;
    return value;
}

/* Puts a backslash before each byte of `special`. A line break cannot be written. */
static void add_escaped(struct buffer *out, const char *text, const char *special)
{
    for (; *text; text++) {
        if (strchr(special, *text))
            buffer_add_byte(out, '\\');
        buffer_add_byte(out, *text == '\n' ? '?' : (uint8_t)*text);
    }
}

static void identity_add(struct buffer *identity, const struct buffer *settings)
{
    static const char *const keys[] = {"user.name", "user.email"};
    if (buffer_length(identity))
        return;
    buffer_add(identity, TEXT("[user]\n"));
    for (size_t i = 0; i < ARRAY_LENGTH(keys); i++) {
        const char *value = settings_get(settings, keys[i]);
        if (!value)
            continue;
        buffer_format(identity, "\t%s = \"", keys[i] + strlen("user."));
        add_escaped(identity, value, "\"\\");
        buffer_add(identity, TEXT("\"\n"));
    }
}

void git_private_identity(const struct manifest *manifest, struct buffer *identity)
{
    CLEANUP(buffer_free) struct buffer settings = {0};
    struct error no_git;
    if (!buffer_length(identity) && settings_read(manifest, "/nonexistent", &settings, &no_git))
        identity_add(identity, &settings);
}

static struct path path_from(const char *dir, const char *path)
{
    return path[0] == '/' ? path_in("", path + 1) : path_in(dir, path);
}

static bool resolves_to(const char *dir, const char *path, const char *expected)
{
    char real[PATH_MAX];
    return path && path[0] && realpath(path_from(dir, path).text, real) &&
           strcmp(real, expected) == 0;
}

/*
 * A .git file may have been written by an attacker, to gain access to another repository. So the
 * folder that it names must name this work tree in turn, and the common folder is derived from
 * that folder's place and not from its `commondir` file.
 */
static bool locate(struct repository *repository, bool *needs_worktree_setting)
{
    struct path dot_git = path_in(repository->top, ".git");
    struct path line = tree_read_line(dot_git.text);
    repository->git_dir = dot_git;
    *needs_worktree_setting = text_starts(text_of(line.text), TEXT("gitdir: "));
    if (*needs_worktree_setting &&
        !realpath(path_from(repository->top, line.text + strlen("gitdir: ")).text,
                  repository->git_dir.text))
        return false;
    const char *git_dir = repository->git_dir.text;
    struct path parent = path_parent(&repository->git_dir);
    repository->common_dir = repository->git_dir;
    if (*needs_worktree_setting && text_ends(text_of(parent.text), TEXT("/worktrees")) &&
        resolves_to(git_dir, tree_read_line(path_in(git_dir, "gitdir").text).text, dot_git.text)) {
        repository->common_dir = path_parent(&parent);
        *needs_worktree_setting = false;
    }
    return tree_exists(path_in(git_dir, "HEAD").text) &&
           tree_exists(path_in(repository->common_dir.text, "objects").text);
}

static void watch(struct manifest *manifest, const char *dir, const char *path)
{
    if (path[0] == '~' && path[1] == '/' && manifest->user->home)
        path_list_add(&manifest->lists[MANIFEST_WATCHED], "%s%s", manifest->user->home, path + 1);
    else
        path_list_add(&manifest->lists[MANIFEST_WATCHED], "%s", path_from(dir, path).text);
}

/* Hooks, a file monitor and included settings may all lie in the work tree. */
static void watch_settings(struct manifest *manifest, const struct repository *repository)
{
    struct setting setting;
    for (struct text rest = buffer_text(&repository->settings); settings_next(&rest, &setting);) {
        struct path origin = path_from("", setting.origin.data);
        watch(manifest, "", origin.text);
        if (text_equal(setting.key, TEXT("core.hookspath")) ||
            (text_equal(setting.key, TEXT("core.fsmonitor")) && text_has(setting.value, '/')))
            watch(manifest, repository->top, setting.value.data);
        else if (text_starts(setting.key, TEXT("include")) && text_ends(setting.key, TEXT(".path")))
            watch(manifest, path_parent(&origin).text, setting.value.data);
    }
    watch(manifest, repository->common_dir.text, "hooks");
}

static bool write_ref(const char *private_dir, const struct git_entry *ref, struct error *error)
{
    struct path file, content;
    struct text target = git_symbolic_target(ref->value);
    struct text value = target.length ? target : ref->value;
    return path_format(&file, error, "%s/%.*s", private_dir, TEXT_ARGUMENTS(ref->name)) &&
           path_format(&content, error, "%s%.*s\n", target.length ? "ref: " : "",
                       TEXT_ARGUMENTS(value)) &&
           dir_make(path_parent(&file).text, 0777, error) &&
           (tree_append(file.text, text_of(content.text)) ||
            error_system(error, "cannot write %s", file.text));
}

/* All refs go into one packed-refs file, except those that it cannot hold. */
static bool copy_refs(const struct repository *repository, const char *dir, const char *private_dir,
                      struct error *error)
{
    CLEANUP(git_table_free) struct git_table refs = {0};
    CLEANUP(buffer_free) struct buffer packed = BUFFER(GIT_OUTPUT_MAX);
    if (!git_refs_read(&refs, repository->common_dir.text, repository->git_dir.text, error))
        return false;
    for (const struct git_entry *ref = refs.entries; ref < refs.entries + refs.count; ref++) {
        if (git_is_object_id(ref->value) && !text_equal(ref->name, TEXT("HEAD")))
            buffer_format(&packed, "%.*s %.*s\n", TEXT_ARGUMENTS(ref->value),
                          TEXT_ARGUMENTS(ref->name));
        else if (!write_ref(private_dir, ref, error))
            return false;
    }
    if (packed.failed)
        return error_memory(error);
    return (tree_append(path_in(private_dir, "packed-refs").text, buffer_text(&packed)) &&
            tree_append(path_in(dir, "refs").text, buffer_text(&refs.text))) ||
           error_system(error, "cannot write in %s", dir);
}

static bool copy_named(const char *from, const char *to, const char *const *names)
{
    for (; *names; names++)
        if (!tree_copy(path_in(from, *names).text, path_in(to, *names).text))
            return false;
    return true;
}

/* git replaces its index and never writes into it, so a hard link keeps the present one. */
static bool copy_index(const char *git_dir, const char *dir, const char *private_dir)
{
    struct path kept = path_in(dir, "index");
    CLEANUP(path_list_free) struct path_list shared = {0};
    path_list_add_matches(&shared, git_dir, "sharedindex.*");
    for (size_t i = 0; i < shared.count; i++)
        if (!copy_named(git_dir, private_dir, GIT_WORDS(strrchr(shared.items[i], '/') + 1)))
            return false;
    return (tree_link(path_in(git_dir, "index").text, kept.text) || errno == ENOENT) &&
           tree_copy(kept.text, path_in(private_dir, "index").text);
}

static bool copy_files(const struct repository *repository, const char *dir,
                       const char *private_dir)
{
    const char *git_dir = repository->git_dir.text, *common_dir = repository->common_dir.text;
    struct path stash = path_in(common_dir, "logs/refs/stash");
    struct error error;
    for (const char *const *name = GIT_WORDS("", "refs", "objects", "objects/info", "info"); *name;
         name++)
        if (mkdir(path_in(private_dir, *name).text, 0777) != 0)
            return false;
    /* `locked` keeps `git worktree prune` in the main work tree from emptying this folder. */
    return copy_named(common_dir, private_dir,
                      GIT_WORDS("config", "shallow", "info/exclude", "info/attributes")) &&
           copy_named(git_dir, private_dir, GIT_WORDS("config.worktree", "info/sparse-checkout")) &&
           copy_named(git_dir, private_dir, git_operation_names) &&
           copy_named(git_dir, dir, git_operation_names) && copy_index(git_dir, dir, private_dir) &&
           (!tree_exists(stash.text) ||
            (dir_make(path_in(private_dir, "logs/refs").text, 0777, &error) &&
             tree_copy(stash.text, path_in(private_dir, "logs/refs/stash").text) &&
             tree_copy(stash.text, path_in(dir, "stash").text))) &&
           symlink("host/hooks", path_in(private_dir, "hooks").text) == 0 &&
           (strcmp(git_dir, common_dir) == 0 ||
            tree_append(path_in(private_dir, "locked").text, TEXT(""))) &&
           tree_append(path_in(private_dir, "config").text, text_of(private_settings)) &&
           tree_append(path_in(private_dir, "objects/info/alternates").text,
                       TEXT("../host/objects\n"));
}

/* Otherwise git would fail to read a hidden file, or would commit it as empty. */
static bool ignore_hidden(const struct manifest *manifest, const char *top, const char *private_dir,
                          struct error *error)
{
    const struct path_list *hidden = &manifest->lists[MANIFEST_SKIPPED];
    for (size_t i = 0; i < hidden->count; i++) {
        const char *below = path_within(hidden->items[i], top);
        if (!below || !*below)
            continue;
        CLEANUP(buffer_free) struct buffer pattern = BUFFER(3 * PATH_MAX);
        CLEANUP(buffer_free) struct buffer tracked = BUFFER(GIT_OUTPUT_MAX);
        buffer_add_byte(&pattern, '\n');
        add_escaped(&pattern, below, "\\*?[ ");
        buffer_add_byte(&pattern, '\n');
        if (!tree_append(path_in(private_dir, "info/exclude").text, buffer_text(&pattern)))
            return error_system(error, "cannot write in %s", private_dir);
        if (!git_run(manifest, &(struct git_call){.git_dir = private_dir, .output = &tracked},
                     GIT_WORDS("--literal-pathspecs", "ls-files", "-z", "--", below + 1), error) ||
            !git_run(manifest,
                     &(struct git_call){.git_dir = private_dir, .input = buffer_text(&tracked)},
                     GIT_WORDS("update-index", "--skip-worktree", "-z", "--stdin"), error))
            return false;
    }
    return true;
}

/* Only from settings that lie outside the repository, since they can name any file. */
static struct path user_excludes(const struct manifest *manifest,
                                 const struct repository *repository)
{
    const char *home = manifest->user->home ? manifest->user->home : "";
    const char *config = manifest->user->other_user ? NULL : getenv("XDG_CONFIG_HOME");
    struct path file = config && config[0] == '/' ? path_in(config, "git/ignore")
                                                  : path_in(home, ".config/git/ignore");
    struct setting setting;
    for (struct text rest = buffer_text(&repository->settings); settings_next(&rest, &setting);) {
        if (!text_equal(setting.key, TEXT("core.excludesfile")))
            continue;
        const char *origin = setting.origin.data, *value = setting.value.data;
        if (origin[0] != '/' || path_within(origin, repository->top) ||
            path_within(origin, repository->common_dir.text))
            file.text[0] = '\0';
        else
            file = text_starts(setting.value, TEXT("~/")) ? path_in(home, value + 2)
                                                          : path_from(repository->top, value);
    }
    return file;
}

/* The home folder is hidden, and without these patterns `git add .` would take the likes of .env.
 */
static bool copy_user_excludes(const struct manifest *manifest, const struct repository *repository,
                               const char *private_dir)
{
    struct path given = user_excludes(manifest, repository), real;
    CLEANUP(buffer_free) struct buffer patterns = BUFFER(SETTINGS_SIZE_MAX);
    CLEANUP(buffer_free) struct buffer setting = BUFFER(3 * PATH_MAX);
    if (path_list_containing(&manifest->lists[MANIFEST_WRITE], given.text) ||
        !realpath(given.text, real.text) || !tree_read(real.text, &patterns))
        return true;
    buffer_add(&setting, TEXT("[core]\n\texcludesFile = \""));
    add_escaped(&setting, repository->git_dir.text, "\"\\");
    buffer_add(&setting, TEXT("/info/user-exclude\"\n"));
    return tree_append(path_in(private_dir, "info/user-exclude").text, buffer_text(&patterns)) &&
           tree_append(path_in(private_dir, "config").text, buffer_text(&setting));
}

bool git_private_hide(const struct manifest *manifest, struct file_view *view, const char *hidden,
                      struct error *error)
{
    struct path real;
    struct stat status;
    if (!realpath(hidden, real.text) || lstat(real.text, &status) != 0)
        return true;
    bool is_dir = S_ISDIR(status.st_mode);
    struct path path, empty = path_in(manifest->dir.text, is_dir ? "empty-dir" : "empty-file");
    for (size_t i = 0; i < manifest->lists[MANIFEST_GIT_DIR].count; i++) {
        const char *below = path_within(real.text, manifest->lists[MANIFEST_COMMON_DIR].items[i]);
        if (!below)
            continue;
        if (!path_format(&path, error, "%s/host%s", manifest->lists[MANIFEST_GIT_DIR].items[i],
                         below))
            return false;
        if (is_dir ? mkdir(empty.text, 0555) != 0 && errno != EEXIST
                   : !tree_append(empty.text, TEXT("")))
            return error_system(error, "cannot write in %s", manifest->dir.text);
        file_view_add(view, VIEW_READ, path.text, empty.text);
    }
    return true;
}

static bool make_private(struct manifest *manifest, struct file_view *view,
                         const struct repository *repository, struct error *error)
{
    const char *git_dir = repository->git_dir.text;
    size_t index = manifest->lists[MANIFEST_GIT_DIR].count;
    struct path dir = git_private_dir(manifest, index), private_dir = path_in(dir.text, "git");
    if (index == REPOSITORIES_MAX)
        return error_set(error, "more than %d repositories are writable; name fewer folders",
                         REPOSITORIES_MAX);
    if (tree_exists(path_in(repository->common_dir.text, "reftable").text))
        return error_set(error, "its refs are in the reftable format, which Postern cannot read; "
                                "run 'git refs migrate --ref-format=files'");
    if (mkdir(dir.text, 0700) != 0 || !copy_files(repository, dir.text, private_dir.text) ||
        !copy_user_excludes(manifest, repository, private_dir.text))
        return error_system(error, "cannot copy it to %s", dir.text);
    if (!copy_refs(repository, dir.text, private_dir.text, error) ||
        !ignore_hidden(manifest, repository->top, private_dir.text, error))
        return false;
    path_list_add(&manifest->lists[MANIFEST_GIT_DIR], "%s", git_dir);
    path_list_add(&manifest->lists[MANIFEST_GIT_IDENTITY], "%s", tree_identity(git_dir).text);
    path_list_add(&manifest->lists[MANIFEST_WORK_TREE], "%s", repository->top);
    path_list_add(&manifest->lists[MANIFEST_COMMON_DIR], "%s", repository->common_dir.text);
    file_view_add(view, VIEW_PRIVATE, git_dir, private_dir.text);
    file_view_add(view, VIEW_READ, path_in(git_dir, "host").text, repository->common_dir.text);
    /* From a subfolder, `git status` still looks into the submodules that lie elsewhere. */
    struct path modules = path_in(git_dir, "modules");
    if (!path_list_containing(&manifest->lists[MANIFEST_WRITE], repository->top) &&
        tree_exists(modules.text))
        file_view_add(view, VIEW_READ, modules.text, NULL);
    return true;
}

/* Without git, nothing could be imported, and the git folder stays read-only. */
static bool read_and_watch(struct manifest *manifest, struct repository *repository, bool *has_git,
                           struct error *error)
{
    *has_git = settings_read(manifest, repository->git_dir.text, &repository->settings, error);
    if (*has_git)
        watch_settings(manifest, repository);
    return *has_git || error->number == ENOENT;
}

bool git_private_watch(struct manifest *manifest, const char *top, struct error *error)
{
    struct repository repository = {.top = top};
    bool needs_worktree_setting, has_git;
    bool done = !locate(&repository, &needs_worktree_setting) ||
                read_and_watch(manifest, &repository, &has_git, error);
    buffer_free(&repository.settings);
    return done || error_prefix(error, "the repository in %s", top);
}

bool git_private_add(struct manifest *manifest, struct file_view *view, const char *top,
                     struct buffer *identity, struct error *error)
{
    struct repository repository = {.top = top};
    bool needs_worktree_setting, has_git;
    if (!locate(&repository, &needs_worktree_setting))
        return true;
    const char *git_dir = repository.git_dir.text;
    bool done = read_and_watch(manifest, &repository, &has_git, error);
    bool wanted = has_git && !manifest_has(manifest, MANIFEST_GIT_DIR, git_dir) &&
                  !path_list_containing(&manifest->lists[MANIFEST_SKIPPED], git_dir);
    if (wanted && needs_worktree_setting &&
        !resolves_to(git_dir, settings_get(&repository.settings, "core.worktree"), top)) {
        warn_user("git cannot be used in %s, because %s does not name that folder as its work "
                  "tree; if it is, set core.worktree or run 'git worktree repair'",
                  top, git_dir);
    } else if (wanted) {
        identity_add(identity, &repository.settings);
        done = make_private(manifest, view, &repository, error);
    }
    buffer_free(&repository.settings);
    return done || error_prefix(error, "the repository in %s", top);
}
