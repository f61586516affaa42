/* IP addresses, ranges and endpoints: strict parsing, formatting and comparison. */
#pragma once

#include "base/text.h"

#include <sys/socket.h>

/* Has no padding and unused bytes are zero, so it can be compared and hashed as memory. */
struct address {
    uint8_t version;   /* 4, 6, or 0 for none */
    uint8_t bytes[16]; /* network order */
};

struct address_range {
    struct address first;
    uint8_t prefix;
};

struct endpoint {
    struct address address;
    uint16_t port;
};

/* Returned by value: `address_format(&a).text` lasts to the end of the full expression. */
struct address_string {
    char text[56];
};

/* A plain dotted quad, or IPv6 without brackets or zone. No other spelling. */
MUST_USE bool address_parse(struct text text, struct address *address);
struct address_string address_format(const struct address *address);
bool address_equal(const struct address *a, const struct address *b);
size_t address_size(const struct address *address); /* 4 or 16 */
int address_family(const struct address *address);
struct address address_from_bytes(int family, const void *bytes);
struct address address_from_u32(uint32_t number);
uint32_t address_to_u32(const struct address *address); /* IPv4 only */
bool address_is_loopback(const struct address *address);

/* ADDRESS or ADDRESS/PREFIX. Bits set beyond the prefix are refused. */
MUST_USE bool range_parse(struct text text, struct address_range *range);
struct address_string range_format(const struct address_range *range); /* one address: no /N */
/* The range of that prefix length that holds `address`. */
struct address_range range_around(const struct address *address, unsigned prefix);
bool range_contains(const struct address_range *range, const struct address *address);
struct address range_last(const struct address_range *range);

/* 1 to 65535, in decimal, with no leading zero. */
MUST_USE bool port_parse(struct text text, uint16_t *port);
/* ADDR:PORT or [ADDR]:PORT; the port may be left out if `default_port` is not 0. */
MUST_USE bool endpoint_parse(struct text text, uint16_t default_port, struct endpoint *endpoint);
struct address_string endpoint_format(const struct endpoint *endpoint);
socklen_t endpoint_to_socket(const struct endpoint *endpoint, struct sockaddr_storage *storage);
/* An IPv4-mapped address, as a dual-stack socket reports, becomes plain IPv4. */
MUST_USE bool endpoint_from_socket(const struct sockaddr_storage *storage,
                                   struct endpoint *endpoint);
