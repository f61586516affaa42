/* A policy in the five lines that a security review asks for. */
#pragma once

#include "rules/policy.h"

/* Appends them, as they hold for `postern run`. Deny rules are counted, but take nothing away. */
void policy_describe(const struct policy *policy, struct buffer *out);
