/* The supervisor's side of the log: opens it, and adds its own records without ever blocking. */
#pragma once

#include "base/text.h"
#include "supervisor/waitgroup.h"

#include <ev.h>
#include <jansson.h>

#define LOGBOOK_QUEUE_MAX (8 * 1024 * 1024)
#define LOGBOOK_WAIT_SECONDS 5

/* Borrows `path`, which is NULL for stdout. Makes the file, with mode 0600, if need be. */
MUST_USE struct logbook *logbook_open(struct ev_loop *loop, const char *path, struct error *error);
void logbook_close(struct logbook *logbook);

enum logbook_place {
    LOGBOOK_IN_PLACE,
    LOGBOOK_RENAMED,
    LOGBOOK_DELETED,
};

/* Does the path still lead to the file that is open? Anything but a file is always in place. */
enum logbook_place logbook_place(const struct logbook *logbook);
/* On failure the old file stays in use. `only_file` refuses a symbolic link, pipe or device. */
MUST_USE bool logbook_reopen(struct logbook *logbook, bool only_file, struct error *error);
/* Makes every write to logbook_fd fail, so that records queue up until logbook_reopen. */
MUST_USE bool logbook_refuse_writes(struct logbook *logbook);
int logbook_fd(const struct logbook *logbook);
bool logbook_is_file(const struct logbook *logbook);

/* Writes a record, or queues it while the log takes none. Fails if the queue is full. */
MUST_USE bool logbook_write(struct logbook *logbook, struct text identity, uint64_t seq,
                            const char *event, const json_t *fields, struct error *error);
/* Holds `job` until nothing is queued. Fails it on a write error, or if the reader stalls. */
void logbook_await(struct logbook *logbook, struct waitgroup *job);
/* Why records are waiting, as an error number, or 0. */
int logbook_fault(const struct logbook *logbook);
