#include "netns-setup/workload/exec_spec.h"

#include "base/file.h"
#include "base/hashmap.h"
#include "netns-setup/workload/host_sockets.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define EXEC_SPEC_MAX (128 * 1024 * 1024)
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

/* A shorter secret could occur inside another value by chance, so it must match a whole value. */
#define SECRET_DISTINCTIVE_LENGTH 8

/* Matched in any letter case, alone or after a tool's prefix, as in CARGO_HTTP_PROXY. */
static const char *const proxy_names[] = {
    "http_proxy",  "https_proxy", "ftp_proxy",  "all_proxy",        "no_proxy",
    "socks_proxy", "rsync_proxy", "grpc_proxy", "npm_config_proxy", "npm_config_noproxy",
    "pip_proxy",   "yarn_proxy",  NULL,
};

static const char *const basic_names[] = {
    "PATH", "HOME", "USER", "LOGNAME", "TERM", "LANG", "LC_ALL", "TZ", NULL,
};

static void item_add(struct buffer *out, enum exec_item_kind kind, struct text value)
{
    buffer_add_byte(out, (uint8_t)kind);
    buffer_add_u32(out, (uint32_t)value.length);
    buffer_add(out, value);
    buffer_add_byte(out, 0);
}

static struct text name_of(const char *entry)
{
    return (struct text){entry, strcspn(entry, "=")};
}

static bool listed(const char *const *list, struct text name)
{
    for (; list && *list; list++)
        if (text_equal(text_of(*list), name))
            return true;
    return false;
}

static bool names_proxy(struct text name)
{
    for (const char *const *known = proxy_names; *known; known++) {
        size_t prefix = name.length - size_min(name.length, strlen(*known));
        if (text_equal_nocase(text_skip(name, prefix), text_of(*known)) &&
            (prefix == 0 || name.data[prefix - 1] == '_'))
            return true;
    }
    return false;
}

static bool holds_secret(const struct workload_launch *launch, struct text value)
{
    for (const char *const *each = launch->secrets; each && *each; each++) {
        struct text secret = text_of(*each);
        if (secret.length < SECRET_DISTINCTIVE_LENGTH
                ? secret.length && text_equal(value, secret)
                : text_find_text(value, secret) < value.length)
            return true;
    }
    return false;
}

static bool inherited(const struct workload_launch *launch, const char *entry)
{
    struct text name = name_of(entry);
    struct text value = text_skip(text_of(entry), name.length + 1);
    if (listed(launch->withhold, name) || holds_secret(launch, value))
        return false;
    if (listed(launch->keep, name))
        return true;
    if (!launch->clear_env)
        return !names_proxy(name);
    return listed(basic_names, name) || host_sockets_names_passed(launch->sockets, value);
}

/* Ignores a name that is already in `seen`. */
static void variable_add(struct buffer *out, struct hashmap *seen, const char *entry)
{
    struct text name = name_of(entry);
    if (!entry[name.length] || hashmap_get(seen, name))
        return;
    item_add(out, EXEC_VARIABLE, text_of(entry));
    out->failed |= !hashmap_put(seen, name, seen);
}

/* In order of precedence. */
static void environment_add(struct buffer *out, const struct workload_launch *launch,
                            const struct workload_user *user)
{
    struct hashmap seen = {0};
    CLEANUP(path_list_free) struct path_list login = {0};
    if (user->other_user) {
        path_list_add(&login, "HOME=%s", user->home);
        path_list_add(&login, "USER=%s", user->name);
        path_list_add(&login, "LOGNAME=%s", user->name);
    }
    for (const char *const *entry = launch->set; entry && *entry; entry++)
        variable_add(out, &seen, *entry);
    for (const char *const *entry = launch->keep; entry && *entry; entry++)
        variable_add(out, &seen, *entry);
    for (size_t i = 0; i < login.count; i++)
        if (!listed(launch->keep, name_of(login.items[i])))
            variable_add(out, &seen, login.items[i]);
    for (char **entry = environ; entry && *entry; entry++)
        if (inherited(launch, *entry))
            variable_add(out, &seen, *entry);
    hashmap_free(&seen, NULL);
    out->failed |= login.failed;
}

static void arguments_add(struct buffer *out, const struct workload_launch *launch)
{
    for (size_t i = 0; launch->argv && launch->argv[i]; i++) {
        item_add(out, EXEC_ARGUMENT, text_of(launch->argv[i]));
        if (holds_secret(launch, text_of(launch->argv[i])))
            warn_user("argument %zu of the command holds a secret's real value; to pass the "
                      "placeholder, leave the variable to a shell inside: sh -c '... $NAME'",
                      i);
    }
}

