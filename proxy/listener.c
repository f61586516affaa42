#include "proxy/listener.h"

#include "ipc/fake_ip.h"
#include "proxy/dns/dns_tcp.h"
#include "proxy/dns/dns_udp.h"
#include "proxy/forward_proxy.h"
#include "proxy/sniff.h"
#include "proxy/tunnel/tunnel.h"
#include "proxy/worker.h"
#include "rules/url.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>

#define BATCH_MAX 64
#define DRAIN_MAX 8192
#define REST_SECONDS 0.05

struct listener {
    struct list link;
    struct sandbox *sandbox;
    const struct role *role;
    uint16_t port;
    ev_io io;
    ev_timer rest;
    unsigned batch, last_turn;
};

struct role {
    const char *name;
    /* Says where the flow is going, and returns its first stage. NULL for the DNS socket. */
    flow_start_fn *(*identify)(const struct listener *listener, struct flow *flow);
};

static void refuse_unknown(struct flow *flow)
{
    flow_refuse(flow, verdict_deny(REASON_NO_RULE), "no look-up gave this address");
}

static flow_start_fn *identify_gateway(const struct listener *listener, struct flow *flow)
{
    const struct sandbox *sandbox = listener->sandbox;
    struct sockaddr_storage storage;
    socklen_t size = sizeof storage;
    struct endpoint dialled;
    if (getsockname(flow->client.io.fd, (struct sockaddr *)&storage, &size) != 0 ||
        !endpoint_from_socket(&storage, &dialled))
        return refuse_unknown;
    if (dialled.port == GATEWAY_DNS_PORT)
        return dns_stream_start;
    if (dialled.port == GATEWAY_PROXY_PORT &&
        address_equal(&dialled.address, &sandbox->plan.gateway))
        return forward_proxy_start;
    flow->to.port = dialled.port;
    flow->to.protocol = protocol_of_port(dialled.port);
    if (stand_ins_find(sandbox->stand_ins, &dialled.address, &flow->to.host))
        return route_start;
    host_from_address(&dialled.address, &flow->to.host);
    return range_contains(&sandbox->plan.whole, &dialled.address) ? refuse_unknown : route_start;
}

static void refuse_client(struct flow *flow)
{
    flow_refuse(flow, verdict_deny(REASON_CLIENT), NULL);
}

static flow_start_fn *identify_explicit(const struct listener *listener, struct flow *flow)
{
    const struct sandbox *sandbox = listener->sandbox;
    struct sockaddr_storage storage;
    socklen_t size = sizeof storage;
    struct endpoint client;
    flow->via = "proxy";
    if (getpeername(flow->client.io.fd, (struct sockaddr *)&storage, &size) != 0 ||
        !endpoint_from_socket(&storage, &client))
        return flow_drop;
    bool known = sandbox->client_count == 0 && address_is_loopback(&client.address);
    for (size_t i = 0; i < sandbox->client_count; i++)
        known |= range_contains(&sandbox->clients[i], &client.address);
    if (!known)
        flow->address = client.address;
    return known ? forward_proxy_start : refuse_client;
}

static flow_start_fn *identify_host_port(const struct listener *listener, struct flow *flow)
{
    flow_set_loopback_dest(flow, listener->port, REASON_HOST_PORT);
    return tunnel_start_unscreened;
}

static const struct role roles_known[] = {
    {"gateway", identify_gateway},
    {"explicit", identify_explicit},
    {"host-port", identify_host_port},
    {"dns", NULL},
};

static void listener_admit(struct listener *listener, int fd, const char *shortage)
{
    struct flow *flow = flow_new(listener->sandbox, fd);
    if (!flow)
        return;
    flow->client.guarded = true;
    flow_start_fn *start = listener->role->identify(listener, flow);
    struct objection objection =
        shortage ? objection_limit(shortage) : quota_check_arrival(listener->sandbox);
    if (!objection.raised) {
        start(flow);
        return;
    }
    /* Closed here and now: a flood of these must not hold descriptors for even a round. */
    flow_deny(flow, verdict_deny(objection.reason), objection.detail);
    flow_drop(flow);
}

/* With no descriptor to accept it into, a connection would wait unseen and the loop would spin. */
static bool listener_turn_away(struct listener *listener)
{
    struct worker *worker = listener->sandbox->worker;
    fd_close(&worker->spare_fd);
    int fd = accept4(listener->io.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd >= 0)
        listener_admit(listener, fd, "the proxy is out of descriptors");
    worker->spare_fd = fcntl(worker->journal.sink.fd, F_DUPFD_CLOEXEC, 3);
    return fd >= 0;
}

