/* The server's side of SOCKS5 (RFC 1928): CONNECT, without authentication. Does no I/O. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"
#include "rules/host.h"

#define SOCKS5_VERSION 5 /* a client's first byte */

enum socks5_reply {
    SOCKS5_SUCCEEDED = 0,
    SOCKS5_FAILED = 1,
    SOCKS5_NOT_ALLOWED = 2,
    SOCKS5_HOST_UNREACHABLE = 4,
    SOCKS5_REFUSED = 5,
    SOCKS5_BAD_COMMAND = 7,
    SOCKS5_BAD_ADDRESS_TYPE = 8,
};

struct socks5_request {
    struct host host;
    uint16_t port;
    /* After PARSE_BAD: the reply to send, and a constant string for the log. */
    enum socks5_reply reply;
    const char *fault;
};

/*
 * `input` may hold part of the message, or more than the message. On PARSE_DONE, *used is the
 * message's length. A greeting is bad unless it offers "no authentication".
 */
MUST_USE enum parse_result socks5_parse_greeting(struct text input, size_t *used);
MUST_USE enum parse_result socks5_parse_request(struct text input, struct socks5_request *request,
                                                size_t *used);

void socks5_write_choice(struct buffer *out, bool accepted);
/* The bound address is always 0.0.0.0:0: the client must not learn the host's address. */
void socks5_write_reply(struct buffer *out, enum socks5_reply reply);
