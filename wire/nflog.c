#include "wire/nflog.h"

#include "base/cursor.h"
#include "wire/netlink_attr.h"

#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_log.h>
#include <linux/netlink.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>

const char *refusal_set_name(enum refusal_set set)
{
    static const char *const names[] = {
        [REFUSAL_OTHER] = "other",
        [REFUSAL_METADATA] = "metadata",
        [REFUSAL_INTERNAL] = "internal",
        [REFUSAL_PORT] = "port",
    };
    return names[set];
}

struct protocol_string refusal_protocol_name(const struct refused_packet *refusal)
{
    uint8_t icmp = refusal->to.address.version == 4 ? IPPROTO_ICMP : IPPROTO_ICMPV6;
    if (refusal->protocol == IPPROTO_TCP)
        return (struct protocol_string){"tcp"};
    if (refusal->protocol == IPPROTO_UDP)
        return (struct protocol_string){"udp"};
    if (refusal->protocol == icmp)
        return (struct protocol_string){"icmp"};
    struct protocol_string number;
    (void)snprintf(number.text, sizeof number.text, "%u", refusal->protocol);
    return number;
}

static bool read_addresses(struct cursor *packet, int family, struct refused_packet *refusal)
{
    size_t size = family == AF_INET ? 4 : 16;
    struct text from;
    struct text to;
    if (!cursor_bytes(packet, size, &from) || !cursor_bytes(packet, size, &to))
        return false;
    refusal->from.address = address_from_bytes(family, from.data);
    refusal->to.address = address_from_bytes(family, to.data);
    return true;
}

static void read_port(struct cursor *transport, struct refused_packet *refusal)
{
    bool has_ports = refusal->protocol == IPPROTO_TCP || refusal->protocol == IPPROTO_UDP;
    if (!has_ports || !cursor_u16(transport, &refusal->from.port) ||
        !cursor_u16(transport, &refusal->to.port))
        refusal->to.port = 0;
    else if (refusal->protocol == IPPROTO_TCP && !cursor_u32(transport, &refusal->tcp_sequence))
        refusal->tcp_sequence = 0;
}

/* RFC 791, section 3.1. The first byte has been read. */
static bool read_ipv4(struct cursor *packet, size_t header_words, struct refused_packet *refusal)
{
    uint16_t fragment;
    if (header_words < 5 || !cursor_skip(packet, 5) || !cursor_u16(packet, &fragment) ||
        !cursor_skip(packet, 1) || !cursor_u8(packet, &refusal->protocol) ||
        !cursor_skip(packet, 2) || !read_addresses(packet, AF_INET, refusal))
        return false;
    if ((fragment & 0x1fff) == 0 && cursor_skip(packet, (header_words - 5) * 4))
        read_port(packet, refusal);
    return true;
}

/* RFC 8200, section 4. False if the header is no extension, or what follows it is not here. */
static bool skip_extension(struct cursor *packet, uint8_t *protocol)
{
    uint8_t kind = *protocol;
    uint8_t length;
    uint16_t fragment;
    if (kind != IPPROTO_HOPOPTS && kind != IPPROTO_ROUTING && kind != IPPROTO_DSTOPTS &&
        kind != IPPROTO_FRAGMENT)
        return false;
    if (cursor_u8(packet, protocol) && cursor_u8(packet, &length) &&
        cursor_u16(packet, &fragment) &&
        (kind == IPPROTO_FRAGMENT ? fragment >> 3 == 0 && cursor_skip(packet, 4)
                                  : cursor_skip(packet, (size_t)length * 8 + 4)))
        return true;
    *packet = (struct cursor){0};
    return false;
}

/* RFC 8200, section 3. The first byte has been read. */
static bool read_ipv6(struct cursor *packet, struct refused_packet *refusal)
{
    if (!cursor_skip(packet, 5) || !cursor_u8(packet, &refusal->protocol) ||
        !cursor_skip(packet, 1) || !read_addresses(packet, AF_INET6, refusal))
        return false;
    while (skip_extension(packet, &refusal->protocol))
        continue;
    read_port(packet, refusal);
    return true;
}

static bool read_packet(struct text bytes, struct refused_packet *refusal)
{
    struct cursor packet = cursor_over(bytes);
    uint8_t first;
    if (!cursor_u8(&packet, &first))
        return false;
    if (first >> 4 == 4)
        return read_ipv4(&packet, first & 0x0f, refusal);
    return first >> 4 == 6 && read_ipv6(&packet, refusal);
}

static enum refusal_set set_named(struct text prefix)
{
    for (enum refusal_set set = 0; set < REFUSAL_SET_COUNT; set++)
        if (text_equal(prefix, text_of(refusal_set_name(set))))
            return set;
    return REFUSAL_OTHER;
}

bool nflog_parse(struct text datagram, struct nflog_entry *entry)
{
    struct nlmsghdr header;
    if (datagram.length < sizeof header)
        return false;
    memcpy(&header, datagram.data, sizeof header);
    if (header.nlmsg_type != (NFNL_SUBSYS_ULOG << 8 | NFULNL_MSG_PACKET) ||
        header.nlmsg_len > datagram.length)
        return false;

    struct text attributes =
        text_skip(text_head(datagram, header.nlmsg_len), sizeof header + sizeof(struct nfgenmsg));
    struct cursor sequence = cursor_over(netlink_find(attributes, NFULA_SEQ));
    struct text prefix = netlink_find_string(attributes, NFULA_PREFIX);
    bool is_held = text_ends(prefix, TEXT(REFUSAL_HELD_SUFFIX));
    *entry = (struct nflog_entry){
        .refusal = {.set = set_named(text_split(&prefix, '-')), .count = 1, .is_held = is_held}};
    return cursor_u32(&sequence, &entry->sequence) &&
           read_packet(netlink_find(attributes, NFULA_PAYLOAD), &entry->refusal);
}
