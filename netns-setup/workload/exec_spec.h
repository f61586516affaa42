/*
 * The exec spec: the command's arguments, environment and files, which the supervisor writes to a
 * memfd for init. The format is binary because arguments need not be UTF-8.
 */
#pragma once

#include "base/cursor.h"
#include "base/error.h"
#include "base/text.h"
#include "netns-setup/workload/user.h"
#include "netns-setup/workload/workload.h"

struct exec_item {
    enum exec_item_kind {
        EXEC_ARGUMENT,
        EXEC_VARIABLE,
        EXEC_FILE_NAME, /* followed by its content, then its targets */
        EXEC_FILE_CONTENT,
        EXEC_FILE_TARGET,
    } kind;
    struct text value; /* a NUL follows it */
};

MUST_USE bool exec_spec_write(int fd, const struct workload_launch *launch,
                              const struct workload_user *user, struct error *error);
/* Maps the file for the life of the process. */
MUST_USE bool exec_spec_read(int fd, struct text *launch, struct error *error);
MUST_USE bool exec_spec_next(struct cursor *cursor, struct exec_item *item);
/* Executes the command. Otherwise returns an exit status, which is 0 if the spec has no command. */
MUST_USE int exec_spec_execute(struct text launch, struct error *error);
