#include "supervisor/files/layout.h"

#include "base/file.h"
#include "netns-setup/workload/mounts.h"
#include "supervisor/files/scan.h"
#include "supervisor/files/tree.h"

#include <errno.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/*
 * What a toolchain needs beside its bin or shims folder. Credentials and settings lie beside these,
 * as in ~/.cargo/credentials.toml or etc/npmrc, and so are left out.
 */
static const char *const toolchain_parts[] = {
    "bin",      "shims",          "lib",        "lib64",   "libexec",       "include",
    "share",    "versions",       "version",    "plugins", "pyenv.d",       "rbenv.d",
    "installs", "tools",          "pkg/tool",   "go.env",  "conf/security", "conf/logging",
    "release",  "ssl/cacert.pem", "pyvenv.cfg",
};

static bool is_empty_kind(const struct view_mount *mount)
{
    return mount && (mount->kind == VIEW_EMPTY || mount->kind == VIEW_TEMPORARY ||
                     mount->kind == VIEW_PRIVATE);
}

bool layout_conceals(const struct layout *layout, const char *path)
{
    return is_empty_kind(file_view_find(&layout->view, path));
}

/*
 * The top of the repository that holds the working folder, or else that folder. A repository of
 * dotfiles at the home folder does not count, nor one in /tmp or of another owner.
 */
static bool find_project(const char *home, struct path *project, struct error *error)
{
    struct stat own, dir, git;
    if (!getcwd(project->text, sizeof project->text) || stat(".", &own) != 0)
        return error_system(error, "cannot find the working folder");
    for (struct path at = *project;
         at.text[0] && at.text[1] && !(home && path_within(home, at.text)) &&
         stat(at.text, &dir) == 0 && dir.st_uid == own.st_uid && !(dir.st_mode & S_ISVTX);
         at = path_parent(&at)) {
        if (lstat(path_in(at.text, ".git").text, &git) == 0) {
            *project = at;
            break;
        }
    }
    return true;
}

static bool make_absolute(const char *given, const char *home, struct path *path,
                          struct error *error)
{
    if (!given[0])
        return error_set(error, "the path is empty");
    if (text_starts(text_of(given), TEXT(RUN_PROJECT))) {
        struct path project;
        return find_project(home, &project, error) &&
               path_format(path, error, "%s%s", project.text, given[2] ? given + 1 : "");
    }
    if (given[0] != '~' || (given[1] && given[1] != '/'))
        return path_absolute(path, given, error);
    return home ? path_format(path, error, "%s%s", home, given + 1)
                : error_set(error, "there is no home folder for ~; write the whole path");
}

bool layout_resolve(const char *given, const char *home, char real[PATH_MAX], struct error *error)
{
    struct path whole = {""}, existing;
    if (!make_absolute(given, home, &whole, error))
        return false;
    for (existing = whole; !realpath(existing.text[0] ? existing.text : "/", real);
         *strrchr(existing.text, '/') = '\0')
        if ((errno != ENOENT && errno != ENOTDIR && errno != EACCES) || !existing.text[0])
            return error_system(error, "cannot find it");
    for (struct text rest = text_of(whole.text + strlen(existing.text)); rest.length;) {
        struct text name = text_split(&rest, '/');
        size_t length = real[1] ? strlen(real) : 0;
        if (text_equal(name, TEXT("..")))
            *(strrchr(real, '/') + (strrchr(real, '/') == real)) = '\0';
        else if (name.length && !text_equal(name, TEXT(".")))
            (void)snprintf(real + length, PATH_MAX - length, "/%.*s", TEXT_ARGUMENTS(name));
    }
    return true;
}

