/* DNS queries and our answers to them (RFC 1035, RFC 6891), without TCP's length prefix. */
#pragma once

#include "base/address.h"
#include "base/buffer.h"

#define DNS_TYPE_A 1
#define DNS_TYPE_AAAA 28
#define DNS_CLASS_IN 1
#define DNS_QUERY_MAX 4096 /* a longer one is a format error */
#define DNS_ANSWER_MAX 512 /* no answer is longer, so none is ever truncated */

enum dns_code {
    DNS_NOERROR = 0,
    DNS_FORMERR = 1,
    DNS_SERVFAIL = 2,
    DNS_NXDOMAIN = 3,
    DNS_NOTIMP = 4,
    DNS_BADVERS = 16,
};

/* All that an answer needs. Points nowhere, so it can be copied. */
struct dns_query {
    enum dns_code fault; /* unless DNS_NOERROR, answer with this and judge nothing */
    uint16_t id, flags, type, class;
    bool edns;
    uint8_t labels_length; /* 0 if no question could be read */
    uint8_t labels[255];   /* the name as it was sent */
};

struct dns_name {
    size_t length;
    char text[4 * 255];
};

/* False if the packet deserves no answer: it is shorter than a header, or is itself a response. */
MUST_USE bool dns_query_parse(struct text packet, struct dns_query *query);
/*
 * The name in the client's case, without the last dot; "." for the root. Within a label, all but
 * letters, digits, '-' and '_' becomes \DDD, which is in no host name. The text lives in *name.
 */
struct text dns_query_name(const struct dns_query *query, struct dns_name *name);

/* An answer with no records. */
void dns_write_empty(struct buffer *out, const struct dns_query *query, enum dns_code code);
/* An answer with one A record, or AAAA for an IPv6 address. */
void dns_write_address(struct buffer *out, const struct dns_query *query,
                       const struct address *address, uint32_t ttl);
