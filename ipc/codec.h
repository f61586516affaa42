/*
 * Encodes or decodes the fields of a message. One function lists a message's fields for both
 * directions, so the two cannot disagree. Decoding checks every length and range, and its texts
 * and strings point into the input. After a failure every call does nothing.
 */
#pragma once

#include "audit/process_info.h"
#include "base/buffer.h"
#include "base/cursor.h"
#include "rules/eval.h"

struct codec {
    struct buffer *out; /* NULL when decoding */
    struct cursor in;
    bool failed;
};

/* Did decoding succeed, with no byte left over? */
MUST_USE bool codec_is_complete(const struct codec *codec);

/* Any bit pattern must be a valid value, or else the sender must be the supervisor. */
void codec_raw(struct codec *codec, void *value, size_t size);
#define CODEC_RAW(codec, value) codec_raw(codec, &(value), sizeof(value))

/* Returns `value` when encoding, and otherwise the decoded number, which is below `count`. */
unsigned codec_choice(struct codec *codec, unsigned value, unsigned count);
#define CODEC_ENUM(codec, value, count) ((value) = codec_choice(codec, value, count))
void codec_bool(struct codec *codec, bool *value);

/* Encoding keeps the first `most` bytes, and decoding refuses more. A string may be NULL. */
void codec_text(struct codec *codec, struct text *text, size_t most);
void codec_string(struct codec *codec, const char **string, size_t most);

/* Each may be zeroed, for none. A decoded host is in canonical form. */
void codec_address(struct codec *codec, struct address *address);
void codec_host(struct codec *codec, struct host *host);
void codec_destination(struct codec *codec, struct destination *to);
void codec_verdict(struct codec *codec, struct verdict *verdict);
void codec_client_socket(struct codec *codec, struct client_socket *socket);
void codec_process(struct codec *codec, struct process_info *process);
