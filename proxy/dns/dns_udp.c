#include "proxy/dns/dns_udp.h"

#include "proxy/dns/dns_server.h"
#include "proxy/worker.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>

#define DATAGRAMS_PER_TURN 32
#define QUESTIONS_MAX 4096

union packet_info {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(struct in6_pktinfo)) + CMSG_SPACE(sizeof(struct in_pktinfo))];
};

struct datagram {
    struct list link;
    struct sandbox *sandbox;
    struct task task;
    int fd;
    struct sockaddr_storage client;
    socklen_t client_size;
    struct address asked;
    struct question question;
};

static struct address address_asked(struct msghdr *header)
{
    for (struct cmsghdr *item = CMSG_FIRSTHDR(header); item; item = CMSG_NXTHDR(header, item)) {
        if (item->cmsg_level == IPPROTO_IP && item->cmsg_type == IP_PKTINFO)
            return address_from_bytes(AF_INET,
                                      CMSG_DATA(item) + offsetof(struct in_pktinfo, ipi_addr));
        if (item->cmsg_level == IPPROTO_IPV6 && item->cmsg_type == IPV6_PKTINFO)
            return address_from_bytes(AF_INET6,
                                      CMSG_DATA(item) + offsetof(struct in6_pktinfo, ipi6_addr));
    }
    return (struct address){0};
}

/* An answer that the socket has no room for is lost as any datagram may be, and is asked again. */
static void datagram_reply(struct datagram *datagram, const struct buffer *answer)
{
    bool is_v4 = datagram->asked.version == 4;
    size_t size = is_v4 ? sizeof(struct in_pktinfo) : sizeof(struct in6_pktinfo);
    size_t source =
        is_v4 ? offsetof(struct in_pktinfo, ipi_spec_dst) : offsetof(struct in6_pktinfo, ipi6_addr);
    union packet_info info = {.space = ""};
    info.header = (struct cmsghdr){.cmsg_len = CMSG_LEN(size),
                                   .cmsg_level = is_v4 ? IPPROTO_IP : IPPROTO_IPV6,
                                   .cmsg_type = is_v4 ? IP_PKTINFO : IPV6_PKTINFO};
    memcpy(&info.space[CMSG_LEN(source)], datagram->asked.bytes, address_size(&datagram->asked));
    struct iovec piece = {(void *)buffer_text(answer).data, buffer_length(answer)};
    struct msghdr header = {.msg_name = &datagram->client,
                            .msg_namelen = datagram->client_size,
                            .msg_iov = &piece,
                            .msg_iovlen = 1,
                            .msg_control = &info,
                            .msg_controllen = CMSG_SPACE(size)};
    if (!answer->failed)
        (void)sendmsg(datagram->fd, &header, MSG_DONTWAIT);
}

static void datagram_free(struct datagram *datagram)
{
    datagram->sandbox->question_count--;
    question_cancel(&datagram->question);
    task_cancel(&datagram->task);
    list_remove(&datagram->link);
    free(datagram);
}

static void datagram_run(struct task *task)
{
    struct datagram *datagram = CONTAINER_OF(task, struct datagram, task);
    CLEANUP(buffer_free) struct buffer answer = BUFFER(DNS_ANSWER_MAX);
    if (!question_step(&datagram->question, datagram->sandbox, task, &answer))
        return;
    datagram_reply(datagram, &answer);
    datagram_free(datagram);
}

static void datagram_start(struct datagram *received)
{
    struct sandbox *sandbox = received->sandbox;
    struct datagram *datagram =
        sandbox->question_count < QUESTIONS_MAX ? malloc(sizeof *datagram) : NULL;
    if (!datagram) {
        CLEANUP(buffer_free) struct buffer answer = BUFFER(DNS_ANSWER_MAX);
        question_turn_away(&received->question, sandbox, "too many queries are waiting", &answer);
        datagram_reply(received, &answer);
        return;
    }
    *datagram = *received;
    sandbox->question_count++;
    list_append(&sandbox->questions, &datagram->link);
    task_init(&datagram->task, &sandbox->lane, datagram_run);
    datagram_run(&datagram->task);
}

void datagrams_receive(struct sandbox *sandbox, int fd)
{
    for (int i = 0; i < DATAGRAMS_PER_TURN; i++) {
        struct datagram received = {.sandbox = sandbox, .fd = fd};
        char packet[DNS_QUERY_MAX + 1];
        union packet_info info;
        struct iovec piece = {packet, sizeof packet};
        struct msghdr header = {.msg_name = &received.client,
                                .msg_namelen = sizeof received.client,
                                .msg_iov = &piece,
                                .msg_iovlen = 1,
                                .msg_control = &info,
                                .msg_controllen = sizeof info};
        ssize_t length = recvmsg(fd, &header, MSG_DONTWAIT);
        if (length < 0)
            return;
        received.client_size = header.msg_namelen;
        received.asked = address_asked(&header);
        if (!dns_query_parse((struct text){packet, (size_t)length}, &received.question.query))
            question_log_noise(sandbox);
        else
            datagram_start(&received);
    }
}

void datagrams_drop(struct sandbox *sandbox)
{
    LIST_EACH (link, &sandbox->questions)
        datagram_free(CONTAINER_OF(link, struct datagram, link));
}
