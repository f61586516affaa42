/* A record as one line for people. */
#pragma once

#include "audit/read/log_record.h"

/* Appends the line and its newline. All that comes from the log is made printable ASCII. */
void pretty_record(const struct log_record *record, bool colour, struct buffer *out);
