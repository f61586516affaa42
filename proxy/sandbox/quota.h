/* What can stop traffic that the rules allow: a cut, a limit, or a log that cannot be written. */
#pragma once

#include "proxy/sandbox/sandbox.h"

enum direction {
    UPLOAD, /* out of the sandbox */
    DOWNLOAD,
};

/* A denial and the words for it, or neither. */
struct objection {
    bool raised;
    enum reason reason;
    const char *detail;
};

/* Before any look-up, connection or request is allowed. */
MUST_USE struct objection quota_check(struct sandbox *sandbox);
/* For a connection that has just arrived, and is already counted as open. */
MUST_USE struct objection quota_check_arrival(struct sandbox *sandbox);
/* May it have one more socket? It can never take so many that none are left for the others. */
MUST_USE struct objection quota_check_socket(const struct sandbox *sandbox);
/* How many more bytes may go that way. */
uint64_t quota_left(const struct sandbox *sandbox, enum direction direction);
const char *quota_detail(enum direction direction);

static inline struct objection objection_limit(const char *detail)
{
    return (struct objection){true, REASON_LIMIT, detail};
}