/* An empty folder stands in for `dir`, also wherever a bind mount shows it. */
static void add_empty(struct layout *layout, enum view_kind kind, const char *dir,
                      const struct mount_table *table)
{
    char real[PATH_MAX];
    struct stat status;
    CLEANUP(path_list_free) struct path_list aliases = {0};
    if (!dir || !realpath(dir, real) || !real[1] || path_within(real, "/run"))
        return;
    if (kind == VIEW_EMPTY)
        mount_table_add_aliases(table, real, &aliases);
    else
        path_list_add(&aliases, "%s", real);
    layout->view.failed |= aliases.failed;
    for (size_t i = 0; i < aliases.count; i++) {
        const char *path = aliases.items[i];
        const struct view_mount *there = file_view_find(&layout->view, path);
        if (path[1] && stat(path, &status) == 0 && S_ISDIR(status.st_mode) &&
            !(there && strcmp(there->path, path) == 0))
            file_view_add(&layout->view, kind, path, NULL);
    }
}

static bool add_empty_dirs(struct layout *layout, const struct workload_user *user,
                           struct error *error)
{
    CLEANUP(mount_table_free) struct mount_table table = {0};
    if (!mount_table_read(&table, error))
        return false;
    add_empty(layout, VIEW_TEMPORARY, "/tmp", &table);
    add_empty(layout, VIEW_TEMPORARY, "/var/tmp", &table);
    add_empty(layout, VIEW_TEMPORARY, "/dev/shm", &table);
    add_empty(layout, VIEW_EMPTY, layout->home, &table);
    /* $HOME may have been set to another folder. A service's home may be a system folder. */
    const struct passwd *entry = getpwuid(user->uid);
    struct stat status;
    if (entry && stat(entry->pw_dir, &status) == 0 && status.st_uid == user->uid)
        add_empty(layout, VIEW_EMPTY, entry->pw_dir, &table);
    const char *temporary = getenv("TMPDIR");
    char real[PATH_MAX];
    if (temporary && realpath(temporary, real) &&
        !path_list_containing(&layout->named[FILE_WRITE], real))
        add_empty(layout, VIEW_TEMPORARY, real, &table);
    return true;
}

/* The first symbolic link on the way to `path` that a command may have made, or NULL. */
static const char *find_writable_link(const struct layout *layout, struct path_list *components,
                                      const char *path)
{
    struct stat status;
    path_list_add_components(components, path);
    for (size_t i = 0; i < components->count; i++)
        if (path_list_containing(&layout->named[FILE_WRITE], components->items[i]) &&
            lstat(components->items[i], &status) == 0 && S_ISLNK(status.st_mode))
            return components->items[i];
    return NULL;
}

/* Recreates the symbolic links on the way to `path` that lie in a folder that is shown empty. */
static void add_links(struct layout *layout, const char *path)
{
    CLEANUP(path_list_free) struct path_list components = {0};
    path_list_add_components(&components, path);
    for (size_t i = 0; i < components.count; i++) {
        char target[PATH_MAX] = "";
        if (readlink(components.items[i], target, sizeof target - 1) > 0 &&
            layout_conceals(layout, components.items[i]))
            file_view_add(&layout->view, VIEW_LINK, components.items[i], target);
    }
}

static bool is_autorun_path(const char *path)
{
    for (struct text rest = text_of(path); rest.length;)
        if (scan_is_autorun_name(text_split(&rest, '/')))
            return true;
    return false;
}

