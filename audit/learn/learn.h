/* From logs to a policy's text. */
#pragma once

#include "audit/read/reader.h"

struct lesson {
    struct text existing; /* the policy file to add to, or empty */
    const char *path;     /* of that file, for messages */
    bool no_presets;
    /* Filled in by lesson_learn, and released by lesson_free. */
    struct buffer policy;  /* it has been loaded, so it is valid */
    struct buffer summary; /* lines for the person */
};

/* The policy in a file's text, in audit mode if asked. NULL on failure. */
MUST_USE struct policy *lesson_load(struct text text, const char *path, bool audit,
                                    struct error *error);
MUST_USE bool lesson_learn(struct lesson *lesson, struct log_input *input, struct error *error);
/* Writes the summary to stderr. */
void lesson_tell(const struct lesson *lesson);
void lesson_free(struct lesson *lesson);
