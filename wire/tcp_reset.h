/* The packet with which a closed port answers a SYN. */
#pragma once

#include "base/buffer.h"
#include "wire/nflog.h"

#define TCP_RESET_SIZE_MAX 60

/* Appends it with its IP header, for a raw socket, which fills in the checksum of an IPv4 header.
 */
void tcp_reset_write(const struct refused_packet *syn, struct buffer *out);
