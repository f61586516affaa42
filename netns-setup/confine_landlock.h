/* Landlock, with the constants that distributions' headers do not have yet. */
#pragma once

#include "base/error.h"

/* The first ABI version that has each. */
#define LANDLOCK_ABI_SCOPES 6
#define LANDLOCK_ABI_UNIX_SOCKETS 9

#define LANDLOCK_RIGHT_READ (UINT64_C(3) << 2) /* files and folders */
#define LANDLOCK_RIGHT_REFER (UINT64_C(1) << 13)
#define LANDLOCK_RIGHT_RESOLVE_UNIX (UINT64_C(1) << 16)

struct landlock_grant {
    const char *path;
    uint64_t rights;
};

/* 0 if this kernel has no Landlock, or has it turned off. */
int landlock_abi(void);
/* Every right over files that this kernel can withhold. */
uint64_t landlock_all_rights(void);
/*
 * Withholds `rights` except at and below the granted paths, and, where the kernel can, signals
 * and abstract sockets that lead to other processes than this one and its descendants. With no
 * Landlock it does nothing, so it is never the only guard. Needs no_new_privs.
 */
MUST_USE bool landlock_confine(uint64_t rights, const struct landlock_grant *grants,
                               size_t grant_count, struct error *error);
