#include "monitor/dns_result.h"

void dns_result_fill(struct dns_result *result, const struct address *addresses, size_t count,
                     int ttl)
{
    *result =
        (struct dns_result){.kind = count ? DNS_RESULT_FOUND : DNS_RESULT_NOT_FOUND, .ttl = ttl};
    size_t next[2] = {0, 0};
    while (result->count < ANSWER_ADDRESSES_MAX && (next[0] < count || next[1] < count)) {
        for (size_t turn = 0; turn < 2; turn++) {
            while (next[turn] < count && addresses[next[turn]].version != (turn ? 4 : 6))
                next[turn]++;
            if (next[turn] < count && result->count < ANSWER_ADDRESSES_MAX)
                result->addresses[result->count++] = addresses[next[turn]++];
        }
    }
}

void dns_result_move(struct dns_result *result, struct address address, size_t place)
{
    struct address *addresses = result->addresses;
    size_t at = 0;
    while (at < result->count && !address_equal(&addresses[at], &address))
        at++;
    if (at == result->count)
        return;
    INVARIANT(place < result->count);
    for (; at > place; at--)
        addresses[at] = addresses[at - 1];
    for (; at < place; at++)
        addresses[at] = addresses[at + 1];
    addresses[place] = address;
}
