/* Newer versions of c-ares deprecate the only calls that the older ones have. */
#define CARES_NO_DEPRECATED

#include "monitor/resolver.h"

#include "base/clock.h"
#include "base/list.h"
#include "rules/host.h"

#include <ares.h>
#include <limits.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#define EDNS_SIZE 1232
#define TICK_SECONDS 0.05
/* Each takes two of a channel's 65,536 query ids, which must never run out. */
#define PENDING_MAX 16384
/* How long AAAA may lag behind A. Some resolvers and firewalls drop AAAA queries. */
#define AAAA_GRACE_US 300000
/* From c-ares 1.32, fast answers shrink the timeout to the first; each retry doubles it. */
#define ADAPTIVE_TIMEOUT_VERSION 0x012000
#define ADAPTIVE_TIMEOUT_LEAST_MS 250
#define ADAPTIVE_TIMEOUT_MOST_MS 5000
#define STATUS_WAITING (-1)

struct resolver {
    struct ev_loop *loop;
    struct resolver_settings settings;
    ares_channel channel; /* made for the first query */
    struct list sockets, pending;
    ev_timer tick;
    size_t pending_count;
    bool closing;
};

/* c-ares cannot cancel one query, so this lasts until c-ares has ended all of its parts. */
struct pending_query {
    struct list link;
    struct resolver *resolver;
    struct resolver_query *query; /* NULL once it is answered */
    uint64_t deadline_us;
    int status, aaaa_status; /* the first is for A, TXT or SRV */
    int ttl;
    size_t count;
    struct address addresses[2 * ANSWER_ADDRESSES_MAX];
};

struct watched_socket {
    struct list link;
    struct resolver *resolver;
    ev_io io;
};

static void on_socket(struct ev_loop *loop UNUSED, ev_io *watcher, int events)
{
    struct resolver *resolver = CONTAINER_OF(watcher, struct watched_socket, io)->resolver;
    ares_process_fd(resolver->channel, events & EV_READ ? watcher->fd : ARES_SOCKET_BAD,
                    events & EV_WRITE ? watcher->fd : ARES_SOCKET_BAD);
}

/* Without memory the socket goes unwatched, and its queries time out. */
static void on_socket_state(void *data, ares_socket_t fd, int readable, int writable)
{
    struct resolver *resolver = data;
    LIST_EACH (link, &resolver->sockets) {
        struct watched_socket *old = CONTAINER_OF(link, struct watched_socket, link);
        if (old->io.fd != fd)
            continue;
        ev_io_stop(resolver->loop, &old->io);
        list_remove(link);
        free(old);
    }
    struct watched_socket *watched = readable || writable ? calloc(1, sizeof *watched) : NULL;
    if (!watched)
        return;
    watched->resolver = resolver;
    ev_io_init(&watched->io, on_socket, fd, (readable ? EV_READ : 0) | (writable ? EV_WRITE : 0));
    ev_io_start(resolver->loop, &watched->io);
    list_append(&resolver->sockets, &watched->link);
}

/* Given these, c-ares makes no fcntl(F_SETFL), which a monitor may not: see confinement.c. */
static ares_socket_t socket_open(int family, int type, int protocol, void *data UNUSED)
{
    return socket(family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, protocol);
}

static int socket_close(ares_socket_t fd, void *data UNUSED)
{
    return close(fd);
}

/* Adds a link-local server's zone, which ares_set_servers_ports has no field for. */
static int socket_connect(ares_socket_t fd, const struct sockaddr *address, ares_socklen_t size,
                          void *data)
{
    const struct resolver_settings *settings = data;
    struct sockaddr_in6 zoned;
    if (size != sizeof zoned)
        return connect(fd, address, size);
    memcpy(&zoned, address, sizeof zoned);
    struct address server = address_from_bytes(AF_INET6, &zoned.sin6_addr);
    for (size_t i = 0; i < settings->server_count && !zoned.sin6_scope_id; i++)
        if (address_equal(&settings->servers[i].address, &server))
            zoned.sin6_scope_id = settings->zones[i];
    return connect(fd, (struct sockaddr *)&zoned, sizeof zoned);
}

static ares_ssize_t socket_receive(ares_socket_t fd, void *space, size_t size, int flags,
                                   struct sockaddr *from, ares_socklen_t *from_size,
                                   void *data UNUSED)
{
    return recvfrom(fd, space, size, flags, from, from_size);
}

static ares_ssize_t socket_send(ares_socket_t fd, const struct iovec *pieces, int count,
                                void *data UNUSED)
{
    return writev(fd, pieces, count);
}

