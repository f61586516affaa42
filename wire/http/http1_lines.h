/*
 * The lines of an HTTP/1 head or trailer section. A server's are read `tolerant`ly, as far as
 * RFC 9112 allows; they are written afresh, so a client never sees what was tolerated.
 */
#pragma once

#include "wire/http/http1.h"

/* Looks for the empty line, and gives the length of the section with it. */
MUST_USE enum parse_result http1_lines_find_end(struct http1_scan *scan, struct text input,
                                                bool tolerant, size_t *length,
                                                struct http_fault *fault);
/* Makes *lines a copy that the message owns, with what is tolerated put right. */
MUST_USE bool http1_lines_keep(struct message *message, struct text *lines, bool tolerant,
                               struct http_fault *fault);
/* Takes one line, and drops its ending. */
struct text http1_lines_next(struct text *lines);
/* Adds a field for each of the kept `lines`. */
MUST_USE bool http1_lines_add_fields(struct message *message, struct text lines, bool tolerant,
                                     struct http_fault *fault);
/* Fills in the fault and returns PARSE_BAD. */
enum parse_result http1_refuse(struct http_fault *fault, unsigned status, const char *detail);
