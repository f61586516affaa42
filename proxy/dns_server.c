#include "proxy/dns_server.h"

#include "wire/dns_codec.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

/* A stand-in never changes, but a new policy should take effect soon, and show in the log. */
#define ANSWER_TTL 60
#define DATAGRAMS_PER_TURN 32
#define UDP_QUERIES_MAX 4096
#define TCP_LENGTH_SIZE 2

struct client_query {
    struct dns_query query;
    struct host name; /* what is judged: without a prefix such as _http._tcp */
    struct client_socket socket;
    struct monitor_call call;
};

struct udp_query {
    struct list link;
    struct proxy *proxy;
    struct task task;
    int fd;
    struct sockaddr_storage client;
    socklen_t client_size;
    struct address asked;
    struct client_query query;
};

union packet_info {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(struct in6_pktinfo)) + CMSG_SPACE(sizeof(struct in_pktinfo))];
};

/* A client caches NXDOMAIN, and tries again after SERVFAIL. */
static enum dns_code code_of_denial(struct verdict denial)
{
    return denial.reason == REASON_LIMIT || denial.reason == REASON_CUT ? DNS_SERVFAIL
                                                                        : DNS_NXDOMAIN;
}

/* For a query that the monitor is not asked about. */
static void deny(struct proxy *proxy, const struct client_query *asked, struct verdict verdict,
                 const char *detail, struct buffer *out)
{
    const struct dns_query *query = &asked->query;
    struct dns_name spelled;
    /* Clients try reverse look-ups, and do well without an answer. */
    struct log_decision record = {.event = EVENT_DNS,
                                  .verdict = verdict,
                                  .to.host = asked->name,
                                  .detail = detail,
                                  .socket = asked->socket,
                                  .uncounted = asked->name.length && query->type == DNS_TYPE_AAAA,
                                  .quiet = verdict.reason == REASON_UNSUPPORTED};
    if (!asked->name.length && query->labels_length)
        record.unparsed = dns_query_name(query, &spelled);
    proxy_log(proxy, &record, NULL);
    dns_write_empty(out, query, query->fault ? query->fault : code_of_denial(verdict));
}

static void log_noise(struct proxy *proxy)
{
    proxy_log(proxy,
              &(struct log_decision){.event = EVENT_DNS,
                                     .verdict = verdict_deny(REASON_BAD_REQUEST),
                                     .detail = "what was sent to port 53 is not a DNS query"},
              NULL);
}

/*
 * Sets the name, unless the query is not for one, and returns the prefix, which points into
 * `whole`. A query such as SRV _http._tcp.NAME, which apt sends, is about NAME (RFC 8552).
 */
static struct text read_name(struct client_query *asked, struct host *whole)
{
    const struct dns_query *query = &asked->query;
    struct dns_name spelled;
    struct host bare;
    asked->name = (struct host){0};
    if (query->fault || !host_parse(dns_query_name(query, &spelled), whole) ||
        whole->address.version)
        return TEXT("");
    struct text rest = host_text(whole);
    while (query->type != DNS_TYPE_A && query->type != DNS_TYPE_AAAA &&
           text_starts(rest, TEXT("_")))
        text_split(&rest, '.');
    asked->name = host_parse(rest, &bare) && !bare.address.version ? bare : *whole;
    return text_head(host_text(whole), (size_t)(whole->length - asked->name.length));
}

/* Returns true if the answer is in `out`, and false if the monitor has been asked. */
static bool query_begin(struct proxy *proxy, struct client_query *asked, const char *limit,
                        struct buffer *out)
{
    const struct dns_query *query = &asked->query;
    struct host whole;
    struct text prefix = read_name(asked, &whole);
    struct text name = host_text(&asked->name);
    const char *detail = limit;
    struct verdict admitted =
        limit ? verdict_deny(REASON_LIMIT)
              : proxy_admit(proxy, (struct verdict){.decision = DECISION_ALLOW}, &detail);
    proxy_note_traffic(proxy);
    if (!name.length) {
        deny(proxy, asked, verdict_deny(REASON_BAD_REQUEST), "the query is not for a host name",
             out);
    } else if (text_ends(name, TEXT("." GATEWAY_SEARCH_DOMAIN))) {
        /* The client also asks for the name without this domain, and that query is judged. */
        dns_write_empty(out, query, DNS_NXDOMAIN);
    } else if (query->class != DNS_CLASS_IN || text_ends(name, TEXT(".in-addr.arpa")) ||
               text_ends(name, TEXT(".ip6.arpa"))) {
        deny(proxy, asked, verdict_deny(REASON_UNSUPPORTED), "only forward look-ups are answered",
             out);
    } else if (admitted.reason == REASON_LIMIT &&
               (limit || verdict_passes(policy_judge_name(proxy->policy, &asked->name)))) {
        deny(proxy, asked, admitted, detail, out);
    } else {
        struct proxy_request request = {
            .type = REQUEST_LOOKUP,
            .lookup = {asked->name, query->type, query->id, prefix, .socket = asked->socket}};
        proxy->traffic->lost += !monitor_call(&proxy->monitor, &asked->call, &request);
        return false;
    }
    return true;
}

