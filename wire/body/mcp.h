/* The JSON-RPC messages that an MCP client posts, and the errors that refuse them. */
#pragma once

#include "wire/body/strict_json.h"

#define MCP_BATCH_MAX 1000

/* Adds an action for each message that is not a response. On failure, sets the reading's fault. */
MUST_USE bool mcp_read(struct body_reading *reading, const struct message *head, json_t *body);
/* Appends an error for each request that was read, or one with a null id if there was none. */
void mcp_refuse(const struct body_reading *reading, struct text message, const char *reason,
                struct buffer *out);
