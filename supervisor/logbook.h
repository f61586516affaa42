/* Opens the log, and notices when it is renamed or deleted. Only monitors write to it. */
#pragma once

#include "audit/sink.h"
#include "base/error.h"

struct logbook {
    const char *path; /* NULL for stdout */
    struct sink sink;
};

/* Borrows `path`. Makes the file, with mode 0600, if need be. */
MUST_USE struct logbook *logbook_open(const char *path, struct error *error);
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
bool logbook_is_file(const struct logbook *logbook);
/* Adds the log's name and a remedy to a monitor's reason for not writing it. Returns false. */
bool logbook_explain(const struct logbook *logbook, struct error *error);
