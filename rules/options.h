/* The keys of a policy that hold one value. Each may be unset, and then a lower layer's value
 * applies. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

enum policy_option {
    OPTION_MODE,
    OPTION_INSPECT,
    OPTION_LOCKED,
    OPTION_CONNECTIONS, /* the first of the limits */
    OPTION_CONNECTIONS_PER_SECOND,
    OPTION_UPLOAD,
    OPTION_DOWNLOAD,
    OPTION_LOG,
    OPTION_MEMORY,
    OPTION_COUNT,
};

/* Zeroed, no option is set. */
struct policy_options {
    bool is_set[OPTION_COUNT];
    uint64_t values[OPTION_COUNT];
    uint32_t cut_on; /* a bit for each `enum reason` */
};

extern const char *const option_keys[OPTION_COUNT];

MUST_USE bool options_parse_bool(struct text text, bool *truth);

/* Returns the option's default if it is unset. */
uint64_t options_get(const struct policy_options *options, enum policy_option option);
void options_set(struct policy_options *options, enum policy_option option, uint64_t value);
MUST_USE bool options_parse(struct policy_options *options, enum policy_option option,
                            struct text value, struct error *error);
MUST_USE bool options_parse_cut_on(struct policy_options *options, struct text reason,
                                   struct error *error);
/* Puts `upper` over `options`. Fails if `options` is locked and `upper` would loosen it. */
MUST_USE bool options_overlay(struct policy_options *options, const struct policy_options *upper,
                              struct error *error);
/* Appends the options that are set, as YAML. */
void options_serialize(const struct policy_options *options, struct buffer *out);
