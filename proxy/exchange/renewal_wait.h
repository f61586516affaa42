/*
 * What a proxy knows of its secrets' renewals. A request that uses a secret waits while a new value
 * is awaited, and fails once the value has expired. The supervisor decides how long that wait is.
 * `names` is a request's secrets, with commas between.
 */
#pragma once

#include "base/cursor.h"
#include "base/error.h"
#include "ipc/command.h"

/* Zeroed, no secret is renewed and none expires. */
struct renewal_wait {
    size_t count;
    struct awaited_secret *all;
    uint64_t unanswered; /* REPORT_RENEW messages */
};

/* Then wake the requests that wait. */
MUST_USE bool renewal_wait_update(struct renewal_wait *wait, const struct renewals_command *command,
                                  struct error *error);
/* PARSE_DONE if the request may be sent, PARSE_MORE if it must wait, or PARSE_BAD with `error`. */
MUST_USE enum parse_result renewal_wait_check(struct renewal_wait *wait, struct channel *supervisor,
                                              struct text names, struct error *error);
/* The origin answered 401 to a request that was sent at `sent_us`. */
void renewal_wait_refused(struct renewal_wait *wait, struct channel *supervisor, struct text names,
                          uint64_t sent_us);
