/*
 * `cut --all --hold` is saved as an empty file named `hold`. A daemon keeps one in its state
 * folder. The command also saves one for the user, which named runs and daemons that start later
 * obey.
 */
#pragma once

#include "base/error.h"

#define HOLD_WARNING \
    "sandboxes start cut, since 'postern cut --all --hold' is in force; 'postern resume --all' " \
    "ends it"

/* Makes or removes the file in `folder`. */
MUST_USE bool hold_save(const char *folder, bool held, struct error *error);
/* Also returns true after an I/O error, to fail closed. */
bool hold_is_saved(const char *folder);

/*
 * The calling user's hold is two files, both hidden from runs. All commands share the runtime
 * folder, whatever their $HOME. Only the state folder outlasts a reboot. Saving fails if it takes
 * over a second, but then continues in the background.
 */
MUST_USE bool hold_save_in_runtime_dir(struct error *error);
MUST_USE bool hold_save_in_state_dir(struct error *error);
MUST_USE bool hold_remove_for_user(struct error *error);
bool hold_is_saved_for_user(void);
