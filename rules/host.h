/* The one canonical form of a host: a lower-case ASCII name with no trailing dot, or an address. */
#pragma once

#include "base/address.h"
#include "base/buffer.h"
#include "base/error.h"

#define NAME_LENGTH_MAX 253

/* Holds a host. Equal hosts have equal `text`. */
struct host {
    struct address address; /* version 0 for a name */
    uint8_t length;
    char text[NAME_LENGTH_MAX + 1]; /* the name, or the address without brackets; ends in NUL */
};

/*
 * A host as a sandbox sent it (DNS, SNI, Host, CONNECT, SOCKS5): ASCII only, labels of letters,
 * digits, '-' and '_'; a plain dotted quad; or bracketed IPv6. Any other numeric spelling fails.
 */
MUST_USE bool host_parse(struct text text, struct host *host);
/* As host_parse, with a message. */
MUST_USE bool host_parse_ascii(struct text text, struct host *host, struct error *error);
/* HOST or HOST:PORT. With no port, *port is `default_port`, or it fails if that is 0. */
MUST_USE bool host_parse_authority(struct text text, uint16_t default_port, struct host *host,
                                   uint16_t *port);
/* "HOST:PORT", with brackets where they belong. The port is left out if it is `default_port`. */
struct authority_string {
    char text[NAME_LENGTH_MAX + sizeof "[]:65535"];
};

struct authority_string authority_format(const struct host *host, uint16_t port,
                                         uint16_t default_port);

void host_from_address(const struct address *address, struct host *host);
struct text host_text(const struct host *host);
bool host_equal(const struct host *a, const struct host *b);
/* Appends the host, in brackets if it is IPv6. */
void host_add(struct buffer *out, const struct host *host);