static const struct ares_socket_functions socket_functions = {
    socket_open, socket_close, socket_connect, socket_receive, socket_send};

static int set_servers(ares_channel channel, const struct resolver_settings *settings)
{
    struct ares_addr_port_node nodes[RESOLVER_SERVERS_MAX] = {0};
    for (size_t i = 0; i < settings->server_count; i++) {
        const struct endpoint *server = &settings->servers[i];
        nodes[i].next = i + 1 < settings->server_count ? &nodes[i + 1] : NULL;
        nodes[i].family = address_family(&server->address);
        nodes[i].udp_port = nodes[i].tcp_port = server->port;
        memcpy(&nodes[i].addr, server->address.bytes, address_size(&server->address));
    }
    return ares_set_servers_ports(channel, nodes);
}

static int timeout_ms(const struct resolver_settings *settings)
{
    return settings->timeout_ms > 0 ? settings->timeout_ms : 2000;
}

/* The time that one server is given: each attempt waits twice as long as the one before. */
static int server_wait_ms(const struct resolver_settings *settings)
{
    return timeout_ms(settings) * ((1 << (settings->attempts > 0 ? settings->attempts : 2)) - 1);
}

/* Enough tries that c-ares does not give up before our own deadline. */
static int count_tries(const struct resolver_settings *settings)
{
    int version, tries = 0;
    ares_version(&version);
    bool adapts = version >= ADAPTIVE_TIMEOUT_VERSION;
    int timeout = adapts ? ADAPTIVE_TIMEOUT_LEAST_MS : timeout_ms(settings);
    for (int left = server_wait_ms(settings); left > 0; tries++) {
        left -= adapts ? timeout / 2 : timeout; /* jitter takes off up to half */
        timeout *= 2;
        if (adapts && timeout > ADAPTIVE_TIMEOUT_MOST_MS)
            timeout = ADAPTIVE_TIMEOUT_MOST_MS;
    }
    return tries;
}

/* Every option is given, so that c-ares takes nothing from files or the environment. */
static int resolver_open(struct resolver *resolver)
{
    const struct resolver_settings *settings = &resolver->settings;
    struct ares_options options = {
        .flags = ARES_FLAG_NOSEARCH | ARES_FLAG_NOALIASES | ARES_FLAG_EDNS |
                 (settings->tcp_only ? ARES_FLAG_USEVC : 0),
        .timeout = timeout_ms(settings),
        .tries = count_tries(settings),
        .ndots = 1,
        .lookups = "b",
        .ednspsz = EDNS_SIZE,
        .sock_state_cb = on_socket_state,
        .sock_state_cb_data = resolver,
    };
    int given = ARES_OPT_FLAGS | ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_NDOTS |
                ARES_OPT_DOMAINS | ARES_OPT_LOOKUPS | ARES_OPT_EDNSPSZ | ARES_OPT_SOCK_STATE_CB;
#ifdef ARES_OPT_QUERY_CACHE
    given |= ARES_OPT_QUERY_CACHE; /* with a lifetime of 0: sandboxes share no answers */
#endif
    if (settings->server_count == 0)
        return ARES_ECONNREFUSED;
    /* With no other server to try, have SERVFAIL and REFUSED reported as what they are. */
    if (settings->server_count == 1)
        options.flags |= ARES_FLAG_NOCHECKRESP;
    ares_channel channel;
    int status = ares_init_options(&channel, &options, given);
    if (status != ARES_SUCCESS)
        return status;
    ares_set_socket_functions(channel, &socket_functions, &resolver->settings);
    if ((status = set_servers(channel, settings)) == ARES_SUCCESS)
        resolver->channel = channel;
    else
        ares_destroy(channel);
    return status;
}

static const char *describe_status(const struct resolver *resolver, int status)
{
    switch (status) {
    case STATUS_WAITING:
    case ARES_ETIMEOUT:
        return "no DNS server answered in time";
    case ARES_ESERVFAIL:
        return "the DNS server answered SERVFAIL";
    case ARES_EREFUSED:
        return "the DNS server answered REFUSED";
    case ARES_ECONNREFUSED:
        /* Older versions of c-ares report all of these alike once every server has failed. */
        return resolver->settings.server_count > 1
                   ? "each DNS server answered SERVFAIL or REFUSED, or could not be reached"
                   : "the DNS server could not be reached";
    case ARES_EOF:
        return "the answer is too large, or names a target that is no host name";
    default:
        return ares_strerror(status);
    }
}

static bool is_failure(int status)
{
    return status != ARES_SUCCESS && status != ARES_ENODATA && status != ARES_ENOTFOUND;
}

