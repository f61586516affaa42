/*
 * Requests to the kernel. It answers before the send returns, so sockets never block, and each
 * exchange reads all there is. Functions that fail leave the cause in errno.
 */
#pragma once

#include "base/address.h"

#include <libmnl/libmnl.h>

/* Room for one small request. */
struct netlink_request {
    _Alignas(struct nlmsghdr) char bytes[512];
};

typedef void netlink_reader(const struct nlmsghdr *message, void *context);

/* In the current namespace, and subscribed to the multicast `groups`. NULL on failure. */
MUST_USE struct mnl_socket *netlink_open(int protocol, unsigned groups);
/* Closes *socket unless it is NULL, and sets it to NULL. */
void netlink_close(struct mnl_socket **socket);
/* Throws away whatever waits to be read. */
void netlink_discard(int fd);

/* Starts a request with a copy of `header`. Unless it is a dump, asks for an acknowledgement. */
struct nlmsghdr *netlink_begin(struct netlink_request *request, uint16_t type, uint16_t flags,
                               const void *header, size_t header_size);
void netlink_put_address(struct nlmsghdr *message, uint16_t type, const struct address *address);

/* Sends `bytes` and gives each answer to `reader`, which may be NULL. EINTR: a dump was torn. */
MUST_USE bool netlink_exchange(struct mnl_socket *socket, struct text bytes, netlink_reader *reader,
                               void *context);
MUST_USE bool netlink_ask(struct mnl_socket *socket, const struct nlmsghdr *message,
                          netlink_reader *reader, void *context);
/* For a request whose only answer is whether it worked. */
MUST_USE bool netlink_tell(struct mnl_socket *socket, const struct nlmsghdr *message);

/* The attributes that follow a message's own header. */
struct text netlink_attributes(const struct nlmsghdr *message, size_t header_size);
/* The value of the first of that type, which may be attributes again; `data` is NULL if none. */
struct text netlink_find(struct text attributes, uint16_t type);
/* These give 0, or an address of version 0, or empty text, if it is absent or ill-sized. */
uint32_t netlink_find_u32(struct text attributes, uint16_t type);
struct address netlink_find_address(struct text attributes, uint16_t type);
struct text netlink_find_string(struct text attributes, uint16_t type);
