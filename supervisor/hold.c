#include "supervisor/hold.h"

#include "audit/state_dir.h"
#include "base/file.h"
#include "supervisor/default_paths.h"

#include <errno.h>
#include <unistd.h>

bool hold_save(const char *folder, bool held, struct error *error)
{
    struct path path;
    if (!path_format(&path, error, "%s/hold", folder))
        return false;
    if (held)
        return dir_make(folder, 0700, error) &&
               file_replace(path.text, TEXT(""), 0600, true, error);
    return unlink(path.text) == 0 || !hold_is_saved(folder) ||
           error_system(error, "cannot remove %s", path.text);
}

bool hold_is_saved(const char *folder)
{
    struct path path;
    struct error ignored;
    return path_format(&path, &ignored, "%s/hold", folder) &&
           (access(path.text, F_OK) == 0 ||
            (errno != ENOENT && errno != ENOTDIR && errno != EACCES));
}

/*
 * The runtime folder is the one that the command shares with all that it can reach, whatever their
 * $HOME. Only the state folder outlasts a reboot. Both are hidden from runs.
 */
bool hold_save_for_user(bool held, struct error *error)
{
    struct path runtime, state;
    struct error no_home;
    return default_runtime_dir(&runtime, error) && hold_save(runtime.text, held, error) &&
           (!state_dir_path(state.text, &no_home) || hold_save(state.text, held, error));
}

bool hold_is_saved_for_user(void)
{
    struct path folder;
    struct error none;
    return (default_runtime_dir(&folder, &none) && hold_is_saved(folder.text)) ||
           (state_dir_path(folder.text, &none) && hold_is_saved(folder.text));
}