static void file_add(struct buffer *out, const struct workload_file *file)
{
    item_add(out, EXEC_FILE_NAME, text_of(file->name));
    item_add(out, EXEC_FILE_CONTENT, file->content);
    for (const char *const *path = file->covers; path && *path; path++)
        item_add(out, EXEC_FILE_TARGET, text_of(*path));
}

static bool database_add(struct buffer *out, const char *path,
                         bool (*compose)(const struct workload_user *, struct buffer *),
                         const struct workload_user *user)
{
    CLEANUP(buffer_free) struct buffer content = BUFFER(USER_DATABASE_MAX);
    if (!compose(user, &content))
        return false;
    if (buffer_length(&content))
        file_add(out, &(struct workload_file){basename(path), buffer_text(&content),
                                              (const char *[]){path, NULL}});
    return true;
}

bool exec_spec_write(int fd, const struct workload_launch *launch, const struct workload_user *user,
                     struct error *error)
{
    CLEANUP(buffer_free) struct buffer out = BUFFER(EXEC_SPEC_MAX);
    arguments_add(&out, launch);
    environment_add(&out, launch, user);
    for (size_t i = 0; i < launch->file_count; i++)
        file_add(&out, &launch->files[i]);
    if (!database_add(&out, "/etc/passwd", user_passwd_file, user) ||
        !database_add(&out, "/etc/group", user_group_file, user) || out.failed)
        return error_memory(error);
    return file_write_fd(fd, buffer_text(&out)) ||
           error_system(error, "cannot pass the command to the sandbox");
}

bool exec_spec_read(int fd, struct text *launch, struct error *error)
{
    struct stat status;
    if (fstat(fd, &status) != 0)
        return error_system(error, "cannot read the command");
    size_t size = (size_t)status.st_size;
    *launch = (struct text){size ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0) : NULL, size};
    return launch->data != MAP_FAILED || error_system(error, "cannot read the command");
}

bool exec_spec_next(struct cursor *cursor, struct exec_item *item)
{
    uint8_t kind;
    struct cursor value;
    if (!cursor_u8(cursor, &kind))
        return false;
    INVARIANT(cursor_vector(cursor, 4, &value) && cursor_skip(cursor, 1));
    *item = (struct exec_item){(enum exec_item_kind)kind, value.rest};
    return true;
}

/* Returns a NULL-terminated array from malloc, or NULL. */
static char **items_of_kind(struct text launch, enum exec_item_kind kind)
{
    struct exec_item item;
    size_t count = 0;
    for (struct cursor cursor = cursor_over(launch); exec_spec_next(&cursor, &item);)
        count += item.kind == kind;
    char **strings = calloc(count + 1, sizeof *strings);
    count = 0;
    for (struct cursor cursor = cursor_over(launch); strings && exec_spec_next(&cursor, &item);)
        if (item.kind == kind)
            strings[count++] = (char *)item.value.data;
    return strings;
}

/* execvp also fails with EACCES when it could not search a folder of PATH. */
static bool on_path(const char *name)
{
    for (struct text rest = text_of(getenv("PATH")); rest.length;) {
        struct text dir = text_split(&rest, ':');
        char path[PATH_MAX];
        (void)snprintf(path, sizeof path, "%.*s%s%s", TEXT_ARGUMENTS(dir), dir.length ? "/" : "",
                       name);
        if (access(path, F_OK) == 0)
            return true;
    }
    return false;
}

static int explain_failure(const char *name, struct error *error)
{
    error_system(error, "cannot run %s", name);
    if (!strchr(name, '/') && !on_path(name)) {
        error_set(error, "%s: command not found; check its spelling and PATH", name);
        return EXIT_NOT_FOUND;
    }
    return error->number == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

/*
 * Signals that the caller ignores stay ignored, as under nohup. SIGPIPE and SIGXFSZ are reset
 * because Postern itself ignores them.
 */
static void reset_signals(void)
{
    sigset_t none;
    sigemptyset(&none);
    (void)signal(SIGPIPE, SIG_DFL);
    (void)signal(SIGXFSZ, SIG_DFL);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

int exec_spec_execute(struct text launch, struct error *error)
{
    environ = items_of_kind(launch, EXEC_VARIABLE);
    char **arguments = environ ? items_of_kind(launch, EXEC_ARGUMENT) : NULL;
    if (!arguments) {
        error_memory(error);
        return WORKLOAD_SETUP_FAILED;
    }
    int status = EXIT_SUCCESS;
    if (arguments[0]) {
        reset_signals();
        execvp(arguments[0], arguments);
        status = explain_failure(arguments[0], error);
    }
    free(arguments);
    return status;
}
