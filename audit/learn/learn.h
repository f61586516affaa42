/* Turns logs into a policy's text. It opens no file but the logs. */
#pragma once

#include "audit/read/reader.h"

#define LEARN_SUMMARY_MAX (8 * 1024 * 1024)

struct learn_job {
    struct text existing; /* the policy file to add to, or empty */
    const char *path;     /* of that file, for messages */
    bool no_presets;
    /* Filled in by learn_job_run, and released by learn_job_free. */
    struct buffer policy;  /* the new text, checked by loading it */
    struct buffer summary; /* lines for the user */
};

/* Parses a policy file's text, and sets audit mode if asked. NULL on failure. */
MUST_USE struct policy *learn_load_policy(struct text text, const char *path, bool audit,
                                          struct error *error);
MUST_USE bool learn_job_run(struct learn_job *job, struct log_input *input, struct error *error);
/* For a result that another process made: fails unless it is the existing policy with more rules.
 */
MUST_USE bool learn_job_check(const struct learn_job *job, struct error *error);
/* Writes the summary to stderr. */
void learn_job_print_summary(const struct learn_job *job);
void learn_job_free(struct learn_job *job);
