/*
 * The proxy cannot enter the sandbox's network namespace, so the supervisor connects to the server
 * inside, and passes both sockets to the proxy.
 */
#include "supervisor/run/publish.h"

#include "netns-setup/gateway/namespace.h"
#include "supervisor/host/listener.h"
#include "supervisor/json_util.h"

#include <errno.h>
#include <netinet/in.h>
#include <stdlib.h>

struct publisher {
    struct sandbox *sandbox;
    int namespace;
    struct address targets[3]; /* where a server inside may be bound, in the order tried */
    struct list pending, listeners;
    size_t pending_count;
};

struct published_port {
    struct list link;
    struct acceptor acceptor;
    struct publisher *publisher;
    struct endpoint host_side;
    uint16_t port;
    bool is_new; /* opened by the publisher_set that is under way */
};

struct pending_connect {
    struct list link;
    const struct published_port *listener;
    int client;
    size_t tried;
    ev_io connected;
    ev_timer deadline;
};

static void pending_close_socket(struct pending_connect *pending)
{
    ev_io_stop(pending->listener->acceptor.loop, &pending->connected);
    fd_close(&pending->connected.fd);
}

static void pending_free(struct pending_connect *pending)
{
    pending_close_socket(pending);
    ev_timer_stop(pending->listener->acceptor.loop, &pending->deadline);
    fd_close(&pending->client);
    list_remove(&pending->link);
    pending->listener->publisher->pending_count--;
    free(pending);
}

