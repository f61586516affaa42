#include "proxy/listener.h"

#include "proxy/dns_server.h"
#include "proxy/forward_proxy.h"
#include "proxy/sniff.h"
#include "proxy/tunnel/tunnel.h"

#include <errno.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#define BATCH_MAX 64
#define DRAIN_MAX 8192
#define PAUSE_SECONDS 0.05

struct listener {
    struct list link;
    struct proxy *proxy;
    enum listener_role role;
    ev_io io;
    ev_timer pause;
    int spare_fd; /* given up for a moment, to refuse a connection when there are no others */
    unsigned batch, last_turn;
};

typedef void flow_start_fn(struct flow *flow);

/* The client's own end was noted when the connection was accepted. */
static bool read_dialled(struct flow *flow, struct endpoint *dialled)
{
    struct client_socket *socket = &flow_notes(flow)->socket;
    struct sockaddr_storage storage;
    socklen_t size = sizeof storage;
    if (getsockname(flow_client(flow)->io.fd, (struct sockaddr *)&storage, &size) != 0 ||
        !endpoint_from_socket(&storage, dialled))
        return false;
    socket->serial = flow_id(flow);
    socket->protocol = IPPROTO_TCP;
    socket->to = dialled->address;
    socket->to_port = dialled->port;
    return true;
}

static void refuse_unknown(struct flow *flow)
{
    flow_refuse(flow, verdict_deny(REASON_NO_RULE), "no look-up gave this address");
}

/* Each of these notes where the flow is going, and returns what starts its first stage. */
static flow_start_fn *identify_gateway(struct proxy *proxy, struct flow *flow)
{
    struct endpoint dialled;
    struct host host;
    if (!read_dialled(flow, &dialled))
        return refuse_unknown;
    if (dialled.port == GATEWAY_DNS_PORT)
        return dns_tcp_start;
    if (dialled.port == GATEWAY_PROXY_PORT &&
        address_equal(&dialled.address, &proxy->subnet.gateway))
        return forward_proxy_start;
    bool is_name = fake_ips_find(&proxy->fake_ips, &dialled.address, &host);
    if (!is_name)
        host_from_address(&dialled.address, &host);
    flow_set_destination(flow, &host, dialled.port);
    return is_name || !range_contains(&proxy->subnet.whole, &dialled.address) ? sniff_start
                                                                              : refuse_unknown;
}

static void refuse_client(struct flow *flow)
{
    flow_refuse(flow, verdict_deny(REASON_CLIENT), NULL);
}

static void drop(struct flow *flow)
{
    flow_abort(flow, "client-reset");
}

static flow_start_fn *identify_explicit(struct proxy *proxy, struct flow *flow)
{
    const struct address_range *allowed = (const void *)proxy->clients.data;
    size_t count = buffer_length(&proxy->clients) / sizeof *allowed;
    struct address client = flow_notes(flow)->socket.from;
    flow_notes(flow)->via = "proxy";
    bool known = count == 0 && address_is_loopback(&client);
    for (size_t i = 0; i < count; i++)
        known |= range_contains(&allowed[i], &client);
    if (!known)
        flow_notes(flow)->client = client;
    return known ? forward_proxy_start : refuse_client;
}

static void start_host_port(struct flow *flow)
{
    tunnel_start(flow, NULL);
}

static flow_start_fn *identify_host_port(struct flow *flow)
{
    struct endpoint dialled;
    if (!read_dialled(flow, &dialled))
        return drop;
    flow_allow_loopback(flow, dialled.port, REASON_HOST_PORT);
    return start_host_port;
}

