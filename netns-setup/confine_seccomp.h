/* Seccomp filters, written as tables. */
#pragma once

#include "base/error.h"

#include <seccomp.h>

#undef EV_NONE /* from <elf.h>; libev uses the same name */

struct call_rule {
    int call;
    struct scmp_arg_cmp when[3]; /* all must hold; unused ones are zero */
};

#define CALL(name) .call = SCMP_SYS(name)
/* The kernel ignores the upper half of an int, so a filter must too. */
#define INT_IS(index, value) \
    { \
        (index), SCMP_CMP_MASKED_EQ, UINT32_MAX, (value) \
    }
#define BITS_ARE(index, mask, value) \
    { \
        (index), SCMP_CMP_MASKED_EQ, (mask), (value) \
    }

struct call_group {
    uint32_t action; /* SCMP_ACT_... */
    const struct call_rule *rules;
    size_t count;
};

struct call_filter {
    uint32_t otherwise;
    bool with_32_bit; /* the same rules for this machine's 32-bit ABI, which otherwise kills */
    const struct call_group *groups;
    size_t group_count;
};

/* Needs no_new_privs. */
MUST_USE bool call_filter_load(const struct call_filter *filter, struct error *error);
/* The same. *listener receives the calls whose action is SCMP_ACT_NOTIFY, or is negative. */
MUST_USE bool call_filter_listen(const struct call_filter *filter, int *listener,
                                 struct error *error);
