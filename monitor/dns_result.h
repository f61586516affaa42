/* The outcome of looking up a name, with its addresses in the order that they are tried. */
#pragma once

#include "base/address.h"

#define ANSWER_ADDRESSES_MAX 16 /* half of them for each family, if it has as many */

enum dns_result_kind {
    DNS_RESULT_FAILED,
    DNS_RESULT_NOT_FOUND,
    DNS_RESULT_FOUND,
};

struct dns_result {
    enum dns_result_kind kind;
    const char *detail; /* a constant, unless found */
    int ttl;
    size_t count;
    struct address addresses[ANSWER_ADDRESSES_MAX]; /* families by turns, as RFC 8305 section 4 */
};

/* Orders and bounds a list of addresses. */
void dns_result_fill(struct dns_result *result, const struct address *addresses, size_t count,
                     int ttl);
/* Moves that address, if the answer has it, to `place`. The others keep their order. */
void dns_result_move(struct dns_result *result, struct address address, size_t place);
