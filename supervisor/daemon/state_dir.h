/* The daemon's own folders: claiming one, and removing one that a sandbox may have written in. */
#pragma once

#include "base/error.h"

#define FOLDER_DEPTH_MAX 64

/*
 * Makes the folder if need be, checks that only this user can write there, and locks it. Returns
 * the lock, or -1.
 */
MUST_USE int state_dir_claim(const char *path, struct error *error);
/* Follows no symbolic link, and enters no other file system. True if it is gone. */
MUST_USE bool state_dir_remove(const char *path);
