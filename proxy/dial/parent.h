/* Speaks to the parent proxy. */
#pragma once

#include "base/error.h"
#include "monitor/host_net.h"
#include "proxy/flow/conn.h"
#include "wire/http/http1.h"

/* "HOST:PORT", with brackets where they belong. The port is left out if it is `usual_port`. */
struct authority_string {
    char text[NAME_LENGTH_MAX + sizeof "[]:65535"];
};

struct authority_string authority_format(const struct host *host, uint16_t port,
                                         uint16_t usual_port);

void parent_send_connect(const struct parent *parent, struct conn *conn, const struct host *host,
                         uint16_t port);
/* On PARSE_BAD, *status is the parent's, or 0 if it gave none. */
MUST_USE enum parse_result parent_read_reply(struct conn *conn, struct http1_scan *scan,
                                             unsigned *status);
/* The log's `error`, and the words, for such a status. */
const char *parent_error_code(unsigned status);
void parent_describe_refusal(enum parent_dial mode, unsigned status, struct error *error);
