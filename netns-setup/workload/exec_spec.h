/* A workload_launch on its way to init, in a memory file. Arguments need not be UTF-8. */
#pragma once

#include "base/cursor.h"
#include "netns-setup/workload/userns.h"
#include "netns-setup/workload/workload.h"

struct launch_item {
    enum launch_kind {
        LAUNCH_ARGUMENT,
        LAUNCH_VARIABLE,
        LAUNCH_FILE_NAME, /* then its content, then its covers */
        LAUNCH_FILE_CONTENT,
        LAUNCH_FILE_COVER,
    } kind;
    struct text value; /* a NUL follows it */
};

MUST_USE bool launch_write(int fd, const struct workload_launch *launch,
                           const struct identity *identity, struct error *error);
/* Maps the file for the life of the process. */
MUST_USE bool launch_read(int fd, struct text *launch, struct error *error);
MUST_USE bool launch_next(struct cursor *cursor, struct launch_item *item);
/* The items of one kind, ending in NULL, in an array from malloc; or NULL. */
MUST_USE char **launch_strings(struct text launch, enum launch_kind kind);
