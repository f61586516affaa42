#include "monitor/host_net.h"

#include "base/base64.h"
#include "base/file.h"
#include "base/json.h"
#include "rules/addr_class.h"
#include "rules/host_list.h"
#include "rules/loopback.h"
#include "wire/hosts_file.h"

#include <stdlib.h>
#include <string.h>

#define HOSTS_FILE_MAX (64 * 1024 * 1024)

static const char *const dial_names[] = {NULL, "address", "name", "unresolved"};

static struct text address_key(const struct address *address)
{
    return (struct text){(const char *)address, sizeof *address};
}

static struct text text_at(const json_t *array, size_t index)
{
    return text_of(json_string_value(json_array_get(array, index)));
}

static void network_forget_host(struct network *network)
{
    hosts_free(network->hosts);
    hashmap_free(&network->own, NULL);
    free(network->own_addresses);
    free(network->listeners);
}

static bool take_own(struct network *network, const json_t *addresses, const json_t *body,
                     struct error *error)
{
    const json_t *listeners = json_object_get(body, "own_listeners");
    network->listener_count = json_array_size(listeners);
    network->own_addresses = calloc(json_array_size(addresses) + 1, sizeof(struct address));
    network->listeners = calloc(network->listener_count + 1, sizeof(struct endpoint));
    if (!network->own_addresses || !network->listeners)
        return error_memory(error);
    for (size_t i = 0; i < json_array_size(addresses); i++) {
        struct address *address = &network->own_addresses[i];
        if (!address_parse(text_at(addresses, i), address))
            return error_set(error, "one of the host's addresses is malformed");
        if (!hashmap_put(&network->own, address_key(address), address))
            return error_memory(error);
    }
    for (size_t i = 0; i < network->listener_count; i++)
        if (!endpoint_parse(text_at(listeners, i), 0, &network->listeners[i]))
            return error_set(error, "one of Postern's own ports is malformed");
    return true;
}

static bool read_own(struct network *network, const json_t *body, int blob, struct error *error)
{
    CLEANUP(buffer_free) struct buffer text = BUFFER(HOSTS_FILE_MAX);
    if (!blob_read(blob, &text, error))
        return false;
    json_t *addresses = json_from_text(buffer_text(&text), 0, NULL);
    bool taken = addresses ? take_own(network, addresses, body, error) : error_memory(error);
    json_decref(addresses);
    return taken;
}

static bool read_hosts(struct network *network, int blob, struct error *error)
{
    CLEANUP(buffer_free) struct buffer content = BUFFER(HOSTS_FILE_MAX);
    if (!blob_read(blob, &content, error))
        return false;
    network->hosts = hosts_parse(buffer_text(&content));
    return network->hosts || error_memory(error);
}

static bool read_resolvers(struct network *network, const json_t *body, struct error *error)
{
    const json_t *servers = json_object_get(body, "resolvers");
    const json_t *zones = json_object_get(body, "zones");
    struct resolver_settings settings = {
        .timeout_ms = (int)json_integer_value(json_object_get(body, "timeout_ms")),
        .attempts = (int)json_integer_value(json_object_get(body, "attempts")),
        .tcp_only = json_is_true(json_object_get(body, "tcp_only")),
        .server_count = size_min(json_array_size(servers), RESOLVER_SERVERS_MAX),
    };
    for (size_t i = 0; i < settings.server_count; i++) {
        if (!endpoint_parse(text_at(servers, i), 53, &settings.servers[i]))
            return error_set(error, "a resolver's address is malformed");
        settings.zones[i] = (uint32_t)json_integer_value(json_array_get(zones, i));
    }
    if (!network->resolver && !(network->resolver = resolver_new(network->loop)))
        return error_memory(error);
    resolver_configure(network->resolver, &settings);
    return true;
}

bool network_update(struct network *network, const json_t *body, const int blobs[2],
                    struct error *error)
{
    struct network fresh = {0};
    if (!read_own(&fresh, body, blobs[1], error) || !read_hosts(&fresh, blobs[0], error) ||
        !read_resolvers(network, body, error)) {
        network_forget_host(&fresh);
        return false;
    }
    network_forget_host(network);
    fresh.loop = network->loop;
    fresh.generation = network->generation + 1;
    fresh.resolver = network->resolver;
    fresh.parent = network->parent;
    *network = fresh;
    return true;
}

static void parent_free(struct parent *parent)
{
    free(parent->authorization);
    if (parent->exceptions)
        host_list_free(parent->exceptions);
    *parent = (struct parent){0};
}

