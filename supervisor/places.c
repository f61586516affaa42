#include "supervisor/places.h"

#include "audit/state.h"
#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool path_format(struct path *path, struct error *error, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    int length = vsnprintf(path->text, sizeof path->text, format, values);
    va_end(values);
    return (length >= 0 && length < PATH_MAX) ||
           error_set(error, "the path %.80s... is too long; choose a shorter one", path->text);
}

bool path_absolute(struct path *path, const char *given, struct error *error)
{
    if (given[0] == '\0')
        return error_set(error, "an empty path names no file");
    if (given[0] == '/')
        return path_format(path, error, "%s", given);
    struct path here;
    if (!getcwd(here.text, sizeof here.text))
        return error_system(error, "cannot find the working folder, which %s is in", given);
    return path_format(path, error, "%s/%s", here.text, given);
}

struct path path_parent(const struct path *path)
{
    struct path parent = *path;
    char *slash = strrchr(parent.text, '/');
    INVARIANT(slash);
    slash[slash == parent.text] = '\0';
    return parent;
}

bool name_check(const char *name, struct error *error)
{
    struct text text = text_of(name);
    bool plain = text.length > 0 && text.length <= TENANT_NAME_MAX;
    for (size_t i = 0; plain && i < text.length; i++)
        plain = ascii_is_letter(name[i]) || ascii_is_digit(name[i]) ||
                (i > 0 && strchr("._-", name[i]));
    return plain ||
           error_set(error,
                     "'%.*s' cannot be a sandbox's name; use up to %d letters, digits, "
                     "'.', '_' and '-', starting with a letter or digit",
                     TEXT_ARGUMENTS(text_head(text, TENANT_NAME_MAX + 1)), TENANT_NAME_MAX);
}

static bool is_ours(const char *folder)
{
    struct stat status;
    return folder && folder[0] == '/' && stat(folder, &status) == 0 && status.st_uid == geteuid();
}

bool place_runtime(struct path *path, struct error *error)
{
    const char *session = getenv("XDG_RUNTIME_DIR");
    /* Root of a user namespace, as under `podman unshare`, does not own /run. */
    if (geteuid() == 0 && is_ours("/run"))
        return path_format(path, error, "/run/postern");
    if (is_ours(session))
        return path_format(path, error, "%s/postern", session);
    return state_folder(path->text, error);
}

bool place_daemon_socket(struct path *path, struct error *error)
{
    const char *chosen = getenv("POSTERN_CONTROL");
    struct path runtime;
    if (chosen && chosen[0])
        return path_absolute(path, chosen, error);
    return place_runtime(&runtime, error) &&
           path_format(path, error, "%s/control.sock", runtime.text);
}

bool place_run_sockets(struct path *path, struct error *error)
{
    struct path runtime;
    return place_runtime(&runtime, error) && path_format(path, error, "%s/named", runtime.text);
}

bool place_run_socket(struct path *path, const char *name, struct error *error)
{
    struct path folder;
    return place_run_sockets(&folder, error) &&
           path_format(path, error, "%s/%s.sock", folder.text, name);
}