/* Returns whether the queue ran dry. */
static bool listener_accept(struct listener *listener, unsigned most)
{
    for (unsigned i = 0; i < most; i++) {
        int fd = accept4(listener->io.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd >= 0) {
            listener_admit(listener, fd, NULL);
        } else if (errno == EAGAIN) {
            return true;
        } else if (errno != ECONNABORTED && !listener_turn_away(listener)) {
            struct ev_loop *loop = listener->sandbox->worker->turn.loop;
            ev_io_stop(loop, &listener->io);
            ev_timer_again(loop, &listener->rest);
            return true;
        }
    }
    return false;
}

/* An accept that finds nothing is costly, so the batch grows only while the queue stays busy. */
static void on_readable(struct ev_loop *loop, ev_io *watcher, int events UNUSED)
{
    struct listener *listener = CONTAINER_OF(watcher, struct listener, io);
    if (!listener->role->identify) {
        datagrams_receive(listener->sandbox, watcher->fd);
        return;
    }
    bool busy = ev_iteration(loop) == listener->last_turn + 1;
    listener->batch = busy ? (unsigned)size_min((size_t)listener->batch * 2 + 1, BATCH_MAX) : 1;
    listener->last_turn = ev_iteration(loop);
    if (listener_accept(listener, listener->batch))
        listener->batch = 0;
}

static void on_rested(struct ev_loop *loop, ev_timer *timer, int events UNUSED)
{
    ev_timer_stop(loop, timer);
    ev_io_start(loop, &CONTAINER_OF(timer, struct listener, rest)->io);
}

/*
 * Accepted sockets inherit these, so each is guarded (see conn_reset_on_close) at no cost. On a
 * veth or loopback nothing is ever congested, and the pacing timers of an algorithm such as BBR are
 * all cost. Any user may choose Reno.
 */
static void listener_tune(int fd, bool is_local)
{
    const int on = 1;
    const struct linger reset = {.l_onoff = 1};
    (void)setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
    (void)setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    if (is_local)
        (void)setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "reno", strlen("reno"));
}

static bool listener_adopt(struct sandbox *sandbox, const json_t *description, int *fd,
                           struct error *error)
{
    struct text name = text_of(json_string_value(json_object_get(description, "role")));
    const struct role *role = NULL;
    for (size_t i = 0; i < ARRAY_LENGTH(roles_known); i++)
        if (text_equal(name, text_of(roles_known[i].name)))
            role = &roles_known[i];
    if (!role)
        return error_set(error, "a socket has no known role");
    struct listener *listener = malloc(sizeof *listener);
    if (!listener)
        return error_memory(error);
    *listener = (struct listener){.sandbox = sandbox, .role = role};
    listener->port = (uint16_t)json_integer_value(json_object_get(description, "port"));
    if (role->identify)
        listener_tune(*fd, sandbox->client_count == 0);
    ev_io_init(&listener->io, on_readable, fd_take(fd), EV_READ);
    ev_timer_init(&listener->rest, on_rested, 0, REST_SECONDS);
    ev_io_start(sandbox->worker->turn.loop, &listener->io);
    list_append(&sandbox->listeners, &listener->link);
    sandbox->worker->sockets.open++;
    return true;
}

bool listeners_adopt(struct sandbox *sandbox, const json_t *roles, int *fds, struct error *error)
{
    for (size_t i = 0; i < json_array_size(roles); i++)
        if (!listener_adopt(sandbox, json_array_get(roles, i), &fds[i], error))
            return false;
    return true;
}

static void listener_free(struct listener *listener)
{
    struct worker *worker = listener->sandbox->worker;
    ev_io_stop(worker->turn.loop, &listener->io);
    ev_timer_stop(worker->turn.loop, &listener->rest);
    fd_close(&listener->io.fd);
    list_remove(&listener->link);
    worker->sockets.open--;
    free(listener);
}

void listeners_drain(struct sandbox *sandbox)
{
    LIST_EACH (link, &sandbox->listeners) {
        struct listener *listener = CONTAINER_OF(link, struct listener, link);
        if (listener->role->identify) {
            listener_accept(listener, DRAIN_MAX);
            listener_free(listener);
        } else {
            datagrams_receive(sandbox, listener->io.fd);
        }
    }
}

void listeners_release(struct sandbox *sandbox)
{
    LIST_EACH (link, &sandbox->listeners)
        listener_free(CONTAINER_OF(link, struct listener, link));
}