static bool add_named(struct layout *layout, enum file_access access, const char *given,
                      struct error *error)
{
    CLEANUP(path_list_free) struct path_list components = {0};
    char real[PATH_MAX];
    struct path absolute = {""};
    if (!make_absolute(given, layout->home, &absolute, error) ||
        !layout_resolve(absolute.text, NULL, real, error))
        return false;
    if (access == FILE_HIDE) {
        path_list_add(&layout->hidden_as_given, "%s", absolute.text);
        return true;
    }
    bool in_writable = false;
    for (size_t i = 0; i < layout->named[FILE_WRITE].count; i++) {
        const char *below = path_within(real, layout->named[FILE_WRITE].items[i]);
        in_writable |= below && *below;
    }
    const char *link = find_writable_link(layout, &components, absolute.text);
    if (link && !in_writable)
        return error_set(error,
                         "%s is a symbolic link in a writable folder, which an earlier run may "
                         "have made; if you mean %s, name that",
                         link, real);
    if (!real[1] && access == FILE_READ)
        return true;
    if (!real[1] || path_within(real, "/proc") || path_within(real, "/sys") ||
        (path_within(real, "/run") && !path_within(real, "/run/media")))
        return error_set(error, "the sandbox has its own view of %s; name another path", real);
    if (!tree_exists(real)) {
        if (access == FILE_WRITE && in_writable && is_autorun_path(real))
            return true;
        error_system(error, "cannot find it");
        return error_remedy(error, "make it first");
    }
    /* A needless mount would make rename and link fail across it. */
    const struct view_mount *there = file_view_find(&layout->view, real);
    bool was_read_only = there && there->kind == VIEW_READ;
    if (access == FILE_READ || !there || there->kind != VIEW_WRITE)
        file_view_add(&layout->view, access == FILE_WRITE ? VIEW_WRITE : VIEW_READ, real, NULL);
    if (in_writable && (access == FILE_READ || was_read_only))
        path_list_add_components(&layout->view.pinned, absolute.text);
    add_links(layout, absolute.text);
    return true;
}

static const char *given_path(const struct files_request *request, const struct policy *policy,
                              enum file_access access, size_t index)
{
    for (const char **path = request->paths[access]; path && *path; path++)
        if (index-- == 0)
            return *path;
    return policy_run_value(policy, (enum run_key)access, index);
}

static bool has_lasting_home(const struct files_request *request, const struct policy *policy)
{
    return request->home || policy_run_last(policy, RUN_HOME) ||
           policy_run_last(policy, RUN_PRIVATE_HOME);
}

bool layout_is_wanted(const struct files_request *request, const struct policy *policy)
{
    for (enum file_access access = 0; access < FILE_ACCESS_COUNT; access++)
        if (given_path(request, policy, access, 0))
            return true;
    return has_lasting_home(request, policy);
}

static bool resolve_named(struct layout *layout, const struct files_request *request,
                          const struct policy *policy, struct error *error)
{
    for (enum file_access access = 0; access < FILE_ACCESS_COUNT; access++) {
        const char *given;
        for (size_t i = 0; (given = given_path(request, policy, access, i)); i++) {
            char real[PATH_MAX];
            if (!layout_resolve(given, layout->home, real, error))
                return error_prefix(error, "--%s %s", run_key_names[access], given);
            path_list_add(&layout->named[access], "%s", real);
        }
        path_list_sort(&layout->named[access]);
        layout->view.failed |= layout->named[access].failed;
    }
    return true;
}

/* Read-only paths come first, so that a writable path inside one gets a mount of its own. */
static bool add_all_named(struct layout *layout, const struct files_request *request,
                          const struct policy *policy, struct error *error)
{
    static const enum file_access order[] = {FILE_HIDE, FILE_READ, FILE_WRITE};
    for (size_t kind = 0; kind < ARRAY_LENGTH(order); kind++) {
        const char *given;
        for (size_t i = 0; (given = given_path(request, policy, order[kind], i)); i++)
            if (!add_named(layout, order[kind], given, error))
                return error_prefix(error, "--%s %s", run_key_names[order[kind]], given);
    }
    return true;
}

/* Whether showing `path` would show a whole folder that is meant to be empty. */
static bool holds_empty_dir(const struct layout *layout, const char *path)
{
    for (size_t i = 0; i < layout->view.count; i++)
        if (is_empty_kind(&layout->view.mounts[i]) &&
            path_within(layout->view.mounts[i].path, path))
            return true;
    return false;
}

/* `path` is skipped if it passes through a symbolic link. */
static void add_toolchain_part(struct layout *layout, const char *path)
{
    struct stat status;
    if (lstat(path, &status) == 0 && !S_ISLNK(status.st_mode) && layout_conceals(layout, path) &&
        !holds_empty_dir(layout, path) && tree_exists(path))
        file_view_add(&layout->view, VIEW_TOOLCHAIN, path, NULL);
}