/* The connection is already accepted, so a reset has to stand in for "connection refused". */
static void pending_refuse(struct pending_connect *pending)
{
    struct linger reset = {.l_onoff = 1};
    (void)setsockopt(pending->client, SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
    pending_free(pending);
}

static void connect_next_target(struct pending_connect *pending)
{
    const struct publisher *publisher = pending->listener->publisher;
    while (pending->tried < ARRAY_LENGTH(publisher->targets)) {
        struct endpoint target = {publisher->targets[pending->tried++], pending->listener->port};
        struct sockaddr_storage address;
        socklen_t size = endpoint_to_socket(&target, &address);
        struct error error;
        CLEANUP(fd_close)
        int fd = namespace_tcp_socket(publisher->namespace, address.ss_family, &error);
        if (fd < 0 || (connect(fd, (struct sockaddr *)&address, size) != 0 && errno != EINPROGRESS))
            continue;
        ev_io_set(&pending->connected, fd_take(&fd), EV_WRITE);
        ev_io_start(pending->listener->acceptor.loop, &pending->connected);
        return;
    }
    pending_refuse(pending);
}

static void on_connected(struct ev_loop *loop UNUSED, ev_io *watcher, int events UNUSED)
{
    struct pending_connect *pending = CONTAINER_OF(watcher, struct pending_connect, connected);
    int failure = 0;
    socklen_t size = sizeof failure;
    if (getsockopt(watcher->fd, SOL_SOCKET, SO_ERROR, &failure, &size) != 0 || failure != 0) {
        pending_close_socket(pending);
        connect_next_target(pending);
        return;
    }
    proxy_handle_publish(pending->listener->publisher->sandbox, pending->listener->port,
                         pending->client, watcher->fd);
    pending_free(pending);
}

static void on_deadline(struct ev_loop *loop UNUSED, ev_timer *timer, int events UNUSED)
{
    pending_refuse(CONTAINER_OF(timer, struct pending_connect, deadline));
}

static bool has_room(const struct acceptor *acceptor)
{
    return CONTAINER_OF(acceptor, struct published_port, acceptor)->publisher->pending_count <
           PUBLISH_DIALS_MAX;
}

static void on_accepted(struct acceptor *acceptor, int fd)
{
    const struct published_port *listener = CONTAINER_OF(acceptor, struct published_port, acceptor);
    struct publisher *publisher = listener->publisher;
    struct pending_connect *pending = malloc(sizeof *pending);
    if (!pending) {
        fd_close(&fd);
        return;
    }
    *pending = (struct pending_connect){.listener = listener, .client = fd};
    ev_io_init(&pending->connected, on_connected, -1, EV_WRITE);
    ev_timer_init(&pending->deadline, on_deadline, PUBLISH_DIAL_SECONDS, 0);
    ev_timer_start(acceptor->loop, &pending->deadline);
    list_append(&publisher->pending, &pending->link);
    publisher->pending_count++;
    connect_next_target(pending);
}

static struct published_port *listener_of(const struct list *link)
{
    return CONTAINER_OF(link, struct published_port, link);
}

static bool listens_for(const struct published_port *listener, const struct published *published)
{
    return listener->host_side.port == published->host_port && listener->port == published->port;
}

static bool open_listener(struct publisher *publisher, struct endpoint host_side, uint16_t port,
                          struct error *error)
{
    CLEANUP(fd_close) int fd = listener_open(&host_side, error);
    if (fd < 0 && host_side.address.version == 6 &&
        (error->number == EADDRNOTAVAIL || error->number == EAFNOSUPPORT))
        return true;
    if (fd < 0)
        return error_remedy(error, "write --publish HOST_PORT:%u", port);
    struct published_port *listener = malloc(sizeof *listener);
    if (!listener)
        return error_memory(error);
    *listener = (struct published_port){
        .publisher = publisher, .host_side = host_side, .port = port, .is_new = true};
    list_append(&publisher->listeners, &listener->link);
    acceptor_start(&listener->acceptor, publisher->sandbox->supervisor->loop, fd_take(&fd),
                   has_room, on_accepted);
    return true;
}

static bool open_unless_open(struct publisher *publisher, const struct published *published,
                             struct error *error)
{
    LIST_EACH (link, &publisher->listeners)
        if (listens_for(listener_of(link), published))
            return true;
    for (size_t i = 0; i < 2; i++)
        if (!open_listener(publisher,
                           (struct endpoint){publisher->targets[i], published->host_port},
                           published->port, error))
            return false;
    return true;
}

static void close_listener(struct published_port *listener)
{
    LIST_EACH (link, &listener->publisher->pending)
        if (CONTAINER_OF(link, struct pending_connect, link)->listener == listener)
            pending_free(CONTAINER_OF(link, struct pending_connect, link));
    acceptor_stop(&listener->acceptor);
    list_remove(&listener->link);
    free(listener);
}

static bool is_listed(const struct published_port *listener, const struct published *ports,
                      size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (listens_for(listener, &ports[i]))
            return true;
    return false;
}

/*
 * A flow records only its port in the sandbox, so flows stay open while any host port still
 * forwards to that port.
 */
static void end_flows_unless_reachable(struct publisher *publisher, uint16_t port)
{
    LIST_EACH (link, &publisher->listeners)
        if (listener_of(link)->port == port)
            return;
    proxy_handle_unpublish(publisher->sandbox, port);
}

bool publisher_set(struct publisher *publisher, const struct published *ports, size_t count,
                   struct error *error)
{
    bool opened = true;
    for (size_t i = 0; opened && i < count; i++)
        opened = open_unless_open(publisher, &ports[i], error);
    LIST_EACH (link, &publisher->listeners) {
        struct published_port *listener = listener_of(link);
        uint16_t port = listener->port;
        bool stays = opened ? is_listed(listener, ports, count) : !listener->is_new;
        listener->is_new = false;
        if (stays)
            continue;
        /* In this order, the host's port is free by the time that a client sees its flow end. */
        close_listener(listener);
        end_flows_unless_reachable(publisher, port);
    }
    return opened;
}

json_t *publisher_listeners(const struct publisher *publisher)
{
    json_t *list = json_array();
    LIST_EACH (link, &publisher->listeners)
        json_collect(&list, json_string(endpoint_format(&listener_of(link)->host_side).text));
    return list;
}

struct publisher *publisher_new(struct sandbox *sandbox, int namespace)
{
    struct publisher *publisher = malloc(sizeof *publisher);
    if (!publisher)
        return NULL;
    *publisher = (struct publisher){
        .sandbox = sandbox,
        .namespace = namespace,
        .targets = {address_from_u32(INADDR_LOOPBACK),
                    address_from_bytes(AF_INET6, &in6addr_loopback), sandbox->plan.sandbox},
    };
    list_init(&publisher->pending);
    list_init(&publisher->listeners);
    return publisher;
}

void publisher_free(struct publisher *publisher)
{
    if (!publisher)
        return;
    LIST_EACH (link, &publisher->listeners)
        close_listener(listener_of(link));
    free(publisher);
}
