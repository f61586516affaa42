/* The built-in presets, which are the files in rules/presets/. */
#pragma once

#include "rules/policy.h"

struct preset_summary {
    const char *name;
    char description[160];
    char narrowing[32];    /* what may follow a colon, such as "OWNER/REPO"; empty if nothing */
    bool has_inference;    /* NAME:inference is its only narrowing, and takes a URL */
    bool takes_url;        /* NAME@URL aims it at a mirror */
    bool needs_url;        /* it has no host of its own */
    char url_command[160]; /* the client's command that prints the URL; may be empty */
};

size_t preset_count(void);
/* In order of name. `index` is below preset_count. */
MUST_USE bool preset_describe(size_t index, struct preset_summary *summary, struct error *error);
/* A policy of this one preset: NAME[:NARROWING][@URL]. */
MUST_USE struct policy *policy_from_preset(struct text preset, struct error *error);
