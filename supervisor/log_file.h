/* Opens the log, and notices when it is renamed or deleted. Only monitors write to it. */
#pragma once

#include "audit/sink.h"
#include "base/error.h"

struct log_file {
    const char *path; /* NULL for stdout */
    struct sink sink;
};

/* Borrows `path`. Makes the file, with mode 0600, if need be. */
MUST_USE struct log_file *log_file_open(const char *path, struct error *error);
void log_file_close(struct log_file *log_file);

enum log_file_place {
    LOG_FILE_IN_PLACE,
    LOG_FILE_RENAMED,
    LOG_FILE_DELETED,
};

/* Does the path still lead to the open file? A pipe, socket or device always counts as in place. */
enum log_file_place log_file_place(const struct log_file *log_file);
/* On failure the old file stays in use. `only_file` refuses a symbolic link, pipe or device. */
MUST_USE bool log_file_reopen(struct log_file *log_file, bool only_file, struct error *error);
bool log_file_is_file(const struct log_file *log_file);
/* Adds the log's name and a remedy to a monitor's reason for not writing it. Returns false. */
bool log_file_explain(const struct log_file *log_file, struct error *error);