/* Returns false, with errno set, if no connection was accepted. */
static bool accept_one(struct listener *listener, const char *limit)
{
    struct proxy *proxy = listener->proxy;
    struct sockaddr_storage storage;
    socklen_t size = sizeof storage;
    int fd =
        accept4(listener->io.fd, (struct sockaddr *)&storage, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
    struct flow *flow = fd >= 0 ? flow_new(proxy, fd) : NULL;
    if (!flow)
        return fd >= 0;
    struct endpoint client;
    if (endpoint_from_socket(&storage, &client))
        flow_notes(flow)->socket =
            (struct client_socket){.from = client.address, .from_port = client.port};
    flow_start_fn *start = listener->role == LISTENER_GATEWAY    ? identify_gateway(proxy, flow)
                           : listener->role == LISTENER_EXPLICIT ? identify_explicit(proxy, flow)
                                                                 : identify_host_port(flow);
    if (limit || (limit = proxy_arrival_limit(proxy)))
        flow_shed(flow, limit);
    else
        start(flow);
    return true;
}

/* With no descriptor to accept it into, a connection would wait unseen and the loop would spin. */
static bool shed_one(struct listener *listener)
{
    fd_close(&listener->spare_fd);
    bool accepted = accept_one(listener, OUT_OF_DESCRIPTORS);
    listener->spare_fd = eventfd(0, EFD_CLOEXEC);
    return accepted;
}

/* Returns whether the queue ran dry. */
static bool accept_some(struct listener *listener, unsigned most)
{
    for (unsigned i = 0; i < most; i++) {
        if (accept_one(listener, NULL))
            continue;
        if (errno == EAGAIN)
            return true;
        if (errno != ECONNABORTED && !shed_one(listener)) {
            struct ev_loop *loop = listener->proxy->scheduler.loop;
            ev_io_stop(loop, &listener->io);
            ev_timer_again(loop, &listener->pause);
            return true;
        }
    }
    return false;
}

/* An accept that finds nothing is costly, so the batch grows only while the queue stays busy. */
static void on_readable(struct ev_loop *loop, ev_io *watcher, int events UNUSED)
{
    struct listener *listener = CONTAINER_OF(watcher, struct listener, io);
    if (listener->role == LISTENER_DNS) {
        dns_udp_receive(listener->proxy, watcher->fd);
        return;
    }
    bool busy = ev_iteration(loop) == listener->last_turn + 1;
    listener->batch = busy ? (unsigned)size_min((size_t)listener->batch * 2 + 1, BATCH_MAX) : 1;
    listener->last_turn = ev_iteration(loop);
    if (accept_some(listener, listener->batch))
        listener->batch = 0;
}

static void on_pause_over(struct ev_loop *loop, ev_timer *timer, int events UNUSED)
{
    ev_timer_stop(loop, timer);
    ev_io_start(loop, &CONTAINER_OF(timer, struct listener, pause)->io);
}

bool listeners_open(struct proxy *proxy, const enum listener_role *roles, int *fds, size_t count,
                    struct error *error)
{
    for (size_t i = 0; i < count; i++) {
        struct listener *listener = malloc(sizeof *listener);
        if (!listener)
            return error_memory(error);
        *listener =
            (struct listener){.proxy = proxy,
                              .role = roles[i],
                              .spare_fd = roles[i] == LISTENER_DNS ? -1 : eventfd(0, EFD_CLOEXEC)};
        ev_io_init(&listener->io, on_readable, fd_take(&fds[i]), EV_READ);
        ev_timer_init(&listener->pause, on_pause_over, 0, PAUSE_SECONDS);
        ev_io_start(proxy->scheduler.loop, &listener->io);
        list_append(&proxy->listeners, &listener->link);
    }
    return true;
}

static void listener_stop(struct listener *listener)
{
    ev_io_stop(listener->proxy->scheduler.loop, &listener->io);
    ev_timer_stop(listener->proxy->scheduler.loop, &listener->pause);
}

void listeners_drain(struct proxy *proxy)
{
    LIST_EACH (link, &proxy->listeners) {
        struct listener *listener = CONTAINER_OF(link, struct listener, link);
        if (listener->role == LISTENER_DNS) {
            dns_udp_receive(proxy, listener->io.fd);
        } else {
            accept_some(listener, DRAIN_MAX);
            listener_stop(listener);
        }
    }
}

void listeners_close(struct proxy *proxy)
{
    for (struct list *link; (link = list_pop(&proxy->listeners));) {
        struct listener *listener = CONTAINER_OF(link, struct listener, link);
        listener_stop(listener);
        fd_close(&listener->io.fd);
        fd_close(&listener->spare_fd);
        free(listener);
    }
}
