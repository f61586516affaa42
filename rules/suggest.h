/*
 * What would allow something that was refused. Hosts, methods and paths may be hostile: the output
 * is one line of printable ASCII, and a suggested rule never covers more than the denied attempt.
 * All append to `out`; check `out->failed`.
 */
#pragma once

#include "base/buffer.h"
#include "rules/eval.h"

#define ADVICE_LENGTH_MAX 8192

/*
 * The narrowest rule that allows `to`, and `request` unless that is NULL. Port 0 stands for a
 * look-up, and gives the name alone. False, with nothing added, if no rule can allow it.
 */
MUST_USE bool suggest_rule(const struct destination *to, const struct request_info *request,
                           struct buffer *out);

struct refusal {
    struct verdict verdict;
    const struct destination *to;       /* port 0 for a look-up; NULL if unknown */
    const struct request_info *request; /* or NULL */
    const struct address *address;      /* what the name resolved to, or NULL */
};

/*
 * Why, and what to do, with no newline and no full stop, for any reason. It does not repeat the
 * destination: "no rule allows it; to allow it, add --allow 'GET https://h/p'".
 */
void suggest_line(const struct refusal *refusal, struct buffer *out);
/* The flag alone, quoted for a shell. False, with nothing added, if no flag would help. */
MUST_USE bool suggest_flag(const struct refusal *refusal, struct buffer *out);

/* Quotes the word for a shell, if it needs that. */
void suggest_shell_word(struct buffer *out, struct text word);
/* One segment of a path, as a rule must spell it to match that segment and no other. */
void suggest_path_segment(struct text segment, struct buffer *out);