static void pending_answer(struct pending_query *pending)
{
    struct resolver_query *query = pending->query;
    int status = pending->status;
    if (status != ARES_ENOTFOUND && !is_failure(status) && is_failure(pending->aaaa_status))
        status = pending->aaaa_status;
    struct dns_result result = {.detail = describe_status(pending->resolver, status)};
    /* An answer that lacks a family is not kept for long. */
    if (pending->count)
        dns_result_fill(&result, pending->addresses, pending->count,
                        is_failure(status) ? 0 : pending->ttl);
    else if (query->records && (status == ARES_SUCCESS || status == ARES_ENODATA))
        result.kind = DNS_RESULT_FOUND;
    else if (!is_failure(status))
        result.kind = DNS_RESULT_NOT_FOUND;
    pending->query = NULL;
    query->answered(query, &result);
}

static void pending_end_part(struct pending_query *pending)
{
    struct resolver *resolver = pending->resolver;
    if (pending->status == STATUS_WAITING || pending->aaaa_status == STATUS_WAITING)
        return;
    bool interrupted =
        pending->status == ARES_EDESTRUCTION || pending->aaaa_status == ARES_EDESTRUCTION;
    list_remove(&pending->link);
    resolver->pending_count--;
    if (pending->query && interrupted && !resolver->closing)
        resolver_ask(resolver, pending->query);
    else if (pending->query)
        pending_answer(pending);
    free(pending);
}

static void pending_take_addresses(struct pending_query *pending, struct ares_addrinfo *found)
{
    if (!found)
        return;
    size_t most = pending->count + ANSWER_ADDRESSES_MAX;
    for (const struct ares_addrinfo_cname *alias = found->cnames; alias; alias = alias->next)
        pending->ttl = alias->ttl < pending->ttl ? alias->ttl : pending->ttl;
    for (const struct ares_addrinfo_node *node = found->nodes; node && pending->count < most;
         node = node->ai_next) {
        struct sockaddr_storage storage = {0};
        struct endpoint endpoint;
        memcpy(&storage, node->ai_addr, size_min(node->ai_addrlen, sizeof storage));
        if (endpoint_from_socket(&storage, &endpoint))
            pending->addresses[pending->count++] = endpoint.address;
        pending->ttl = node->ai_ttl < pending->ttl ? node->ai_ttl : pending->ttl;
    }
    ares_freeaddrinfo(found);
}

static void on_a(void *data, int status, int timeouts UNUSED, struct ares_addrinfo *found)
{
    struct pending_query *pending = data;
    pending->status = status;
    pending_take_addresses(pending, found);
    /* An abandoned AAAA query no longer counts against its sandbox, so leave room for others. */
    if ((pending->count || status == ARES_ENOTFOUND) &&
        pending->resolver->pending_count < PENDING_MAX / 4)
        pending->deadline_us = clock_monotonic_us() + AAAA_GRACE_US;
    pending_end_part(pending);
}

static void on_aaaa(void *data, int status, int timeouts UNUSED, struct ares_addrinfo *found)
{
    struct pending_query *pending = data;
    pending->aaaa_status = status;
    pending_take_addresses(pending, found);
    pending_end_part(pending);
}

/* Both return ARES_EOF for records that cannot be passed on. */
static int read_srv(const unsigned char *reply, int length, struct dns_records *records)
{
    struct ares_srv_reply *list = NULL;
    int status = ares_parse_srv_reply(reply, length, &list);
    for (const struct ares_srv_reply *srv = list; srv && status == ARES_SUCCESS; srv = srv->next)
        if (!dns_records_add_srv(records, srv->priority, srv->weight, srv->port,
                                 text_of(srv->host)))
            status = ARES_EOF;
    ares_free_data(list);
    return status;
}

static int read_txt(const unsigned char *reply, int length, struct dns_records *records)
{
    struct ares_txt_ext *list = NULL;
    int status = ares_parse_txt_reply_ext(reply, length, &list);
    for (const struct ares_txt_ext *txt = list; txt && status == ARES_SUCCESS; txt = txt->next)
        if (!dns_records_add_txt(records, txt->record_start,
                                 (struct text){(const char *)txt->txt, txt->length}))
            status = ARES_EOF;
    ares_free_data(list);
    return status;
}

static void on_records(void *data, int status, int timeouts UNUSED, unsigned char *reply,
                       int length)
{
    struct pending_query *pending = data;
    if (status == ARES_SUCCESS && pending->query) {
        struct dns_records *records = pending->query->records;
        status = (records->type == DNS_TYPE_SRV ? read_srv : read_txt)(reply, length, records);
    }
    pending->status = status;
    pending_end_part(pending);
}