static bool is_program_dir(const char *dir)
{
    return text_ends(text_of(dir), TEXT("/bin")) || text_ends(text_of(dir), TEXT("/shims"));
}

/* `dir` is the real path of a folder of programs. */
static void add_toolchain(struct layout *layout, const struct path *dir)
{
    struct path prefix = path_parent(dir);
    add_toolchain_part(layout, dir->text);
    if (!is_program_dir(dir->text) || holds_empty_dir(layout, prefix.text))
        return;
    /* ~/.local/share holds keyrings and the data of every program. */
    if (text_ends(text_of(prefix.text), TEXT("/.local"))) {
        add_toolchain_part(layout, path_in(prefix.text, "lib").text);
        return;
    }
    for (size_t i = 0; i < ARRAY_LENGTH(toolchain_parts); i++)
        add_toolchain_part(layout, path_in(prefix.text, toolchain_parts[i]).text);
    if (text_ends(text_of(prefix.text), TEXT("/.cargo"))) {
        add_toolchain_part(layout, path_in(path_parent(&prefix).text, ".rustup/toolchains").text);
        add_toolchain_part(layout,
                           path_in(path_parent(&prefix).text, ".rustup/settings.toml").text);
    }
}

/* pipx, uv and installers put links in ~/.local/bin to programs that lie elsewhere in the home. */
static void add_linked_programs(struct layout *layout, const char *dir)
{
    CLEANUP(path_list_free) struct path_list programs = {0};
    path_list_add_matches(&programs, dir, "*");
    for (size_t i = 0; i < programs.count; i++) {
        CLEANUP(path_list_free) struct path_list components = {0};
        struct path real;
        struct stat status;
        if (!realpath(programs.items[i], real.text) || !layout_conceals(layout, real.text) ||
            stat(real.text, &status) != 0 || !S_ISREG(status.st_mode) ||
            !(status.st_mode & S_IXUSR) ||
            find_writable_link(layout, &components, programs.items[i]))
            continue;
        struct path parent = path_parent(&real);
        if (is_program_dir(parent.text))
            add_toolchain(layout, &parent);
        add_toolchain_part(layout, real.text);
        add_links(layout, programs.items[i]);
    }
}

static void add_toolchains(struct layout *layout)
{
    for (struct text rest = text_of(getenv("PATH")); rest.length;) {
        CLEANUP(path_list_free) struct path_list components = {0};
        struct text entry = text_split(&rest, ':');
        struct path given, real;
        while (text_ends(entry, TEXT("/")))
            entry.length--;
        (void)snprintf(given.text, sizeof given.text, "%.*s", TEXT_ARGUMENTS(entry));
        /* A project's own folder may be on PATH, and an earlier run may have made it a link. */
        if (given.text[0] != '/' || !realpath(given.text, real.text) ||
            !(layout_conceals(layout, real.text) || layout_conceals(layout, given.text) ||
              text_ends(entry, TEXT("/.local/bin"))) ||
            (strcmp(given.text, real.text) != 0 && !is_program_dir(real.text)) ||
            find_writable_link(layout, &components, given.text))
            continue;
        add_toolchain(layout, &real);
        add_links(layout, given.text);
        if (layout->home && strcmp(real.text, path_in(layout->home, ".local/bin").text) == 0 &&
            !path_list_containing(&layout->named[FILE_WRITE], real.text))
            add_linked_programs(layout, real.text);
    }
}

bool layout_find_work_tree(const struct layout *layout, const char *dir, char top[PATH_MAX])
{
    struct stat status;
    if (stat(dir, &status) != 0 || !S_ISDIR(status.st_mode))
        return false;
    /* A repository of dotfiles must not bring the whole home folder into view. */
    for (struct path at = path_in("", dir + 1);
         at.text[0] && at.text[1] && !holds_empty_dir(layout, at.text); at = path_parent(&at)) {
        if (lstat(path_in(at.text, ".git").text, &status) == 0) {
            memcpy(top, at.text, PATH_MAX);
            return true;
        }
    }
    return false;
}

