/* Speaks to the parent proxy. */
#pragma once

#include "base/error.h"
#include "proxy/dial/network.h"
#include "proxy/http/http1.h"
#include "proxy/loop/link.h"

/* "HOST:PORT", with brackets where they belong. The port is left out if it is `usual_port`. */
struct authority_string {
    char text[NAME_LENGTH_MAX + sizeof "[]:65535"];
};

struct authority_string authority_format(const struct host *host, uint16_t port,
                                         uint16_t usual_port);

void parent_send_connect(const struct parent *parent, struct link *link, const struct host *host,
                         uint16_t port);
/* On PARSE_BAD, *status is the parent's, or 0 if it gave none, and `error` has the words. */
MUST_USE enum parse_result parent_read_reply(struct link *link, struct http1_scan *scan,
                                             unsigned *status, struct error *error);
/* The log's `error` for a status that the parent gave, or for 0. */
const char *parent_error_code(unsigned status);
/* Words for a status that the parent gave. */
void parent_describe_refusal(unsigned status, struct error *error);
