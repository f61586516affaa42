/* What a person is told about a refusal or a failure: on stderr, and in the reply to a request. */
#pragma once

#include "proxy/log/decision.h"

#define NOTICE_LENGTH_MAX (16 * 1024)

/* One line of printable ASCII with no newline: "denied DESTINATION: why; what to do". */
void notice_describe(const struct entry *entry, struct buffer *out);
/* The flag that would allow it. False, with nothing added, if there is none. */
MUST_USE bool notice_flag(const struct entry *entry, struct buffer *out);

/* Both pass it to the supervisor if the sandbox has someone watching, as far as there is room. */
void notice_entry(struct sandbox *sandbox, const struct entry *entry);
void notice_warning(struct sandbox *sandbox, const char *key, const char *text);