static bool read_credentials(struct parent *parent, const char *credentials, struct error *error)
{
    if (!credentials)
        return true;
    CLEANUP(buffer_wipe) struct buffer line = BUFFER(16 * 1024);
    buffer_add(&line, TEXT("Proxy-Authorization: Basic "));
    base64_encode(&line, text_of(credentials));
    buffer_add(&line, TEXT("\r\n"));
    parent->authorization = line.failed ? NULL : text_copy(buffer_text(&line));
    return parent->authorization || error_set(error, "the parent's credentials are too long");
}

static bool read_exceptions(struct parent *parent, const json_t *list, struct error *error)
{
    size_t count = json_array_size(list);
    const char **entries = calloc(count + 1, sizeof *entries);
    if (!entries)
        return error_memory(error);
    for (size_t i = 0; i < count; i++)
        entries[i] = json_is_string(json_array_get(list, i)) ? text_at(list, i).data : "";
    parent->exceptions = host_list_new(entries, count, error);
    free(entries);
    return parent->exceptions != NULL;
}

bool network_set_parent(struct network *network, const json_t *body, struct error *error)
{
    struct parent parent = {.port = (uint16_t)json_integer_value(json_object_get(body, "port"))};
    struct text dial = text_of(json_string_value(json_object_get(body, "dial")));
    struct text host = text_of(json_string_value(json_object_get(body, "host")));
    struct address address;
    for (enum parent_dial mode = PARENT_ADDRESS; mode <= PARENT_UNRESOLVED; mode++)
        if (text_equal(dial, text_of(dial_names[mode])))
            parent.dial = mode;
    if (address_parse(host, &address))
        host_from_address(&address, &parent.host);
    else if (!host_parse(host, &parent.host))
        parent.dial = PARENT_NONE;
    if (!parent.dial || !parent.port)
        return error_set(error, "the description of the parent proxy is malformed");
    if (!read_credentials(&parent, json_string_value(json_object_get(body, "credentials")),
                          error) ||
        !read_exceptions(&parent, json_object_get(body, "exceptions"), error)) {
        parent_free(&parent);
        return false;
    }
    parent_free(&network->parent);
    network->parent = parent;
    return true;
}

void network_free(struct network *network)
{
    resolver_free(network->resolver);
    network_forget_host(network);
    parent_free(&network->parent);
}

size_t network_find_local(const struct network *network, const struct host *name,
                          const struct address **addresses)
{
    static const struct address loopback = {4, {127, 0, 0, 1}};
    size_t count = hosts_find(network->hosts, host_text(name), addresses);
    if (count || !host_is_loopback(name))
        return count;
    *addresses = &loopback;
    return 1;
}

bool network_is_own(const struct network *network, const struct address *address)
{
    struct address inner = address_unwrap(address);
    return hashmap_get(&network->own, address_key(address)) ||
           (!address_equal(&inner, address) && hashmap_get(&network->own, address_key(&inner)));
}

static bool is_unspecified(const struct address *address)
{
    return address_equal(address, &(struct address){.version = address->version});
}

bool network_is_listener(const struct network *network, const struct endpoint *endpoint)
{
    struct address address = address_unwrap(&endpoint->address);
    for (size_t i = 0; i < network->listener_count; i++) {
        const struct endpoint *listener = &network->listeners[i];
        if (listener->port != endpoint->port)
            continue;
        /* The kernel takes a connection to 0.0.0.0 or :: for one to this machine. */
        if (address_equal(&listener->address, &address) || is_unspecified(&address) ||
            (is_unspecified(&listener->address) &&
             (address_is_loopback(&address) || network_is_own(network, &address))))
            return true;
    }
    return false;
}

enum parent_dial network_parent_for(const struct network *network, const struct host *host,
                                    uint16_t port, const struct address *address)
{
    const struct parent *parent = &network->parent;
    if (!parent->dial || host_list_has(parent->exceptions, host, port, address))
        return PARENT_NONE;
    return host->address.version ? PARENT_ADDRESS : parent->dial;
}

enum parent_dial network_route(const struct network *network, const struct host *host,
                               uint16_t port, struct answer *answer)
{
    size_t direct = 0;
    for (size_t i = 0; i < answer->count; i++)
        if (!network_parent_for(network, host, port, &answer->addresses[i]))
            answer->addresses[direct++] = answer->addresses[i];
    if (direct == 0)
        return network_parent_for(network, host, port, NULL);
    answer->count = direct;
    return PARENT_NONE;
}

const char *parent_dial_name(enum parent_dial dial)
{
    return dial_names[dial];
}
