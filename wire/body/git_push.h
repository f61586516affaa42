/* The commands that start a git push, and the report that refuses them: gitprotocol-pack(5). */
#pragma once

#include "wire/body/reading.h"

/*
 * `bytes` is all that has arrived, and `ended` says that no more will. Each call goes on where the
 * last one stopped. PARSE_DONE comes at the flush packet after the commands: the rest is unread.
 */
MUST_USE enum parse_result git_push_read(struct body_reading *reading, struct text bytes,
                                         bool ended);

/* Appends why one ref was not updated, in printable ASCII. */
typedef void git_push_explainer(void *context, struct action action, struct buffer *out);
/* Appends a report that rejects every ref. The client must have asked for one. */
void git_push_refuse(const struct body_reading *reading, git_push_explainer *explain, void *context,
                     struct buffer *out);
