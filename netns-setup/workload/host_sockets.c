#include "netns-setup/workload/host_sockets.h"

#include "base/file.h"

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

/* A folder is covered whole, which also holds for sockets that are made in it later. */
static const char *const system_places[] = {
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

static const char *const home_places[] = {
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

static void add_usual(struct paths *places, const char *home)
{
    for (size_t i = 0; i < ARRAY_LENGTH(system_places); i++)
        paths_add_matches(places, "", system_places[i]);
    for (size_t i = 0; home && home[0] == '/' && i < ARRAY_LENGTH(home_places); i++)
        paths_add_matches(places, home, home_places[i]);
}

/* Containers often point XDG_RUNTIME_DIR at /tmp or at home, which must stay. */
static void add_runtime_folder(struct paths *places, const char *home)
{
    const char *folder = getenv("XDG_RUNTIME_DIR");
    struct stat status;
    if (folder && stat(folder, &status) == 0 && !(status.st_mode & S_ISVTX) &&
        !(home && path_within(home, folder)))
        paths_add(places, "%s", folder);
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

static void add_from_variables(struct paths *files)
{
    for (size_t i = 0; i < ARRAY_LENGTH(socket_variables); i++) {
        struct text value = address_path(text_of(getenv(socket_variables[i])));
        if (value.length)
            paths_add(files, "%.*s", TEXT_ARGUMENTS(value));
    }
}

static bool add_listed(struct paths *files, int listing, struct error *error)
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
        /* Abstract ones (@) belong to the network namespace. A relative path may be to here. */
        if (line.length && line.data[0] != '@')
            paths_add(files, "%.*s", TEXT_ARGUMENTS(line));
    }
    return true;
}

static void sort_out(struct host_sockets *sockets, const struct paths *candidates, bool folders_too,
                     const struct mount_table *table)
{
    for (size_t i = 0; i < candidates->count; i++) {
        struct stat status;
        char real[PATH_MAX];
        if (stat(candidates->items[i], &status) != 0 || !realpath(candidates->items[i], real))
            continue;
        if (S_ISSOCK(status.st_mode))
            mount_table_add_places(table, real, &sockets->files);
        else if (folders_too && S_ISDIR(status.st_mode) && !path_within(real, "/run") && real[1])
            paths_add(&sockets->folders, "%s", real);
    }
}

bool host_sockets_find(struct host_sockets *sockets, int listing, const char *home,
                       const struct mount_table *table, struct error *error)
{
    CLEANUP(paths_free) struct paths places = {0};
    CLEANUP(paths_free) struct paths files = {0};
    add_usual(&places, home);
    add_runtime_folder(&places, home);
    add_from_variables(&files);
    if (!add_listed(&files, listing, error))
        return false;
    paths_sort(&files);
    sort_out(sockets, &places, true, table);
    sort_out(sockets, &files, false, table);
    paths_sort(&sockets->folders);
    paths_sort(&sockets->files);
    return !(places.failed || files.failed || sockets->folders.failed || sockets->files.failed) ||
           error_memory(error);
}

void host_sockets_free(struct host_sockets *sockets)
{
    paths_free(&sockets->folders);
    paths_free(&sockets->files);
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
        if (path_is(*passed, file))
            return true;
    return false;
}

bool host_sockets_is_passed(const char *const *passed, struct text address)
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
