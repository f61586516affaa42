#include "monitor/host_net.h"

#include "base/file.h"
#include "rules/addr_class.h"
#include "rules/loopback.h"
#include "wire/hosts_file.h"

#include <stdlib.h>
#include <string.h>

#define HOST_FILE_MAX (64 * 1024 * 1024)

static struct text address_key(const struct address *address)
{
    return (struct text){(const char *)address, sizeof *address};
}

static void forget_host(struct host_net *network)
{
    hosts_free(network->hosts);
    network->hosts = NULL;
    hashmap_free(&network->own, NULL);
    buffer_free(&network->own_addresses);
}

bool host_net_update(struct host_net *network, const struct network_command *command, int hosts_fd,
                     int addresses_fd, struct error *error)
{
    CLEANUP(buffer_free) struct buffer hosts = BUFFER(HOST_FILE_MAX);
    forget_host(network);
    network->generation++;
    network->own_addresses = BUFFER(HOST_FILE_MAX);
    if (!blob_read(hosts_fd, &hosts, error) ||
        !blob_read(addresses_fd, &network->own_addresses, error))
        return false;
    struct address *own = (struct address *)network->own_addresses.data;
    for (size_t i = 0; i < buffer_length(&network->own_addresses) / sizeof *own; i++)
        if (!hashmap_put(&network->own, address_key(&own[i]), &own[i]))
            return error_memory(error);
    memcpy(network->listeners, command->listeners, sizeof network->listeners);
    network->listener_count = command->listener_count;
    resolver_configure(network->resolver, &command->resolver);
    network->hosts = hosts_parse(buffer_text(&hosts));
    return network->hosts || error_memory(error);
}

bool host_net_set_parent(struct host_net *network, const struct parent_command *command,
                         struct error *error)
{
    struct parent_proxy *parent = &network->parent;
    INVARIANT(!parent->dial);
    *parent = (struct parent_proxy){
        .dial = command->dial,
        .host = command->host,
        .port = command->port,
        .authorization = command->authorization ? strdup(command->authorization) : NULL,
        .exceptions = strdup(command->exceptions),
    };
    return (parent->exceptions && (parent->authorization || !command->authorization)) ||
           error_memory(error);
}

void host_net_free(struct host_net *network)
{
    resolver_free(network->resolver);
    forget_host(network);
    free(network->parent.authorization);
    free(network->parent.exceptions);
}

size_t host_net_find_local(const struct host_net *network, const struct host *name,
                           const struct address **addresses)
{
    static const struct address loopback = {4, {127, 0, 0, 1}};
    size_t count = hosts_find(network->hosts, host_text(name), addresses);
    if (count || !host_is_loopback(name))
        return count;
    *addresses = &loopback;
    return 1;
}

bool host_net_is_own(const struct host_net *network, const struct address *address)
{
    struct address inner = address_unwrap(address);
    return hashmap_get(&network->own, address_key(address)) ||
           (!address_equal(&inner, address) && hashmap_get(&network->own, address_key(&inner)));
}

static bool is_unspecified(const struct address *address)
{
    return address_equal(address, &(struct address){.version = address->version});
}

bool host_net_is_listener(const struct host_net *network, const struct endpoint *endpoint)
{
    struct address address = address_unwrap(&endpoint->address);
    for (size_t i = 0; i < network->listener_count; i++) {
        const struct endpoint *listener = &network->listeners[i];
        if (listener->port != endpoint->port)
            continue;
        /* The kernel takes a connection to 0.0.0.0 or :: for one to this machine. */
        if (address_equal(&listener->address, &address) || is_unspecified(&address) ||
            (is_unspecified(&listener->address) &&
             (address_is_loopback(&address) || host_net_is_own(network, &address))))
            return true;
    }
    return false;
}

static bool range_has(const struct address_range *range, const struct address *address)
{
    struct address inner = address_unwrap(address);
    return range_contains(range, address) || range_contains(range, &inner);
}

/* `.name` covers the name and those below it, and `*.name` only those below. */
static bool exception_covers(struct text exception, const struct host *host,
                             const struct address *address)
{
    struct text name = host_text(host);
    struct address_range range;
    if (range_parse(exception, &range))
        return range_has(&range, &host->address) || (address && range_has(&range, address));
    if (text_starts(exception, TEXT("*.")))
        return text_ends(name, text_skip(exception, 1));
    if (text_starts(exception, TEXT(".")))
        return text_ends(name, exception) || text_equal(name, text_skip(exception, 1));
    return text_equal(name, exception);
}

enum parent_dial host_net_parent_for(const struct host_net *network, const struct host *host,
                                     const struct address *address)
{
    const struct parent_proxy *parent = &network->parent;
    for (struct text rest = text_of(parent->exceptions); rest.length;)
        if (exception_covers(text_split(&rest, ','), host, address))
            return PARENT_NONE;
    return parent->dial && host->address.version ? PARENT_ADDRESS : parent->dial;
}

enum parent_dial host_net_route(const struct host_net *network, const struct host *host,
                                struct dns_result *result)
{
    size_t direct = 0;
    for (size_t i = 0; i < result->count; i++)
        if (!host_net_parent_for(network, host, &result->addresses[i]))
            result->addresses[direct++] = result->addresses[i];
    if (direct == 0)
        return host_net_parent_for(network, host, NULL);
    result->count = direct;
    return PARENT_NONE;
}
