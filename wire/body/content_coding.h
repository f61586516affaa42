/* A request's Content-Encoding, and undoing it. */
#pragma once

#include "wire/body/reading.h"

enum content_coding {
    CODING_UNKNOWN, /* or more than one */
    CODING_IDENTITY,
    CODING_GZIP,
    CODING_DEFLATE,
    CODING_ZSTD,
};

enum content_coding content_coding_of(const struct message *request);
/*
 * Sets `content` to that of exactly one compressed stream. Origins differ on whether they read a
 * second, so anything after the first is refused. On failure, sets the reading's fault.
 */
MUST_USE bool content_decode(struct body_reading *reading, enum content_coding coding,
                             struct text encoded, struct buffer *content);
