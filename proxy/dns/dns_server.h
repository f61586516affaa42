/* Gate 1: answers one DNS query from a sandbox. The query itself goes no further. */
#pragma once

#include "proxy/dial/lookup.h"
#include "wire/dns_codec.h"

/* Start it zeroed, with `query` and `over_tcp` filled in. */
struct question {
    struct dns_query query;
    bool over_tcp;
    struct host name; /* what is judged: without a prefix such as _http._tcp */
    bool has_prefix;
    bool judged;
    struct lookup lookup;
};

/*
 * True once the answer is in `out`. Until then `owner` is scheduled when it is
 * worth calling again.
 */
MUST_USE bool question_step(struct question *question, struct sandbox *sandbox, struct task *owner,
                            struct buffer *out);
/* Answers SERVFAIL, and logs that a limit was the cause. */
void question_turn_away(struct question *question, struct sandbox *sandbox, const char *detail,
                        struct buffer *out);
/* Call when done with a question, whether or not it was answered. */
void question_cancel(struct question *question);
/* Logs something sent to port 53 that is no query at all. */
void question_log_noise(struct sandbox *sandbox);
