/* The worker may not enter the sandbox, so the supervisor dials, and hands it both ends. */
#include "supervisor/run/publish.h"

#include "netns-setup/gateway/namespace.h"
#include "supervisor/host/listener.h"
#include "supervisor/sandbox/handoff.h"

#include <errno.h>
#include <netinet/in.h>
#include <stdlib.h>

struct publisher {
    struct tenant *tenant;
    int namespace;
    struct address targets[3]; /* where a server inside may be bound, in the order tried */
    struct list dials;
    size_t dial_count, door_count;
    struct door {
        struct acceptor acceptor;
        struct publisher *publisher;
        uint16_t port;
    } doors[];
};

struct inward_dial {
    struct list link;
    const struct door *door;
    int client;
    size_t tried;
    ev_io connected;
    ev_timer deadline;
};

static void dial_hang_up(struct inward_dial *dial)
{
    ev_io_stop(dial->door->acceptor.loop, &dial->connected);
    fd_close(&dial->connected.fd);
}

static void dial_free(struct inward_dial *dial)
{
    dial_hang_up(dial);
    ev_timer_stop(dial->door->acceptor.loop, &dial->deadline);
    fd_close(&dial->client);
    list_remove(&dial->link);
    dial->door->publisher->dial_count--;
    free(dial);
}

/* A reset is the nearest that an accepted connection comes to "connection refused". */
static void dial_refuse(struct inward_dial *dial)
{
    struct linger reset = {.l_onoff = 1};
    (void)setsockopt(dial->client, SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
    dial_free(dial);
}

static void dial_next(struct inward_dial *dial)
{
    const struct publisher *publisher = dial->door->publisher;
    while (dial->tried < ARRAY_LENGTH(publisher->targets)) {
        struct endpoint target = {publisher->targets[dial->tried++], dial->door->port};
        struct sockaddr_storage address;
        socklen_t size = endpoint_to_socket(&target, &address);
        struct error error;
        CLEANUP(fd_close)
        int fd = namespace_tcp_socket(publisher->namespace, address.ss_family, &error);
        if (fd < 0 || (connect(fd, (struct sockaddr *)&address, size) != 0 && errno != EINPROGRESS))
            continue;
        ev_io_set(&dial->connected, fd_take(&fd), EV_WRITE);
        ev_io_start(dial->door->acceptor.loop, &dial->connected);
        return;
    }
    dial_refuse(dial);
}

static void on_connected(struct ev_loop *loop UNUSED, ev_io *watcher, int events UNUSED)
{
    struct inward_dial *dial = CONTAINER_OF(watcher, struct inward_dial, connected);
    int fault = 0;
    socklen_t size = sizeof fault;
    if (getsockopt(watcher->fd, SOL_SOCKET, SO_ERROR, &fault, &size) != 0 || fault != 0) {
        dial_hang_up(dial);
        dial_next(dial);
        return;
    }
    custody_tell(dial->door->publisher->tenant, "publish",
                 (struct order){json_pack("{si}", "port", dial->door->port),
                                (int[]){dial->client, watcher->fd}, .fd_count = 2});
    dial_free(dial);
}

static void on_deadline(struct ev_loop *loop UNUSED, ev_timer *timer, int events UNUSED)
{
    dial_refuse(CONTAINER_OF(timer, struct inward_dial, deadline));
}

static bool has_room(const struct acceptor *acceptor)
{
    return CONTAINER_OF(acceptor, struct door, acceptor)->publisher->dial_count < PUBLISH_DIALS_MAX;
}

static void on_accepted(struct acceptor *acceptor, int fd)
{
    const struct door *door = CONTAINER_OF(acceptor, struct door, acceptor);
    struct publisher *publisher = door->publisher;
    struct inward_dial *dial = malloc(sizeof *dial);
    if (!dial) {
        fd_close(&fd);
        return;
    }
    *dial = (struct inward_dial){.door = door, .client = fd};
    ev_io_init(&dial->connected, on_connected, -1, EV_WRITE);
    ev_timer_init(&dial->deadline, on_deadline, PUBLISH_DIAL_SECONDS, 0);
    ev_timer_start(acceptor->loop, &dial->deadline);
    list_append(&publisher->dials, &dial->link);
    publisher->dial_count++;
    dial_next(dial);
}

static bool open_door(struct publisher *publisher, struct endpoint outside, uint16_t port,
                      json_t *listeners, struct error *error)
{
    int fd = listener_open(&outside, error);
    if (fd < 0 && outside.address.version == 6 &&
        (error->number == EADDRNOTAVAIL || error->number == EAFNOSUPPORT))
        return true;
    if (fd < 0)
        return error_remedy(error, "write --publish HOST_PORT:%u", port);
    struct door *door = &publisher->doors[publisher->door_count++];
    *door = (struct door){.publisher = publisher, .port = port};
    acceptor_start(&door->acceptor, publisher->tenant->supervisor->loop, fd, has_room, on_accepted);
    return json_array_append_new(listeners, json_string(endpoint_format(&outside).text)) == 0 ||
           error_memory(error);
}

struct publisher *publisher_new(struct tenant *tenant, int namespace, const struct published *ports,
                                size_t count, json_t *listeners, struct error *error)
{
    struct publisher *publisher = malloc(sizeof *publisher + 2 * count * sizeof(struct door));
    if (!publisher) {
        error_memory(error);
        return NULL;
    }
    *publisher = (struct publisher){
        .tenant = tenant,
        .namespace = namespace,
        .targets = {address_from_u32(INADDR_LOOPBACK),
                    address_from_bytes(AF_INET6, &in6addr_loopback), tenant->plan.sandbox},
    };
    list_init(&publisher->dials);
    for (size_t i = 0; i < 2 * count; i++) {
        struct endpoint outside = {publisher->targets[i % 2], ports[i / 2].host_port};
        if (!open_door(publisher, outside, ports[i / 2].port, listeners, error)) {
            publisher_free(publisher);
            return NULL;
        }
    }
    return publisher;
}

void publisher_free(struct publisher *publisher)
{
    if (!publisher)
        return;
    LIST_EACH (link, &publisher->dials)
        dial_free(CONTAINER_OF(link, struct inward_dial, link));
    for (size_t i = 0; i < publisher->door_count; i++)
        acceptor_stop(&publisher->doors[i].acceptor);
    free(publisher);
}
