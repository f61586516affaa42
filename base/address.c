#include "base/address.h"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>

size_t address_size(const struct address *address)
{
    return address->version == 4 ? 4 : 16;
}

int address_family(const struct address *address)
{
    return address->version == 4 ? AF_INET : AF_INET6;
}

struct address address_from_bytes(int family, const void *bytes)
{
    struct address address = {.version = family == AF_INET ? 4 : 6};
    memcpy(address.bytes, bytes, address_size(&address));
    return address;
}

struct address address_from_u32(uint32_t number)
{
    number = htonl(number);
    return address_from_bytes(AF_INET, &number);
}

uint32_t address_to_u32(const struct address *address)
{
    uint32_t number;
    memcpy(&number, address->bytes, sizeof number);
    return ntohl(number);
}

bool address_equal(const struct address *a, const struct address *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}

bool address_is_loopback(const struct address *address)
{
    if (address->version == 4)
        return address->bytes[0] == 127;
    return address->version == 6 && memcmp(address->bytes, &in6addr_loopback, 16) == 0;
}

/* inet_pton, unlike inet_aton, takes only four decimal parts with no leading zeros. */
bool address_parse(struct text text, struct address *address)
{
    char string[INET6_ADDRSTRLEN] = "";
    uint8_t bytes[16];
    if (text.length == 0 || text.length >= sizeof string || text_has(text, '\0'))
        return false;
    memcpy(string, text.data, text.length);
    int family = text_has(text, ':') ? AF_INET6 : AF_INET;
    if (inet_pton(family, string, bytes) != 1)
        return false;
    *address = address_from_bytes(family, bytes);
    return true;
}

struct address_string address_format(const struct address *address)
{
    struct address_string string = {""};
    if (address->version == 6)
        inet_ntop(AF_INET6, address->bytes, string.text, sizeof string.text);
    /* IPv4 is formatted here: every log record has an address, and inet_ntop uses slow sprintf. */
    for (size_t i = 0, at = 0; address->version == 4 && i < 4; i++) {
        uint8_t part = address->bytes[i];
        if (i)
            string.text[at++] = '.';
        if (part >= 100)
            string.text[at++] = (char)('0' + part / 100);
        if (part >= 10)
            string.text[at++] = (char)('0' + part / 10 % 10);
        string.text[at++] = (char)('0' + part % 10);
    }
    return string;
}

/* Which bits of byte `index` lie inside the prefix. */
static uint8_t prefix_mask(unsigned prefix, size_t index)
{
    size_t bits = prefix > index * 8 ? size_min(prefix - index * 8, 8) : 0;
    return (uint8_t)(0xff00 >> bits);
}

struct address_range range_around(const struct address *address, unsigned prefix)
{
    struct address_range range = {*address, (uint8_t)prefix};
    for (size_t i = 0; i < address_size(address); i++)
        range.first.bytes[i] &= prefix_mask(prefix, i);
    return range;
}

struct address range_last(const struct address_range *range)
{
    struct address last = range->first;
    for (size_t i = 0; i < address_size(&last); i++)
        last.bytes[i] |= (uint8_t)~prefix_mask(range->prefix, i);
    return last;
}

bool range_contains(const struct address_range *range, const struct address *address)
{
    if (range->first.version != address->version)
        return false;
    for (size_t i = 0; i * 8 < range->prefix; i++)
        if ((address->bytes[i] & prefix_mask(range->prefix, i)) != range->first.bytes[i])
            return false;
    return true;
}

bool range_parse(struct text text, struct address_range *range)
{
    bool has_prefix = text_has(text, '/');
    struct address address;
    if (!address_parse(text_split(&text, '/'), &address))
        return false;
    uint64_t prefix = address_size(&address) * 8;
    if (has_prefix && !text_to_number(text, prefix, &prefix))
        return false;
    *range = range_around(&address, (unsigned)prefix);
    return address_equal(&range->first, &address);
}

struct address_string range_format(const struct address_range *range)
{
    struct address_string string = address_format(&range->first);
    size_t used = strlen(string.text);
    if (range->prefix < address_size(&range->first) * 8)
        (void)snprintf(string.text + used, sizeof string.text - used, "/%u", range->prefix);
    return string;
}

bool port_parse(struct text text, uint16_t *port)
{
    uint64_t number;
    if (text_starts(text, TEXT("0")) || !text_to_number(text, UINT16_MAX, &number))
        return false;
    *port = (uint16_t)number;
    return true;
}

bool endpoint_parse(struct text text, uint16_t default_port, struct endpoint *endpoint)
{
    endpoint->port = default_port;
    if (address_parse(text, &endpoint->address))
        return default_port != 0;
    bool bracketed = text_starts(text, TEXT("["));
    size_t end = text_find(text, bracketed ? ']' : ':');
    if (end == text.length ||
        !address_parse(text_skip(text_head(text, end), bracketed), &endpoint->address) ||
        bracketed != (endpoint->address.version == 6))
        return false;
    struct text rest = text_skip(text, end + bracketed);
    if (rest.length == 0)
        return default_port != 0;
    return text_starts(rest, TEXT(":")) && port_parse(text_skip(rest, 1), &endpoint->port);
}

struct address_string endpoint_format(const struct endpoint *endpoint)
{
    struct address_string string;
    bool bracketed = endpoint->address.version == 6;
    (void)snprintf(string.text, sizeof string.text, "%s%.45s%s:%u", bracketed ? "[" : "",
                   address_format(&endpoint->address).text, bracketed ? "]" : "", endpoint->port);
    return string;
}

socklen_t endpoint_to_socket(const struct endpoint *endpoint, struct sockaddr_storage *storage)
{
    *storage = (struct sockaddr_storage){0};
    if (endpoint->address.version == 4) {
        struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = htons(endpoint->port)};
        memcpy(&v4.sin_addr, endpoint->address.bytes, sizeof v4.sin_addr);
        memcpy(storage, &v4, sizeof v4);
        return sizeof v4;
    }
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_port = htons(endpoint->port)};
    memcpy(&v6.sin6_addr, endpoint->address.bytes, sizeof v6.sin6_addr);
    memcpy(storage, &v6, sizeof v6);
    return sizeof v6;
}

bool endpoint_from_socket(const struct sockaddr_storage *storage, struct endpoint *endpoint)
{
    if (storage->ss_family == AF_INET) {
        struct sockaddr_in v4;
        memcpy(&v4, storage, sizeof v4);
        *endpoint =
            (struct endpoint){address_from_bytes(AF_INET, &v4.sin_addr), ntohs(v4.sin_port)};
        return true;
    }
    if (storage->ss_family != AF_INET6)
        return false;
    struct sockaddr_in6 v6;
    memcpy(&v6, storage, sizeof v6);
    endpoint->port = ntohs(v6.sin6_port);
    endpoint->address = IN6_IS_ADDR_V4MAPPED(&v6.sin6_addr)
                            ? address_from_bytes(AF_INET, &v6.sin6_addr.s6_addr[12])
                            : address_from_bytes(AF_INET6, &v6.sin6_addr);
    return true;
}
