/*
 * What the user is told about a denial or a failure: on stderr, and in the reply to a request.
 * Each function appends printable ASCII with no newline.
 */
#pragma once

#include "audit/log_decision.h"

#define DENY_MESSAGE_MAX (16 * 1024)

/* "denied DESTINATION: why; what to do", or "could not reach DESTINATION: why". */
void deny_message(const struct log_decision *decision, struct buffer *out);
void deny_message_destination(const struct log_decision *decision, struct buffer *out);
/* The flag that would allow it. False, with nothing added, if there is none. */
MUST_USE bool deny_message_flag(const struct log_decision *decision, struct buffer *out);
