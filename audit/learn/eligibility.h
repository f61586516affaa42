/* Whether a site may be learnt at all. The run that visited it may have been hostile. */
#pragma once

#include "audit/learn/observed.h"

enum standing {
    STANDING_GOOD,
    STANDING_SETTLED,  /* the existing policy already allows or denies all that was tried */
    STANDING_METADATA, /* never written, not even as a comment */
    /* The rest are written as comments. */
    STANDING_INTERNAL,
    STANDING_ADDRESS,
    STANDING_ENCODED,
    STANDING_DENY_RULED,
    STANDING_MISSING,
    STANDING_LOOKED_UP,
};

/* Was there a connection or request that the existing policy does not allow? */
bool site_is_wanted(const struct site *site);
enum standing site_standing(const struct site *site);
/* Appends why a site of one of the commented standings was not learnt. */
void standing_explain(enum standing standing, const struct site *site, struct buffer *out);
