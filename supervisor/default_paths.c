#include "supervisor/default_paths.h"

#include "audit/state_dir.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_ours(const char *folder)
{
    struct stat status;
    return folder && folder[0] == '/' && stat(folder, &status) == 0 && status.st_uid == geteuid();
}

bool default_runtime_dir(struct path *path, struct error *error)
{
    const char *session = getenv("XDG_RUNTIME_DIR");
    /* Root of a user namespace, as under `podman unshare`, does not own /run. */
    if (geteuid() == 0 && is_ours("/run"))
        return path_format(path, error, "/run/postern");
    if (is_ours(session))
        return path_format(path, error, "%s/postern", session);
    return state_dir_path(path->text, error);
}

bool default_daemon_socket(struct path *path, struct error *error)
{
    const char *chosen = getenv("POSTERN_CONTROL");
    struct path runtime;
    if (chosen && chosen[0])
        return path_absolute(path, chosen, error);
    return default_runtime_dir(&runtime, error) &&
           path_format(path, error, "%s/control.sock", runtime.text);
}

bool default_socket_state(struct path *path, const struct path *socket, struct error *error)
{
    return path_format(path, error, "%s.state", socket->text);
}

bool default_run_sockets(struct path *path, struct error *error)
{
    struct path runtime;
    return default_runtime_dir(&runtime, error) &&
           path_format(path, error, "%s/named", runtime.text);
}

bool default_run_socket(struct path *path, const char *name, struct error *error)
{
    struct path folder;
    return default_run_sockets(&folder, error) &&
           path_format(path, error, "%s/%s.sock", folder.text, name);
}
