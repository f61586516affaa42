/* How the parsers fill a message. Nothing outside them needs this. */
#pragma once

#include "wire/http/message.h"

/* `size` bytes that last as long as the message, or NULL. */
MUST_USE void *arena_reserve(struct message *message, size_t size);
/* Makes *text a copy that lasts as long as the message. */
MUST_USE bool arena_keep(struct message *message, struct text *text);
/* Counts `size` bytes toward MESSAGE_HEAD_MAX. */
MUST_USE bool arena_charge(struct message *message, size_t size, struct http_fault *fault);
/* Adds a field whose text is legal and is the message's already. */
MUST_USE bool arena_append(struct message *message, struct field field, struct http_fault *fault);
/* What a field counts for: its line in HTTP/1. */
size_t arena_field_size(struct field field);

/* These fill in the fault and return false. */
bool http_refuse(struct http_fault *fault, unsigned status, const char *detail);
bool http_refuse_memory(struct http_fault *fault);
