#include "netns-setup/gateway/netlink.h"

#include "base/cursor.h"

#include <errno.h>
#include <string.h>

#define ANSWER_MAX 32768 /* the most that the kernel puts in one datagram of a dump */
#define DISCARD_MAX 4096

struct mnl_socket *netlink_open(int protocol, unsigned groups)
{
    struct mnl_socket *socket = mnl_socket_open2(protocol, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (socket && (mnl_socket_bind(socket, groups, MNL_SOCKET_AUTOPID) < 0 ||
                   mnl_socket_setsockopt(socket, NETLINK_CAP_ACK, &(int){1}, sizeof(int)) < 0))
        netlink_close(&socket);
    return socket;
}

void netlink_close(struct mnl_socket **socket)
{
    int number = errno;
    if (*socket)
        mnl_socket_close(*socket);
    *socket = NULL;
    errno = number;
}

void netlink_discard(int fd)
{
    for (int i = 0; i < DISCARD_MAX; i++)
        if (recv(fd, NULL, 0, 0) < 0 && errno != ENOBUFS)
            return;
}

struct nlmsghdr *netlink_begin(struct netlink_request *request, uint16_t type, uint16_t flags,
                               const void *header, size_t header_size)
{
    *request = (struct netlink_request){0};
    struct nlmsghdr *message = mnl_nlmsg_put_header(request->bytes);
    message->nlmsg_type = type;
    message->nlmsg_flags = NLM_F_REQUEST | flags | (flags == NLM_F_DUMP ? 0 : NLM_F_ACK);
    memcpy(mnl_nlmsg_put_extra_header(message, header_size), header, header_size);
    return message;
}

void netlink_put_address(struct nlmsghdr *message, uint16_t type, const struct address *address)
{
    mnl_attr_put(message, type, address_size(address), address->bytes);
}

struct outcome {
    bool finished;
    int number; /* the first failure */
};

static void take_answer(const struct nlmsghdr *message, struct outcome *outcome,
                        netlink_reader *reader, void *context)
{
    int status = 0;
    if (message->nlmsg_type == NLMSG_ERROR || message->nlmsg_type == NLMSG_DONE) {
        outcome->finished = true;
        if (mnl_nlmsg_get_payload_len(message) >= sizeof status)
            memcpy(&status, mnl_nlmsg_get_payload(message), sizeof status);
    } else if (reader) {
        reader(message, context);
    }
    if (message->nlmsg_flags & NLM_F_DUMP_INTR)
        status = -EINTR;
    if (status < 0 && outcome->number == 0)
        outcome->number = -status;
}

bool netlink_exchange(struct mnl_socket *socket, struct text bytes, netlink_reader *reader,
                      void *context)
{
    /* With an explicit address, as here, the kernel goes by the sender's capabilities alone. */
    if (mnl_socket_sendto(socket, bytes.data, bytes.length) < 0)
        return false;
    _Alignas(struct nlmsghdr) char answers[ANSWER_MAX];
    struct outcome outcome = {0};
    int left;
    while ((left = (int)mnl_socket_recvfrom(socket, answers, sizeof answers)) > 0)
        for (const struct nlmsghdr *message = (const void *)answers; mnl_nlmsg_ok(message, left);
             message = mnl_nlmsg_next(message, &left))
            take_answer(message, &outcome, reader, context);

    if (errno != EAGAIN) {
        outcome.number = errno;
        netlink_discard(mnl_socket_get_fd(socket));
    }
    errno = outcome.number || outcome.finished ? outcome.number : EPROTO;
    return errno == 0;
}

bool netlink_ask(struct mnl_socket *socket, const struct nlmsghdr *message, netlink_reader *reader,
                 void *context)
{
    struct text bytes = {(const char *)message, message->nlmsg_len};
    return netlink_exchange(socket, bytes, reader, context);
}

bool netlink_tell(struct mnl_socket *socket, const struct nlmsghdr *message)
{
    return netlink_ask(socket, message, NULL, NULL);
}

struct text netlink_attributes(const struct nlmsghdr *message, size_t header_size)
{
    struct text payload = {mnl_nlmsg_get_payload(message), mnl_nlmsg_get_payload_len(message)};
    return text_skip(payload, NLMSG_ALIGN(header_size));
}

struct text netlink_find(struct text attributes, uint16_t type)
{
    struct cursor cursor = cursor_over(attributes);
    struct nlattr header;
    struct text bytes;
    while (cursor_bytes(&cursor, sizeof header, &bytes)) {
        memcpy(&header, bytes.data, sizeof header);
        if (header.nla_len < sizeof header ||
            !cursor_bytes(&cursor, header.nla_len - sizeof header, &bytes))
            break;
        if ((header.nla_type & NLA_TYPE_MASK) == type)
            return bytes;
        if (!cursor_skip(&cursor, NLA_ALIGN(bytes.length) - bytes.length))
            break;
    }
    return (struct text){0};
}

uint32_t netlink_find_u32(struct text attributes, uint16_t type)
{
    struct text value = netlink_find(attributes, type);
    uint32_t number = 0;
    if (value.length == sizeof number)
        memcpy(&number, value.data, sizeof number);
    return number;
}

struct address netlink_find_address(struct text attributes, uint16_t type)
{
    struct text value = netlink_find(attributes, type);
    if (value.length != 4 && value.length != 16)
        return (struct address){0};
    return address_from_bytes(value.length == 4 ? AF_INET : AF_INET6, value.data);
}

struct text netlink_find_string(struct text attributes, uint16_t type)
{
    struct text value = netlink_find(attributes, type);
    return text_split(&value, '\0');
}