static void on_tick(struct ev_loop *loop, ev_timer *timer, int events UNUSED)
{
    struct resolver *resolver = CONTAINER_OF(timer, struct resolver, tick);
    if (!resolver->pending_count || !resolver->channel) {
        ev_timer_stop(loop, timer);
        return;
    }
    ares_process_fd(resolver->channel, ARES_SOCKET_BAD, ARES_SOCKET_BAD);
    uint64_t now = clock_monotonic_us();
    LIST_EACH (link, &resolver->pending) {
        struct pending_query *pending = CONTAINER_OF(link, struct pending_query, link);
        if (pending->query && now >= pending->deadline_us)
            pending_answer(pending);
    }
}

static void pending_send(struct pending_query *pending, const struct resolver_query *query)
{
    ares_channel channel = pending->resolver->channel;
    /* The final dot keeps every version of c-ares from trying a search domain. */
    char absolute[NAME_LENGTH_MAX + 2];
    (void)snprintf(absolute, sizeof absolute, "%s.", query->name);
    if (query->records) {
        pending->aaaa_status = ARES_ENODATA;
        ares_query(channel, absolute, DNS_CLASS_IN, query->records->type, on_records, pending);
        return;
    }
    /* Sorting would connect a socket to each address before any has been vetted. */
    struct ares_addrinfo_hints hints = {
        .ai_flags = ARES_AI_NOSORT, .ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
    ares_getaddrinfo(channel, absolute, NULL, &hints, on_a, pending);
    hints.ai_family = AF_INET6;
    ares_getaddrinfo(channel, absolute, NULL, &hints, on_aaaa, pending);
}

void resolver_ask(struct resolver *resolver, struct resolver_query *query)
{
    int status = resolver->channel ? ARES_SUCCESS : resolver_open(resolver);
    if (status != ARES_SUCCESS) {
        query->answered(query, &(struct dns_result){.detail = ares_strerror(status)});
        return;
    }
    struct pending_query *pending =
        resolver->pending_count < PENDING_MAX ? malloc(sizeof *pending) : NULL;
    if (!pending) {
        query->answered(query, &(struct dns_result){.detail = "too many look-ups are under way"});
        return;
    }
    uint64_t wait_ms =
        resolver->settings.server_count * (uint64_t)server_wait_ms(&resolver->settings);
    *pending = (struct pending_query){.resolver = resolver,
                                      .query = query,
                                      .deadline_us = clock_monotonic_us() + wait_ms * 1000,
                                      .status = STATUS_WAITING,
                                      .aaaa_status = STATUS_WAITING,
                                      .ttl = INT_MAX};
    list_append(&resolver->pending, &pending->link);
    resolver->pending_count++;
    if (!ev_is_active(&resolver->tick))
        ev_timer_again(resolver->loop, &resolver->tick);
    pending_send(pending, query);
}

bool resolver_has_spare_room(const struct resolver *resolver)
{
    return resolver->pending_count < PENDING_MAX / 2;
}

struct resolver *resolver_new(struct ev_loop *loop)
{
    struct resolver *resolver = calloc(1, sizeof *resolver);
    if (!resolver)
        return NULL;
    resolver->loop = loop;
    list_init(&resolver->sockets);
    list_init(&resolver->pending);
    ev_timer_init(&resolver->tick, on_tick, 0, TICK_SECONDS);
    return resolver;
}

static void resolver_close(struct resolver *resolver)
{
    ares_channel channel = resolver->channel;
    resolver->channel = NULL;
    if (channel)
        ares_destroy(channel);
}

static bool settings_equal(const struct resolver_settings *a, const struct resolver_settings *b)
{
    bool equal = a->server_count == b->server_count && a->timeout_ms == b->timeout_ms &&
                 a->attempts == b->attempts && a->tcp_only == b->tcp_only;
    for (size_t i = 0; equal && i < a->server_count; i++)
        equal = a->servers[i].port == b->servers[i].port && a->zones[i] == b->zones[i] &&
                address_equal(&a->servers[i].address, &b->servers[i].address);
    return equal;
}

void resolver_configure(struct resolver *resolver, const struct resolver_settings *settings)
{
    if (settings_equal(&resolver->settings, settings))
        return;
    resolver->settings = *settings;
    resolver_close(resolver);
}

void resolver_free(struct resolver *resolver)
{
    if (!resolver)
        return;
    resolver->closing = true;
    resolver_close(resolver);
    ev_timer_stop(resolver->loop, &resolver->tick);
    free(resolver);
}
