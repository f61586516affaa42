/* The keys of a policy that hold one value. Each may be unset, and then a lower layer's stands. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

enum setting {
    SETTING_MODE,
    SETTING_INSPECT,
    SETTING_LOCKED,
    SETTING_CONNECTIONS, /* the first of the limits */
    SETTING_CONNECTIONS_PER_SECOND,
    SETTING_UPLOAD,
    SETTING_DOWNLOAD,
    SETTING_LOG,
    SETTING_MEMORY,
    SETTING_COUNT,
};

/* A zeroed one has nothing set. */
struct settings {
    bool is_set[SETTING_COUNT];
    uint64_t values[SETTING_COUNT];
    uint32_t cut_on; /* a bit for each `enum reason` */
};

extern const char *const setting_keys[SETTING_COUNT];

MUST_USE bool truth_parse(struct text text, bool *truth);

/* The default if it is unset. */
uint64_t settings_get(const struct settings *settings, enum setting setting);
void settings_set(struct settings *settings, enum setting setting, uint64_t value);
MUST_USE bool settings_parse(struct settings *settings, enum setting setting, struct text value,
                             struct error *error);
MUST_USE bool settings_parse_cut_on(struct settings *settings, struct text reason,
                                    struct error *error);
/* Puts `upper` over `settings`. Fails if those are locked and would be loosened. */
MUST_USE bool settings_overlay(struct settings *settings, const struct settings *upper,
                               struct error *error);
/* Appends those that are set, as YAML. */
void settings_serialize(const struct settings *settings, struct buffer *out);
