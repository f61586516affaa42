#include "netns-setup/workload/host_sockets.h"

#include "base/file.h"
#include "netns-setup/workload/mounts.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LISTING_MAX (256 * 1024 * 1024)
#define LISTING_FIELDS_BEFORE_PATH 7
#define GUESS_WORDS_MAX 256
#define BREAKS " \t\n\"'`;&|()<>=,"
#define LETTER "[[:alnum:]]"
#define TEN_LETTERS LETTER LETTER LETTER LETTER LETTER LETTER LETTER LETTER LETTER LETTER

/* A folder is masked whole, which also hides sockets that are created in it later. */
static const char *const system_locations[] = {
    "/var/run",
    "/dev/log",
    "/tmp/.X11-unix",
    "/tmp/.ICE-unix",
    "/tmp/tmux-[0-9]*",
    "/tmp/ssh-" TEN_LETTERS, /* ssh-agent, and sshd forwarding one */
    "/tmp/ssh-" TEN_LETTERS LETTER LETTER,
    "/var/lib/sss/pipes",
    "/var/lib/samba/winbindd_privileged",
    "/var/lib/lxd/unix.socket",
    "/var/lib/incus/unix.socket",
    "/var/snap/lxd/common/lxd/unix.socket",
    "/var/spool/postfix/public",
    "/mnt/wsl/docker-desktop/shared-sockets",
    "/mnt/wslg/runtime-dir",
    "/mnt/wslg/.X11-unix",
};

static const char *const home_locations[] = {
    ".docker/run",
    ".docker/desktop",
    ".rd/docker.sock",
    ".orbstack/run",
    ".colima/*/*.sock",
    ".lima/*/sock",
    ".local/share/containers/podman/machine",
    ".ssh/agent",
    ".gnupg/S.*",
    ".1password/agent.sock",
    ".bitwarden-ssh-agent.sock",
};

/* Sockets that may be bound in another network namespace, and so be missing from the listing. */
static const char *const socket_variables[] = {"SSH_AUTH_SOCK", "DOCKER_HOST", "CONTAINER_HOST"};

static void add_usual(struct path_list *locations, const char *home)
{
    for (size_t i = 0; i < ARRAY_LENGTH(system_locations); i++)
        path_list_add_matches(locations, "", system_locations[i]);
    for (size_t i = 0; home && home[0] == '/' && i < ARRAY_LENGTH(home_locations); i++)
        path_list_add_matches(locations, home, home_locations[i]);
}

/* Containers often set XDG_RUNTIME_DIR to /tmp or the home folder, which must not be masked. */
static void add_runtime_dir(struct path_list *locations, const char *home)
{
    const char *dir = getenv("XDG_RUNTIME_DIR");
    struct stat status;
    if (dir && stat(dir, &status) == 0 && !(status.st_mode & S_ISVTX) &&
        !(home && path_within(home, dir)))
        path_list_add(locations, "%s", dir);
}

/* The path in a socket's address, which is a path, a unix: URL or a D-Bus address. */
static struct text address_path(struct text address)
{
    if (text_starts(address, TEXT("unix:path="))) {
        address = text_skip(address, strlen("unix:path="));
        return text_split(&address, ',');
    }
    if (text_starts(address, TEXT("unix://")))
        return text_skip(address, strlen("unix://"));
    return text_skip(address, text_starts(address, TEXT("unix:")) ? strlen("unix:") : 0);
}

static void add_from_variables(struct path_list *files)
{
    for (size_t i = 0; i < ARRAY_LENGTH(socket_variables); i++) {
        struct text value = address_path(text_of(getenv(socket_variables[i])));
        if (value.length)
            path_list_add(files, "%.*s", TEXT_ARGUMENTS(value));
    }
}

