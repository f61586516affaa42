/* The flags of `postern run` that have keys under `files` and `run` in a policy. */
#pragma once

#include "cli/command.h"
#include "supervisor/files/layout.h"

#include <jansson.h>

extern const struct flag files_flags[], workload_flags[];

/* Adds the flags of both lists to a policy's sources, as if its file had their keys. */
MUST_USE bool workload_flags_add_sources(const struct arguments *arguments, json_t *sources,
                                         struct error *error);

/* Call files_flags_free in every case. */
MUST_USE bool files_flags_read(const struct arguments *arguments, struct files_request *request,
                               struct error *error);
void files_flags_free(struct files_request *request);