static bool add_lasting_home(struct layout *layout, const char *given, struct error *error)
{
    char real[PATH_MAX];
    if (!layout->home)
        return error_set(error, "there is no home folder for it to replace; set HOME");
    if (!layout_resolve(given, layout->home, real, error) || !dir_make(real, 0700, error))
        return false;
    /* Nothing in it is protected or set aside. */
    bool overlaps = holds_empty_dir(layout, real);
    for (size_t i = 0; i < layout->named[FILE_WRITE].count; i++) {
        const char *writable = layout->named[FILE_WRITE].items[i];
        overlaps |= path_within(writable, real) || path_within(real, writable);
    }
    if (overlaps)
        return error_set(error, "it overlaps the home folder or a writable path; give it a folder "
                                "of its own");
    file_view_add(&layout->view, VIEW_PRIVATE, layout->home, real);
    return true;
}

/* A profile makes the project writable, wherever its user happens to be. */
static bool check_project(const struct layout *layout, struct error *error)
{
    const char *writable =
        layout->home ? path_list_containing(&layout->named[FILE_WRITE], layout->home) : NULL;
    return !writable || error_set(error,
                                  "the agent could read and change your whole home folder, since "
                                  "%s would be writable; change to the project's folder first",
                                  writable);
}

/* STATE/homes/NAME/PROJECT-HASH. Every run hides the state folder, and so the other homes. */
static bool add_private_home(struct layout *layout, const char *name,
                             const struct workload_user *user, struct error *error)
{
    struct path state, project, dir;
    return find_project(layout->home, &project, error) && manifest_state_dir(user, &state, error) &&
           path_format(&dir, error, "%s/homes/%s/%.100s-%.16s", state.text, name,
                       strrchr(project.text, '/') + 1, digest_of(text_of(project.text)).hex) &&
           add_lasting_home(layout, dir.text, error);
}

bool layout_build(struct layout *layout, const struct files_request *request,
                  const struct policy *policy, const struct workload_user *user,
                  struct error *error)
{
    *layout = (struct layout){.home = user->home ? realpath(user->home, NULL) : NULL};
    if (layout->home && !layout->home[1]) {
        free(layout->home);
        layout->home = NULL;
    }
    if (!resolve_named(layout, request, policy, error))
        return false;
    layout->confined = has_lasting_home(request, policy) || layout->named[FILE_WRITE].count ||
                       layout->named[FILE_READ].count;
    if (layout->confined && !add_empty_dirs(layout, user, error))
        return false;
    const char *home = request->home ? request->home : policy_run_last(policy, RUN_HOME);
    const char *home_name = policy_run_last(policy, RUN_PRIVATE_HOME);
    if (home_name && !check_project(layout, error))
        return false;
    if (home && !add_lasting_home(layout, home, error))
        return error_prefix(error, "--home %s", home);
    if (!home && home_name && !add_private_home(layout, home_name, user, error))
        return error_prefix(error, "the private home of %s", home_name);
    if (!add_all_named(layout, request, policy, error))
        return false;
    if (layout->confined) {
        if (layout->home)
            add_links(layout, user->home);
        add_toolchains(layout);
    }
    for (size_t i = 0; i < layout->named[FILE_WRITE].count; i++) {
        char top[PATH_MAX];
        /* Without the rest of its work tree, git would take those files for deleted. */
        if (layout_find_work_tree(layout, layout->named[FILE_WRITE].items[i], top) &&
            layout_conceals(layout, top))
            file_view_add(&layout->view, VIEW_READ, top, NULL);
    }
    return !(layout->view.failed || layout->hidden_as_given.failed) || error_memory(error);
}

void layout_free(struct layout *layout)
{
    for (size_t i = 0; i < FILE_ACCESS_COUNT; i++)
        path_list_free(&layout->named[i]);
    path_list_free(&layout->hidden_as_given);
    free(layout->home);
    file_view_free(&layout->view);
}
