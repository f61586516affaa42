/* The host's side of the network, as the supervisor last described it. */
#pragma once

#include "base/hashmap.h"
#include "ipc/command.h"
#include "monitor/resolver.h"

struct parent_proxy {
    enum parent_dial dial;
    struct host host;
    uint16_t port;
    char *authorization, *exceptions; /* as in struct parent_command */
};

struct host_net {
    uint64_t generation; /* cached answers from an earlier one are stale */
    struct resolver *resolver;
    struct hosts *hosts;
    struct buffer own_addresses;
    struct hashmap own;
    struct endpoint listeners[LISTENERS_MAX];
    size_t listener_count;
    struct parent_proxy parent;
};

/* After a failure of either, the monitor must exit. */
MUST_USE bool host_net_update(struct host_net *network, const struct network_command *command,
                              int hosts_fd, int addresses_fd, struct error *error);
MUST_USE bool host_net_set_parent(struct host_net *network, const struct parent_command *command,
                                  struct error *error);
void host_net_free(struct host_net *network);

/* A name's addresses without DNS: from the hosts file, or 127.0.0.1 for a `localhost` name. */
size_t host_net_find_local(const struct host_net *network, const struct host *name,
                           const struct address **addresses);
bool host_net_is_own(const struct host_net *network, const struct address *address);
/* Would dialling this reach Postern itself? */
bool host_net_is_listener(const struct host_net *network, const struct endpoint *endpoint);

/* How the parent proxy is used for `host`. `address` is one of that host's, or NULL. */
enum parent_dial host_net_parent_for(const struct host_net *network, const struct host *host,
                                     const struct address *address);
/* The same for all its addresses. If some of them need no parent, only those are kept. */
enum parent_dial host_net_route(const struct host_net *network, const struct host *host,
                                struct dns_result *result);