static bool add_listed(struct path_list *files, int listing, struct error *error)
{
    CLEANUP(buffer_free) struct buffer content = BUFFER(LISTING_MAX);
    if (!file_read_fd(listing, &content, error))
        return error_prefix(error, "/proc/net/unix");
    for (struct text rest = buffer_text(&content); rest.length;) {
        struct text line = text_split(&rest, '\n');
        for (size_t i = 0; i < LISTING_FIELDS_BEFORE_PATH; i++) {
            while (text_starts(line, TEXT(" ")))
                line = text_skip(line, 1);
            (void)text_split(&line, ' ');
        }
        /* Abstract sockets (@) are per network namespace. A relative path is tried from our cwd. */
        if (line.length && line.data[0] != '@')
            path_list_add(files, "%.*s", TEXT_ARGUMENTS(line));
    }
    return true;
}

static void classify(struct host_sockets *sockets, const struct path_list *candidates,
                     bool dirs_too, const struct mount_table *table)
{
    for (size_t i = 0; i < candidates->count; i++) {
        struct stat status;
        char real[PATH_MAX];
        if (stat(candidates->items[i], &status) != 0 || !realpath(candidates->items[i], real))
            continue;
        if (S_ISSOCK(status.st_mode))
            mount_table_add_aliases(table, real, &sockets->files);
        else if (dirs_too && S_ISDIR(status.st_mode) && !path_within(real, "/run") && real[1])
            path_list_add(&sockets->dirs, "%s", real);
    }
}

bool host_sockets_find(struct host_sockets *sockets, int listing, const char *home,
                       const struct mount_table *table, struct error *error)
{
    CLEANUP(path_list_free) struct path_list locations = {0};
    CLEANUP(path_list_free) struct path_list files = {0};
    add_usual(&locations, home);
    add_runtime_dir(&locations, home);
    add_from_variables(&files);
    if (!add_listed(&files, listing, error))
        return false;
    path_list_sort(&files);
    classify(sockets, &locations, true, table);
    classify(sockets, &files, false, table);
    path_list_sort(&sockets->dirs);
    path_list_sort(&sockets->files);
    return !(locations.failed || files.failed || sockets->dirs.failed || sockets->files.failed) ||
           error_memory(error);
}

void host_sockets_free(struct host_sockets *sockets)
{
    path_list_free(&sockets->dirs);
    path_list_free(&sockets->files);
}

/* Fills `path` and `file` if `address` names an existing socket by an absolute path. */
static bool address_find(struct text address, char path[PATH_MAX], struct stat *file)
{
    struct text named = address_path(address);
    return text_starts(named, TEXT("/")) &&
           snprintf(path, PATH_MAX, "%.*s", TEXT_ARGUMENTS(named)) < PATH_MAX &&
           stat(path, file) == 0 && S_ISSOCK(file->st_mode);
}

static bool is_passed(const char *const *passed, const struct stat *file)
{
    for (; passed && *passed; passed++)
        if (path_is_file(*passed, file))
            return true;
    return false;
}

bool host_sockets_names_passed(const char *const *passed, struct text address)
{
    char path[PATH_MAX];
    struct stat file;
    return passed && *passed && address_find(address, path, &file) && is_passed(passed, &file);
}

/* The address that a well-known client uses, if `word` runs one; or else `word` itself. */
static struct text address_for(struct text previous, struct text word)
{
    static const struct {
        const char *program, *subcommand, *variable, *otherwise;
    } clients[] = {
        {"ssh", NULL, "SSH_AUTH_SOCK", NULL},
        {"ssh-add", NULL, "SSH_AUTH_SOCK", NULL},
        {"scp", NULL, "SSH_AUTH_SOCK", NULL},
        {"sftp", NULL, "SSH_AUTH_SOCK", NULL},
        {"git", "clone", "SSH_AUTH_SOCK", NULL},
        {"git", "fetch", "SSH_AUTH_SOCK", NULL},
        {"git", "pull", "SSH_AUTH_SOCK", NULL},
        {"git", "push", "SSH_AUTH_SOCK", NULL},
        {"docker", NULL, "DOCKER_HOST", "/var/run/docker.sock"},
        {"podman", NULL, "CONTAINER_HOST", NULL},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(clients); i++) {
        struct text program = clients[i].subcommand ? previous : word;
        while (text_has(program, '/'))
            (void)text_split(&program, '/');
        if (text_equal(program, text_of(clients[i].program)) &&
            (!clients[i].subcommand || text_equal(word, text_of(clients[i].subcommand))))
            return text_of(getenv(clients[i].variable) ?: clients[i].otherwise);
    }
    return word;
}

