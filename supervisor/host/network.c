#include "supervisor/host/network.h"

#include "base/file.h"
#include "netns-setup/gateway/host_addresses.h"
#include "supervisor/host/file_stamp.h"
#include "supervisor/host/resolv_conf.h"
#include "supervisor/json_util.h"
#include "supervisor/warn_nonblock.h"

#include <errno.h>
#include <net/if.h>
#include <stdlib.h>

#define RESOLV_CONF "/etc/resolv.conf"
#define HOSTS "/etc/hosts"
/*
 * The files are polled. inotify would miss a swapped symbolic link or a mount over them, and
 * closing its descriptor takes longer than a short run does.
 */
#define POLL_SECONDS 0.2

struct host_network {
    struct ev_loop *loop;
    struct monitors *monitors;
    json_t *resolvers, *listeners;
    bool listeners_changed;
    struct address *addresses; /* as last sent */
    size_t address_count;
    struct file_stamp resolv_conf, hosts;
    ev_io address_changes;
    ev_timer poll;
    bool failing;
};

static bool read_if_present(const char *path, struct buffer *content, struct error *error)
{
    return file_read(path, content, error) || error->number == ENOENT;
}

static struct text address_bytes(const struct address *addresses, size_t count)
{
    return (struct text){(const char *)addresses, count * sizeof *addresses};
}

/* An interface's name or index. It is read again whenever the host's addresses change. */
static uint32_t zone_index(struct text zone, const struct endpoint *server)
{
    CLEANUP(pointer_free) char *name = zone.length ? text_copy(zone) : NULL;
    uint64_t index = name ? if_nametoindex(name) : 0;
    if (name && !index && !text_to_number(zone, UINT32_MAX, &index))
        warn_nonblock("cannot use the nameserver %s in " RESOLV_CONF ": there is no interface %s",
                      address_format(&server->address).text, name);
    return (uint32_t)index;
}

static size_t parse_endpoints(const json_t *list, struct endpoint *endpoints, size_t most)
{
    INVARIANT(json_array_size(list) <= most);
    for (size_t i = 0; i < json_array_size(list); i++)
        INVARIANT(
            endpoint_parse(text_of(json_string_value(json_array_get(list, i))), 0, &endpoints[i]));
    return json_array_size(list);
}

static struct resolver_settings choose_resolvers(const json_t *given, struct text resolv_conf)
{
    struct resolv_conf conf = resolv_conf_parse(resolv_conf);
    struct resolver_settings resolver = {
        .timeout_ms = conf.timeout_ms, .attempts = conf.attempts, .tcp_only = conf.tcp_only};
    resolver.server_count = parse_endpoints(given, resolver.servers, RESOLVER_SERVERS_MAX);
    for (size_t i = 0; i < conf.server_count && !json_array_size(given); i++) {
        resolver.servers[resolver.server_count++] = conf.servers[i];
        resolver.zones[i] = zone_index(conf.zones[i], &conf.servers[i]);
    }
    return resolver;
}

static bool configure(struct host_network *network, struct error *error)
{
    CLEANUP(buffer_free) struct buffer resolv_conf = BUFFER(HOST_FILE_MAX);
    CLEANUP(buffer_free) struct buffer hosts = BUFFER(HOST_FILE_MAX);
    if (!read_if_present(RESOLV_CONF, &resolv_conf, error) ||
        !read_if_present(HOSTS, &hosts, error))
        return false;
    struct ipc_command command = {
        .type = COMMAND_NETWORK,
        .network.resolver = choose_resolvers(network->resolvers, buffer_text(&resolv_conf))};
    command.network.listener_count =
        parse_endpoints(network->listeners, command.network.listeners, LISTENERS_MAX);
    CLEANUP(fd_close) int hosts_blob = blob_make(buffer_text(&hosts), error);
    CLEANUP(fd_close)
    int addresses_blob =
        blob_make(address_bytes(network->addresses, network->address_count), error);
    return hosts_blob >= 0 && addresses_blob >= 0 &&
           monitors_configure(network->monitors, SETTING_NETWORK, &command,
                              (int[]){hosts_blob, addresses_blob}, 2, error);
}

/* The command empties the monitors' DNS caches, so it is sent only if something differs. */
static bool refresh(struct host_network *network, bool read_addresses_too, struct error *error)
{
    bool changed = network->failing || network->listeners_changed;
    network->listeners_changed = false;
    changed |= file_stamp_update(&network->resolv_conf, RESOLV_CONF);
    changed |= file_stamp_update(&network->hosts, HOSTS);
    if (read_addresses_too) {
        struct address *addresses = NULL;
        size_t count;
        if (!host_addresses_read(network->address_changes.fd, &addresses, &count, error))
            return false;
        changed |= !text_equal(address_bytes(addresses, count),
                               address_bytes(network->addresses, network->address_count));
        free(network->addresses);
        network->addresses = addresses;
        network->address_count = count;
    }
    return !changed || configure(network, error);
}

/* After a failure only the timer tries again, so that an unread socket cannot spin the loop. */
static void refresh_or_warn(struct host_network *network, bool read_addresses_too)
{
    struct error error;
    bool failed = !refresh(network, read_addresses_too, &error);
    if (failed && !network->failing)
        warn_nonblock("cannot follow a change in the host's network, and will try again: %s",
                      error.message);
    network->failing = failed;
    if (failed)
        ev_io_stop(network->loop, &network->address_changes);
    else
        ev_io_start(network->loop, &network->address_changes);
}

static void on_address_change(struct ev_loop *loop UNUSED, ev_io *watcher, int events UNUSED)
{
    refresh_or_warn(CONTAINER_OF(watcher, struct host_network, address_changes), true);
}

static void on_poll(struct ev_loop *loop UNUSED, ev_timer *timer, int events UNUSED)
{
    struct host_network *network = CONTAINER_OF(timer, struct host_network, poll);
    refresh_or_warn(network, network->failing);
}

struct host_network *host_network_watch(struct ev_loop *loop, struct monitors *monitors,
                                        json_t *resolvers, json_t *listeners, struct error *error)
{
    struct host_network *network = malloc(sizeof *network);
    if (!network) {
        error_memory(error);
        return NULL;
    }
    *network = (struct host_network){.loop = loop,
                                     .monitors = monitors,
                                     .resolvers = json_incref(resolvers),
                                     .listeners = json_incref(listeners)};
    int watch = host_addresses_watch(error);
    ev_io_init(&network->address_changes, on_address_change, watch, EV_READ);
    ev_timer_init(&network->poll, on_poll, POLL_SECONDS, POLL_SECONDS);
    if (watch < 0 || !refresh(network, true, error)) {
        host_network_free(network);
        return NULL;
    }
    ev_io_start(loop, &network->address_changes);
    ev_timer_start(loop, &network->poll);
    return network;
}

void host_network_set_listeners(struct host_network *network, json_t *listeners)
{
    if (json_equal(listeners, network->listeners))
        return;
    json_replace(&network->listeners, json_incref(listeners));
    network->listeners_changed = true;
    refresh_or_warn(network, network->failing);
}

void host_network_free(struct host_network *network)
{
    if (!network)
        return;
    ev_io_stop(network->loop, &network->address_changes);
    ev_timer_stop(network->loop, &network->poll);
    fd_close(&network->address_changes.fd);
    json_decref(network->resolvers);
    json_decref(network->listeners);
    free(network->addresses);
    free(network);
}
