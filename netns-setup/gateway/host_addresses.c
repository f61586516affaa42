#include "netns-setup/gateway/host_addresses.h"

#include "base/buffer.h"
#include "netns-setup/gateway/netlink.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

/* The kernel interrupts a dump if an address changes meanwhile, and changes come in bursts. */
#define DUMP_ATTEMPTS 64
#define DUMP_PAUSE_MS 30

int host_addresses_watch(struct error *error)
{
    CLEANUP(netlink_close)
    struct mnl_socket *socket =
        netlink_open(NETLINK_ROUTE, RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR);
    int fd = socket ? fcntl(mnl_socket_get_fd(socket), F_DUPFD_CLOEXEC, 0) : -1;
    if (fd < 0)
        error_system(error, "cannot watch this machine's addresses");
    return fd;
}

static void collect(const struct nlmsghdr *message, void *found)
{
    struct address address = rtnl_parse_address(message);
    if (address.version)
        buffer_add(found, (struct text){(const char *)&address, sizeof address});
}

static bool dump_addresses(struct buffer *found)
{
    CLEANUP(netlink_close) struct mnl_socket *socket = netlink_open(NETLINK_ROUTE, 0);
    for (int attempt = 0; socket && attempt < DUMP_ATTEMPTS; attempt++) {
        buffer_truncate(found, 0);
        if (rtnl_dump(socket, RTM_GETADDR, collect, found))
            return true;
        if (errno != EINTR)
            break;
        (void)poll(NULL, 0, attempt ? DUMP_PAUSE_MS : 0);
        errno = EINTR;
    }
    return false;
}

static int address_order(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct address));
}

bool host_addresses_read(int watch, struct address **addresses, size_t *count, struct error *error)
{
    CLEANUP(buffer_free) struct buffer found = BUFFER(HOST_ADDRESSES_MAX * sizeof **addresses);
    *addresses = NULL;
    *count = 0;
    netlink_discard(watch);
    if (!dump_addresses(&found))
        return error_system(error, "cannot list this machine's addresses");
    if (found.failed)
        return error_set(error, "cannot keep this machine's addresses: over %d, or out of memory",
                         HOST_ADDRESSES_MAX);
    size_t total = buffer_length(&found) / sizeof **addresses;
    if (total == 0)
        return true;
    struct address *list = calloc(total, sizeof *list);
    if (!list)
        return error_memory(error);
    memcpy(list, buffer_text(&found).data, total * sizeof *list);
    qsort(list, total, sizeof *list, address_order);
    for (size_t i = 0; i < total; i++)
        if (*count == 0 || !address_equal(&list[i], &list[*count - 1]))
            list[(*count)++] = list[i];
    *addresses = list;
    return true;
}
