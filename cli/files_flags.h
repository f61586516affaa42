/* The flags that confine a run's files. */
#pragma once

#include "cli/command.h"
#include "supervisor/files/layout.h"

extern const struct flag files_flags[];

/* Call files_flags_free in every case. */
MUST_USE bool files_flags_read(const struct arguments *arguments, struct files_request *request,
                               struct error *error);
void files_flags_free(struct files_request *request);