static void query_answer(struct proxy *proxy, struct client_query *asked, size_t size_max,
                         struct buffer *out)
{
    const struct monitor_reply *reply = &asked->call.reply;
    const struct dns_query *query = &asked->query;
    if (!verdict_passes(reply->verdict))
        dns_write_empty(out, query, code_of_denial(reply->verdict));
    else if (reply->error)
        dns_write_empty(out, query,
                        strcmp(reply->error, "not-found") == 0 ? DNS_NXDOMAIN : DNS_SERVFAIL);
    else if (reply->records.length == sizeof(struct dns_records))
        dns_write_records(out, query, (const void *)reply->records.data, ANSWER_TTL, size_max);
    else if (!reply->address.version)
        dns_write_empty(out, query, DNS_NOERROR);
    else if (reply->is_own_address || fake_ips_set(&proxy->fake_ips, &asked->name, &reply->address))
        dns_write_address(out, query, &reply->address, ANSWER_TTL);
    else
        deny(proxy, asked, verdict_deny(REASON_LIMIT), "the proxy is out of memory", out);
    monitor_call_end(&asked->call);
}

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
static void udp_reply(struct udp_query *udp, const struct buffer *answer)
{
    bool is_v4 = udp->asked.version == 4;
    size_t size = is_v4 ? sizeof(struct in_pktinfo) : sizeof(struct in6_pktinfo);
    size_t source =
        is_v4 ? offsetof(struct in_pktinfo, ipi_spec_dst) : offsetof(struct in6_pktinfo, ipi6_addr);
    union packet_info info = {.space = ""};
    info.header = (struct cmsghdr){.cmsg_len = CMSG_LEN(size),
                                   .cmsg_level = is_v4 ? IPPROTO_IP : IPPROTO_IPV6,
                                   .cmsg_type = is_v4 ? IP_PKTINFO : IPV6_PKTINFO};
    memcpy(&info.space[CMSG_LEN(source)], udp->asked.bytes, address_size(&udp->asked));
    struct iovec piece = {(void *)buffer_text(answer).data, buffer_length(answer)};
    struct msghdr header = {.msg_name = &udp->client,
                            .msg_namelen = udp->client_size,
                            .msg_iov = &piece,
                            .msg_iovlen = 1,
                            .msg_control = &info,
                            .msg_controllen = CMSG_SPACE(size)};
    if (!answer->failed)
        (void)sendmsg(udp->fd, &header, MSG_DONTWAIT);
}

static void udp_query_free(struct udp_query *udp)
{
    udp->proxy->dns_query_count--;
    monitor_call_end(&udp->query.call);
    task_cancel(&udp->task);
    list_remove(&udp->link);
    free(udp);
}

static void udp_query_run(struct task *task)
{
    struct udp_query *udp = CONTAINER_OF(task, struct udp_query, task);
    CLEANUP(buffer_free) struct buffer answer = BUFFER(DNS_ANSWER_MAX);
    query_answer(udp->proxy, &udp->query, DNS_ANSWER_MAX, &answer);
    udp_reply(udp, &answer);
    udp_query_free(udp);
}

static struct client_socket socket_of(const struct udp_query *udp)
{
    struct endpoint from;
    if (!endpoint_from_socket(&udp->client, &from))
        return (struct client_socket){0};
    return (struct client_socket){udp->query.query.id, from.port,  GATEWAY_DNS_PORT,
                                  from.address,        udp->asked, IPPROTO_UDP};
}

