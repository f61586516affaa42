#include "wire/tcp_reset.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#define HEADER_WORDS 5 /* of IPv4 and of TCP, without options */
#define HEADER_SIZE (4 * HEADER_WORDS)
#define HOP_LIMIT 64

/* RFC 791, section 3.1, and RFC 8200, section 3: all that comes before the addresses. */
static void write_ip_start(uint8_t version, struct buffer *out)
{
    if (version == 4) {
        buffer_add_u32(out, (4U << 4 | HEADER_WORDS) << 24 | 2 * HEADER_SIZE);
        buffer_add_u32(out, 0);
        buffer_add_u32(out, HOP_LIMIT << 24 | IPPROTO_TCP << 16);
    } else {
        buffer_add_u32(out, 6U << 28);
        buffer_add_u32(out, HEADER_SIZE << 16 | IPPROTO_TCP << 8 | HOP_LIMIT);
    }
}

/* RFC 9293, section 3.1. `words` has the addresses and the TCP header. */
static uint16_t checksum(struct text words)
{
    uint32_t sum = IPPROTO_TCP + HEADER_SIZE;
    for (size_t i = 0; i < words.length; i++)
        sum += (uint32_t)(uint8_t)words.data[i] << (i % 2 ? 0 : 8);
    while (sum >> 16)
        sum = (sum & UINT16_MAX) + (sum >> 16);
    return (uint16_t)~sum;
}

/* RFC 9293, section 3.10.7.1. */
void tcp_reset_write(const struct refused_packet *syn, struct buffer *out)
{
    size_t size = address_size(&syn->to.address);
    write_ip_start(syn->to.address.version, out);
    size_t summed = buffer_length(out);
    buffer_add(out, (struct text){(const char *)syn->to.address.bytes, size});
    buffer_add(out, (struct text){(const char *)syn->from.address.bytes, size});
    buffer_add_u16(out, syn->to.port);
    buffer_add_u16(out, syn->from.port);
    buffer_add_u32(out, 0);
    buffer_add_u32(out, syn->tcp_sequence + 1);
    buffer_add_u16(out, HEADER_WORDS << 12 | TH_RST | TH_ACK);
    buffer_add_u16(out, 0);
    buffer_add_u16(out, checksum(text_skip(buffer_text(out), summed)));
    buffer_add_u16(out, 0);
}
