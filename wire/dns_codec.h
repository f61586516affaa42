/* DNS queries and our answers to them (RFC 1035, RFC 6891), without TCP's length prefix. */
#pragma once

#include "base/address.h"
#include "base/buffer.h"

#define DNS_TYPE_A 1
#define DNS_TYPE_TXT 16
#define DNS_TYPE_AAAA 28
#define DNS_TYPE_SRV 33
#define DNS_CLASS_IN 1
#define DNS_QUERY_MAX 4096 /* a longer one is a format error */
#define DNS_ANSWER_MAX 512 /* over UDP; only TXT and SRV answers can be longer */
#define DNS_RECORDS_MAX 64
#define DNS_RECORDS_SIZE 4096
#define DNS_TCP_ANSWER_MAX (DNS_ANSWER_MAX + DNS_RECORDS_SIZE + 12 * DNS_RECORDS_MAX)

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

/* The TXT or SRV records of one name. Points nowhere. Start it zeroed, but for `type`. */
struct dns_records {
    uint16_t type, count;
    uint16_t ends[DNS_RECORDS_MAX]; /* where each record's RDATA ends in `data` */
    char data[DNS_RECORDS_SIZE];
};

/* Both are false if there is no room. `target` must be a host name, or empty for "no service". */
MUST_USE bool dns_records_add_srv(struct dns_records *records, uint16_t priority, uint16_t weight,
                                  uint16_t port, struct text target);
/* Adds a string of up to 255 bytes, to a new record or to the last. */
MUST_USE bool dns_records_add_txt(struct dns_records *records, bool new_record, struct text string);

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
/* An answer with these records. If it would pass `size_max`, it has none and is marked truncated.
 */
void dns_write_records(struct buffer *out, const struct dns_query *query,
                       const struct dns_records *records, uint32_t ttl, size_t size_max);
