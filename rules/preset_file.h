/*
 * Reading the files in rules/presets/, whose keys docs/presets.md describes. For
 * this folder only.
 */
#pragma once

#include "rules/preset.h"

#define PRESET_LIST_SIZE 2048

/* Lists hold one item a line. */
struct preset_file {
    struct preset_summary summary;
    char names[16];      /* how to read what narrows it */
    char public_url[64]; /* the URL that stands for the service itself, and not a mirror */
    char url_prefix[16], url_endings[64];     /* dropped from a URL */
    char url_separators[4], url_keywords[32]; /* of a list of URLs; its items that are no URL */
    char templates[2][2][PRESET_LIST_SIZE];   /* by whether it has a mirror, and is narrowed */
};

/* In any case. The error suggests the nearest name. */
MUST_USE bool preset_file_named(struct text name, struct preset_file *file, struct error *error);
