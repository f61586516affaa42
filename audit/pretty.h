/* A record as one line for people. */
#pragma once

#include "audit/read/log_record.h"

/* Appends the line and its newline. All that comes from the log is made printable ASCII. */
void pretty_entry(const struct entry *entry, bool colour, struct buffer *out);