static void udp_query_start(struct udp_query *received)
{
    CLEANUP(buffer_free) struct buffer answer = BUFFER(DNS_ANSWER_MAX);
    struct proxy *proxy = received->proxy;
    received->query.socket = socket_of(received);
    struct udp_query *udp = proxy->dns_query_count < UDP_QUERIES_MAX ? malloc(sizeof *udp) : NULL;
    if (!udp) {
        query_begin(proxy, &received->query, "too many queries are waiting", &answer);
        udp_reply(received, &answer);
        return;
    }
    *udp = *received;
    proxy->dns_query_count++;
    list_append(&proxy->dns_queries, &udp->link);
    task_init(&udp->task, &proxy->scheduler, udp_query_run);
    udp->query.call.owner = &udp->task;
    if (query_begin(proxy, &udp->query, NULL, &answer)) {
        udp_reply(udp, &answer);
        udp_query_free(udp);
    }
}

void dns_udp_receive(struct proxy *proxy, int fd)
{
    for (int i = 0; i < DATAGRAMS_PER_TURN; i++) {
        struct udp_query received = {.proxy = proxy, .fd = fd};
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
        if (dns_query_parse((struct text){packet, (size_t)length}, &received.query.query))
            udp_query_start(&received);
        else
            log_noise(proxy);
    }
}

void dns_udp_drop(struct proxy *proxy)
{
    /* With no answer, the client would wait for seconds and then ask again. */
    LIST_EACH (link, &proxy->dns_queries) {
        struct udp_query *udp = CONTAINER_OF(link, struct udp_query, link);
        CLEANUP(buffer_free) struct buffer answer = BUFFER(DNS_ANSWER_MAX);
        dns_write_empty(&answer, &udp->query.query, DNS_SERVFAIL);
        udp_reply(udp, &answer);
        udp_query_free(udp);
    }
}

static enum parse_result tcp_read_query(struct flow *flow, struct client_query *asked)
{
    struct conn *client = flow_client(flow);
    struct cursor packet;
    conn_fill(client, TCP_LENGTH_SIZE + DNS_QUERY_MAX);
    struct cursor input = cursor_over(buffer_text(&client->in));
    if (!cursor_vector(&input, TCP_LENGTH_SIZE, &packet))
        return client->paused ? PARSE_BAD : PARSE_MORE;
    *asked =
        (struct client_query){.socket = flow_notes(flow)->socket, .call.owner = flow_task(flow)};
    if (!dns_query_parse(packet.rest, &asked->query))
        return PARSE_BAD;
    conn_consume(client, TCP_LENGTH_SIZE + cursor_left(&packet));
    deadline_set(flow_deadline(flow), FLOW_OPENING_SECONDS);
    return PARSE_DONE;
}

static void tcp_step(struct flow *flow)
{
    struct client_query *asked = flow_stage_state(flow);
    struct proxy *proxy = flow_proxy(flow);
    struct conn *client = flow_client(flow);
    CLEANUP(buffer_free) struct buffer answer = BUFFER(DNS_TCP_ANSWER_MAX);
    if (!conn_flush(client) || asked->call.state == CALL_PENDING)
        return;
    if (asked->call.state == CALL_ANSWERED) {
        query_answer(proxy, asked, DNS_TCP_ANSWER_MAX, &answer);
    } else {
        enum parse_result result = tcp_read_query(flow, asked);
        if (result == PARSE_BAD)
            log_noise(proxy);
        if (result == PARSE_BAD || (result == PARSE_MORE && client->ended))
            flow_close(flow, "done");
        if (result != PARSE_DONE || !query_begin(proxy, asked, NULL, &answer))
            return;
    }
    buffer_add_u16(&client->out, (uint16_t)buffer_length(&answer));
    buffer_add(&client->out, buffer_text(&answer));
    client->out.failed |= answer.failed;
    task_schedule(flow_task(flow));
}

static void tcp_release(struct flow *flow, bool reset UNUSED)
{
    struct client_query *asked = flow_stage_state(flow);
    monitor_call_end(&asked->call);
    free(asked);
}

void dns_tcp_start(struct flow *flow)
{
    static const struct flow_ops stage = {tcp_step, tcp_release, NULL, false};
    flow_enter(flow, &stage, sizeof(struct client_query), FLOW_OPENING_SECONDS);
}