char *host_sockets_guess_needed(char *const *argv, const char *const *passed)
{
    struct text previous = {0};
    size_t words = 0;
    for (; argv && *argv; argv++) {
        /* An argument may be a shell script, or --flag=PATH. */
        for (const char *at = *argv; *at && words++ < GUESS_WORDS_MAX; at += strspn(at, BREAKS)) {
            struct text word = {at, strcspn(at, BREAKS)};
            char path[PATH_MAX];
            struct stat file;
            if (address_find(address_for(previous, word), path, &file) && !is_passed(passed, &file))
                return strdup(path);
            previous = word;
            at += word.length;
        }
    }
    return NULL;
}

static bool clone_socket(struct passed_sockets *sockets, const char *real, const char *path,
                         struct error *error)
{
    size_t index = sockets->paths.count;
    if (index == ARRAY_LENGTH(sockets->clones))
        return error_set(error, "at most %d sockets can be let through", PASSED_SOCKETS_MAX);
    if (stat(real, &sockets->clones[index].file) != 0)
        return error_system(error, "cannot find it");
    if (!S_ISSOCK(sockets->clones[index].file.st_mode))
        return error_set(error, "it is not a socket; name the socket itself, not its folder");
    sockets->clones[index].copy = mount_clone(AT_FDCWD, real);
    if (sockets->clones[index].copy < 0)
        return error_system(error, "cannot mount it");
    path_list_add(&sockets->paths, "%s", path);
    return !sockets->paths.failed || error_memory(error);
}

static bool add_passed(struct passed_sockets *sockets, const char *path,
                       const struct path_list *hidden, struct error *error)
{
    char real[PATH_MAX];
    if (!realpath(path, real)) {
        error_system(error, "cannot find it");
        return error_remedy(error, "start what listens there first");
    }
    const char *dir = path_list_containing(hidden, real);
    if (dir)
        return error_set(error, "it lies in %s, which no sandbox may see", dir);
    return clone_socket(sockets, real, real, error) && clone_socket(sockets, real, path, error);
}

bool host_sockets_clone_passed(struct passed_sockets *sockets, const char *const *paths,
                               const struct path_list *hidden, struct error *error)
{
    for (const char *const *path = paths; path && *path; path++)
        if (!add_passed(sockets, *path, hidden, error))
            return error_prefix(error, "--socket %s", *path);
    return true;
}

bool host_sockets_passed_include(const struct passed_sockets *sockets, const char *path)
{
    for (size_t i = 0; i < sockets->paths.count; i++)
        if (path_is_file(path, &sockets->clones[i].file))
            return true;
    return false;
}

/*
 * A missing path lies under one of the sandbox's tmpfs mounts, so nothing is created on the host.
 */
static bool mount_passed(int copy, const char *path, struct error *error)
{
    char dir[PATH_MAX];
    (void)snprintf(dir, sizeof dir, "%s", path);
    if (!dir_make(dirname(dir), 0755, error))
        return false;
    return ((mknod(path, S_IFREG, 0) == 0 || errno == EEXIST) &&
            mount_attach(copy, AT_FDCWD, path)) ||
           error_system(error, "cannot mount it");
}

bool host_sockets_mount_passed(struct passed_sockets *sockets, struct error *error)
{
    for (size_t i = 0; i < sockets->paths.count; i++) {
        const char *path = sockets->paths.items[i];
        if (!path_is_file(path, &sockets->clones[i].file) &&
            !mount_passed(sockets->clones[i].copy, path, error))
            return error_prefix(error, "--socket %s", path);
        fd_close(&sockets->clones[i].copy);
    }
    return true;
}
