/* Hosts and URLs as people type them. What a sandbox sends goes through rules/host.h instead. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "rules/eval.h"

#define PORT_HTTP 80
#define PORT_HTTPS 443

/* As host_parse, but an international name becomes punycode. */
MUST_USE bool host_parse_typed(struct text text, struct host *host, struct error *error);
/* Appends the host, in brackets if it is IPv6. */
void host_add(struct buffer *out, const struct host *host);
/* What is spoken on a port when no scheme says: HTTP on 80, TLS on 443, any bytes elsewhere. */
enum protocol protocol_of_port(uint16_t port);
/* "tcp", "https" or "http". */
const char *protocol_scheme(enum protocol protocol);

struct url {
    struct destination to;
    struct text path; /* borrowed; without query and fragment, and "/" if there was none */
    bool has_scheme, has_credentials, websocket;
};

/* [SCHEME://][USER@]HOST[:PORT][/PATH]. With neither scheme nor port it is HTTPS. */
MUST_USE bool url_parse(struct text text, struct url *url, struct error *error);
