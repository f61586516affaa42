/*
 * Finds the CA files that the user's and the system's configuration of git, pip and similar tools
 * name. Postern's variables override those settings, so its bundle must include the files. The
 * configuration is only read as text, and a repository's own configuration is never read.
 */
#pragma once

#include "base/common.h"

/* `variable` is the environment variable that overrides the setting. */
typedef void client_config_fn(void *context, const char *variable, const char *path);

/* Calls `found` for each setting. Skips unreadable files. Fails only if memory runs out. */
MUST_USE bool client_config_find_ca_files(client_config_fn *found, void *context);
