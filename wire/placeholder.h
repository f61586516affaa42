/*
 * The text that stands for a secret inside a sandbox. It is the same for the same key and name, and
 * tells nothing about the value except its well-known prefix, if it has one.
 */
#pragma once

#include "base/sha256.h"

struct placeholder {
    char text[192];
};

/* `prefix` is the policy's, of at most 64 bytes, or NULL to keep the well-known one of `value`. */
struct placeholder placeholder_make(const struct digest *key, const char *name, const char *prefix,
                                    struct text value);
/* Does `text` hold something in the form of a placeholder, of any key or any release? */
bool placeholder_form_in(struct text text);
