/* What the logs show of each destination, and which of it the existing policy does not allow. */
#pragma once

#include "audit/learn/path_patterns.h"
#include "audit/read/record_query.h"
#include "base/error.h"

#define MIRRORS_MAX 64

struct traffic {
    uint64_t connections, requests, bytes_out, bytes_in;
    bool refused; /* some of it was denied at the time */
};

enum route_class {
    ROUTES_READING,
    ROUTES_CLONING,
    ROUTES_WRITING,
    ROUTES_WRITING_REFUSED, /* denied at the time */
    ROUTE_CLASSES,
};

/* One protocol on one port of a site. */
struct service {
    struct text key;
    uint16_t port;
    enum protocol protocol;
    struct traffic traffic;
    bool wanted;     /* the existing policy does not allow all of it */
    bool closed;     /* nor even its connections */
    bool unseen;     /* some requests, if it had any, are not in the log */
    bool tunnelled;  /* TLS passed without being opened */
    bool in_preset;  /* a preset allows its connections, and perhaps some of its routes */
    uint64_t unruly; /* requests that no method or path rule can allow */
    struct routes routes[ROUTE_CLASSES];
};

/* One name, or one address that was dialled as such. */
struct site {
    struct text name;
    struct hashmap services;
    uint64_t lookups; /* that the existing policy does not allow */
    struct address internal_address;
    bool lookup_refused, missing;
    bool metadata, internal; /* it led to such an address, which the existing policy refuses */
    bool reachable;          /* it also led to an address that passes */
    bool deny_ruled;         /* a deny rule refused it at the time */
    bool barred;             /* a deny rule of the existing policy refuses it */
    bool in_preset;
};

/* Zeroed, with `existing` set, it is ready. */
struct evidence {
    const struct policy *existing; /* in audit mode, so that what it denies no rule can allow */
    struct hashmap sites;
    struct hashmap mirrors; /* presets with a URL that the requests suggest; values are texts */
    bool inspecting;        /* a sandbox ran under --inspect */
    uint64_t metadata, barred, unsupported, lost;
};

void evidence_free(struct evidence *evidence);
/* An entry_visitor. */
MUST_USE bool evidence_add(void *evidence, const struct entry *entry, struct error *error);

/* With a NULL service, the port is 0. */
struct destination site_destination(const struct site *site, const struct service *service);
/* Is it TLS on 443 or HTTP on 80, which a rule of the name alone allows? */
bool service_is_web(const struct service *service);
/* Must it be allowed whole, because its requests are not known? */
bool service_is_whole(const struct evidence *evidence, const struct service *service);
void traffic_add(struct traffic *sum, const struct traffic *more);
bool traffic_is_upload(const struct traffic *traffic);
