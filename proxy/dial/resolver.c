/* Newer versions of c-ares deprecate the only calls that the older ones have. */
#define CARES_NO_DEPRECATED

#include "proxy/dial/resolver.h"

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

#define RECORDS_READ_MAX 256
#define EDNS_SIZE 1232
#define TICK_SECONDS 0.05
/* Each takes two of a channel's 65,536 query ids, which must never run out. */
#define PENDING_MAX 16384

struct resolver {
    struct ev_loop *loop;
    struct resolver_settings settings;
    ares_channel channel; /* made for the first query */
    struct list sockets;
    ev_timer tick;
    size_t pending;
    bool closing;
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

static void on_tick(struct ev_loop *loop, ev_timer *timer, int events UNUSED)
{
    struct resolver *resolver = CONTAINER_OF(timer, struct resolver, tick);
    if (resolver->pending && resolver->channel)
        ares_process_fd(resolver->channel, ARES_SOCKET_BAD, ARES_SOCKET_BAD);
    else
        ev_timer_stop(loop, timer);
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

/* Given these, c-ares makes no fcntl(F_SETFL), which a worker may not: see confine_calls.c. */
static ares_socket_t socket_open(int family, int type, int protocol, void *data UNUSED)
{
    return socket(family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, protocol);
}

static int socket_close(ares_socket_t fd, void *data UNUSED)
{
    return close(fd);
}

static int socket_connect(ares_socket_t fd, const struct sockaddr *address, ares_socklen_t size,
                          void *data UNUSED)
{
    return connect(fd, address, size);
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

/* Every option is given, so that c-ares takes nothing from files or the environment. */
static int resolver_open(struct resolver *resolver)
{
    const struct resolver_settings *settings = &resolver->settings;
    struct ares_options options = {
        .flags = ARES_FLAG_NOSEARCH | ARES_FLAG_NOALIASES | ARES_FLAG_EDNS,
        .timeout = settings->timeout_ms > 0 ? settings->timeout_ms : 2000,
        .tries = settings->attempts > 0 ? settings->attempts : 2,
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
    ares_channel channel;
    int status = ares_init_options(&channel, &options, given);
    if (status != ARES_SUCCESS)
        return status;
    ares_set_socket_functions(channel, &socket_functions, NULL);
    if ((status = set_servers(channel, settings)) == ARES_SUCCESS)
        resolver->channel = channel;
    else
        ares_destroy(channel);
    return status;
}

void answer_fill(struct answer *answer, const struct address *addresses, size_t count, int ttl)
{
    *answer = (struct answer){.kind = count ? ANSWER_FOUND : ANSWER_NOT_FOUND, .ttl = ttl};
    size_t next[2] = {0, 0};
    while (answer->count < ANSWER_ADDRESSES_MAX && (next[0] < count || next[1] < count)) {
        for (size_t turn = 0; turn < 2; turn++) {
            while (next[turn] < count && addresses[next[turn]].version != (turn ? 4 : 6))
                next[turn]++;
            if (next[turn] < count && answer->count < ANSWER_ADDRESSES_MAX)
                answer->addresses[answer->count++] = addresses[next[turn]++];
        }
    }
}

void answer_move(struct answer *answer, struct address address, size_t place)
{
    struct address *addresses = answer->addresses;
    size_t at = 0;
    while (at < answer->count && !address_equal(&addresses[at], &address))
        at++;
    if (at == answer->count)
        return;
    INVARIANT(place < answer->count);
    for (; at > place; at--)
        addresses[at] = addresses[at - 1];
    for (; at < place; at++)
        addresses[at] = addresses[at + 1];
    addresses[place] = address;
}

static void read_answer(const struct ares_addrinfo *found, struct answer *answer)
{
    struct address addresses[RECORDS_READ_MAX];
    size_t count = 0;
    int ttl = INT_MAX;
    for (const struct ares_addrinfo_cname *alias = found->cnames; alias; alias = alias->next)
        ttl = alias->ttl < ttl ? alias->ttl : ttl;
    for (const struct ares_addrinfo_node *node = found->nodes; node && count < RECORDS_READ_MAX;
         node = node->ai_next) {
        struct sockaddr_storage storage = {0};
        struct endpoint endpoint;
        memcpy(&storage, node->ai_addr, size_min(node->ai_addrlen, sizeof storage));
        if (endpoint_from_socket(&storage, &endpoint))
            addresses[count++] = endpoint.address;
        ttl = node->ai_ttl < ttl ? node->ai_ttl : ttl;
    }
    answer_fill(answer, addresses, count, ttl);
}

static void on_answer(void *data, int status, int timeouts UNUSED, struct ares_addrinfo *found)
{
    struct query *query = data;
    struct answer answer = {.detail = ares_strerror(status)};
    query->resolver->pending--;
    if (status == ARES_SUCCESS && found)
        read_answer(found, &answer);
    else if (status == ARES_ENOTFOUND || status == ARES_ENODATA)
        answer.kind = ANSWER_NOT_FOUND;
    if (found)
        ares_freeaddrinfo(found);
    if (status == ARES_EDESTRUCTION && !query->resolver->closing)
        resolver_ask(query->resolver, query);
    else
        query->answered(query, &answer);
}

void resolver_ask(struct resolver *resolver, struct query *query)
{
    /* Sorting would connect a socket to each address before any has been vetted. */
    static const struct ares_addrinfo_hints hints = {
        .ai_flags = ARES_AI_NOSORT, .ai_family = AF_UNSPEC, .ai_socktype = SOCK_STREAM};
    int status = !resolver           ? ARES_ENOTINITIALIZED
                 : resolver->channel ? ARES_SUCCESS
                                     : resolver_open(resolver);
    if (status != ARES_SUCCESS) {
        query->answered(query, &(struct answer){.detail = ares_strerror(status)});
        return;
    }
    if (resolver->pending >= PENDING_MAX) {
        query->answered(query, &(struct answer){.detail = "too many look-ups are under way"});
        return;
    }
    /* The final dot keeps every version of c-ares from trying a search domain. */
    char absolute[NAME_LENGTH_MAX + 2];
    (void)snprintf(absolute, sizeof absolute, "%s.", query->name);
    query->resolver = resolver;
    resolver->pending++;
    if (!ev_is_active(&resolver->tick))
        ev_timer_again(resolver->loop, &resolver->tick);
    ares_getaddrinfo(resolver->channel, absolute, NULL, &hints, on_answer, query);
}

struct resolver *resolver_new(struct ev_loop *loop)
{
    struct resolver *resolver = calloc(1, sizeof *resolver);
    if (!resolver)
        return NULL;
    resolver->loop = loop;
    list_init(&resolver->sockets);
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
                 a->attempts == b->attempts;
    for (size_t i = 0; equal && i < a->server_count; i++)
        equal = a->servers[i].port == b->servers[i].port &&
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
