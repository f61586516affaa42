/*
 * Everything is looked up first, while the host's files are all in sight, and then covered.
 * The workload holds no CAP_SYS_ADMIN over these mounts, and in a namespace of its own making
 * the kernel locks them together (mount_namespaces(7)).
 */
#include "netns-setup/workload/mount_ns.h"

#include "base/file.h"
#include "netns-setup/workload/exec_spec.h"
#include "netns-setup/workload/host_sockets.h"
#include "netns-setup/workload/mounts.h"
#include "netns-setup/workload/protected_paths.h"
#include "netns-setup/workload/readonly_kernel.h"
#include "netns-setup/workload/run_dir.h"
#include "netns-setup/workload/stdio_check.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SSH_CONFIG_MAX (1024 * 1024)

struct survey {
    struct mount_table table;
    struct guarded guarded;
    struct host_sockets sockets;
    struct paths other_procs; /* these show the host's processes and settings */
    char here[PATH_MAX];
};

static void survey_free(struct survey *survey)
{
    mount_table_free(&survey->table);
    guarded_free(&survey->guarded);
    host_sockets_free(&survey->sockets);
    paths_free(&survey->other_procs);
}

static bool find_other_procs(struct survey *survey, struct error *error)
{
    for (size_t i = 0; i < survey->table.count; i++) {
        const struct mount_entry *entry = &survey->table.entries[i];
        if (strcmp(entry->type, "proc") == 0 && !path_within(entry->point, "/proc") &&
            mount_entry_visible(entry))
            paths_add(&survey->other_procs, "%s", entry->point);
    }
    return !survey->other_procs.failed || error_memory(error);
}

/* A JVM keeps a file here that is named by its pid, and removes those of pids that it cannot see.
 */
static bool find_jvm_folder(struct survey *survey, const struct identity *identity,
                            struct error *error)
{
    char tmp[PATH_MAX], path[PATH_MAX];
    struct stat status;
    if (!identity->name || !realpath("/tmp", tmp))
        return true;
    (void)snprintf(path, sizeof path, "%s/hsperfdata_%s", tmp, identity->name);
    identity_make_dir(identity, path);
    if (lstat(path, &status) == 0 && S_ISDIR(status.st_mode))
        paths_add(&survey->sockets.folders, "%s", path);
    return !survey->sockets.folders.failed || error_memory(error);
}

/* A mount does not hide anything from a process that is already underneath it. */
static bool vet_working_folder(struct survey *survey, struct error *error)
{
    const char *here = getcwd(survey->here, sizeof survey->here);
    if (!here) {
        error_system(error, "cannot find the working folder");
        return error_remedy(error, "change to one that exists");
    }
    if (run_folder_covers(here) || path_within(here, "/proc") ||
        paths_holding(&survey->guarded.hidden, here) ||
        paths_holding(&survey->sockets.folders, here) || paths_holding(&survey->other_procs, here))
        return error_set(error,
                         "the working folder, %s, is hidden from the command, since Postern's own "
                         "files or the host's sockets are kept there; change to another",
                         here);
    return true;
}

/* An inherited folder may be deep in one that this user cannot search; it then stays as it is. */
static bool enter_working_folder(const char *here, struct error *error)
{
    return chdir(here) == 0 || errno == EACCES ||
           error_system(error, "cannot enter the working folder, %s", here);
}

static bool cover_host(struct view *view, const struct survey *survey, struct error *error)
{
    for (size_t i = 0; i < survey->other_procs.count; i++)
        if (!covers_hide(&view->covers, survey->other_procs.items[i], error))
            return false;
    /* These stay writable, so that the workload can run a tmux or an X server of its own. */
    for (size_t i = survey->sockets.folders.count; i-- > 0;) {
        const char *path = survey->sockets.folders.items[i];
        struct stat like;
        if (stat(path, &like) == 0 && !mount_memory(path, &like, error))
            return false;
    }
    for (size_t i = 0; i < survey->sockets.files.count; i++) {
        const char *path = survey->sockets.files.items[i];
        if (!passed_sockets_include(&view->passed, path) &&
            !covers_hide(&view->covers, path, error))
            return false;
    }
    return true;
}

/*
 * With one id mapped, root's files seem to be a stranger's, and ssh refuses to include those.
 * It is shown copies, which are the user's own.
 */
static bool copy_ssh_settings(struct view *view, struct error *error)
{
    CLEANUP(paths_free) struct paths files = {0};
    paths_add_matches(&files, "", "/etc/ssh/ssh_config.d/*");
    paths_add_matches(&files, "", "/etc/crypto-policies/back-ends/openssh.config");
    for (size_t i = 0; i < files.count; i++) {
        CLEANUP(buffer_free) struct buffer content = BUFFER(SSH_CONFIG_MAX);
        struct error unreadable;
        char name[32];
        (void)snprintf(name, sizeof name, ".ssh_config.%zu", i);
        if (file_read(files.items[i], &content, &unreadable) &&
            !(covers_write(name, buffer_text(&content), error) &&
              covers_show(&view->covers, name, files.items[i], error)))
            return false;
    }
    return !files.failed || error_memory(error);
}

bool view_build(struct view *view, const struct workload_spec *spec,
                const struct identity *identity, int socket_listing, struct error *error)
{
    CLEANUP(survey_free) struct survey survey = {0};
    const struct mount_table *table = &survey.table;
    bool surveyed =
        mount_table_read(&survey.table, error) && find_other_procs(&survey, error) &&
        guarded_find(&survey.guarded, spec, identity, table, error) &&
        host_sockets_find(&survey.sockets, socket_listing, identity->home, table, error) &&
        find_jvm_folder(&survey, identity, error) && vet_working_folder(&survey, error) &&
        standard_streams_vet(&survey.guarded, error) &&
        passed_sockets_take(&view->passed, spec->sockets, &survey.guarded.hidden, error);
    return surveyed && mount_proc(error) &&
           (identity->uid != 0 || root_guard_apply(table, error)) &&
           run_folder_replace(identity, error) && covers_make_folder(error) &&
           guarded_cover(&survey.guarded, &view->covers, error) &&
           cover_host(view, &survey, error) && passed_sockets_restore(&view->passed, error) &&
           (identity->maps_all || copy_ssh_settings(view, error)) &&
           covers_pin(&survey.guarded.pinned, error) && enter_working_folder(survey.here, error);
}

bool view_complete(struct view *view, struct text launch, struct error *error)
{
    const char *name = NULL;
    struct launch_item item;
    for (struct cursor cursor = cursor_over(launch); launch_next(&cursor, &item);) {
        if (item.kind == LAUNCH_FILE_NAME)
            name = item.value.data;
        if (item.kind == LAUNCH_FILE_CONTENT && !covers_write(name, item.value, error))
            return false;
        if (item.kind == LAUNCH_FILE_COVER &&
            !covers_show(&view->covers, name, item.value.data, error))
            return false;
    }
    return covers_seal_folder(error);
}
