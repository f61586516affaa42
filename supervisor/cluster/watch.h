/* Remembers which files a policy was read from, to tell when it should be read again. */
#pragma once

#include "base/hashmap.h"
#include "supervisor/sandbox/layers.h"

/* Zeroed, it watches nothing. */
struct watch {
    struct hashmap files;
    bool incomplete; /* a file could not be noted, so it always counts as changed */
};

/* Call it before reading the file, which need not exist. */
void watch_add(struct watch *watch, const char *path);
/* Reads a layer and its secrets, and adds their files, also when it fails. */
MUST_USE struct policy_layer *watch_read(struct watch *watch, json_t *sources, struct error *error);
/* Does any path lead to something other than when it was added? */
bool watch_changed(const struct watch *watch);
void watch_free(struct watch *watch);
