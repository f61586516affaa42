/* One rule: [METHOD,... ][http://|https://|tcp://]HOST[:PORT[-PORT]][/PATH][ KEY=VALUE...] */
#pragma once

#include "rules/conditions.h"
#include "rules/image.h"
#include "rules/policy.h"
#include "rules/url.h"

#define RULE_LENGTH_MAX 4096

enum host_kind {
    HOST_NAME,  /* example.com */
    HOST_BELOW, /* *.example.com */
    HOST_TREE,  /* .example.com */
    HOST_ANY,   /* a lone star */
    HOST_RANGE, /* an address, or a range of them */
};

/* A part of a rule's `text`, or of the bytes after its NUL. */
struct rule_span {
    uint16_t at, length;
};

/* Holds no pointers, and is copied into an image as it is. A new part of a rule is one more span.
 */
struct rule {
    uint16_t size;           /* with `text` and the bytes after it */
    uint8_t kind;            /* an enum host_kind */
    uint8_t protocol;        /* an enum protocol; see rule_protocol */
    struct port_range ports; /* zero if the rule has neither scheme nor port */
    struct address_range range;
    bool has_scheme;
    uint8_t api;  /* an enum request_api; API_NONE unless the rule has conditions */
    bool deletes; /* this and the next two are as in struct conditions */
    struct rule_span names, rpc_methods;
    struct rule_span name;    /* without the leading wildcard; may hold other stars */
    struct rule_span suffix;  /* the labels of `name` after the last one with a star */
    struct rule_span methods; /* as in rules/method.h */
    struct rule_span pattern; /* as in rules/glob.h; empty for any path; for PUSH, a repository */
    struct rule_span folded;  /* the pattern after path_casefold */

    /* Set only in an image. */
    uint32_t line;
    bool is_preset;            /* `source` names a preset, not a file */
    bool is_from_block_list;   /* a hosts file sent the name to 0.0.0.0 */
    image_ref source;          /* a file's path, or a preset as it was typed; none for a flag */
    struct rule_span path_key; /* this and the rest are the index: see rules/rule_set.h */
    image_ref next_bucket, next_path, paths;

    char text[]; /* canonical: parsing it gives the same rule */
};

typedef bool host_parser(struct text text, struct host *host, struct error *error);

/*
 * Free the result with free(). The error quotes the rule. `range` is NULL, or makes the rule an
 * `internal` entry whose names may resolve into that range. The host parser is a parameter so that
 * a program that reads only ASCII names has no code to load libidn2.
 */
MUST_USE struct rule *rule_parse_with(struct text typed, const struct text *range,
                                      host_parser *parse_host, struct error *error);

static inline MUST_USE struct rule *rule_parse(struct text typed, struct error *error)
{
    return rule_parse_with(typed, NULL, host_parse_typed, error);
}

static inline struct text rule_part(const struct rule *rule, struct rule_span span)
{
    return (struct text){rule->text + span.at, span.length};
}

static inline struct conditions rule_conditions(const struct rule *rule)
{
    return (struct conditions){(enum request_api)rule->api, rule->deletes,
                               rule_part(rule, rule->names), rule_part(rule, rule->rpc_methods)};
}

/* Does the rule have a method or a path? */
static inline bool rule_is_l7(const struct rule *rule)
{
    return rule->methods.length > 0 || rule->pattern.length > 0;
}

static inline bool rule_names_ports(const struct rule *rule)
{
    return rule->ports.first != 0;
}

/* As an allow rule: is this one of its ports? */
static inline bool rule_has_port(const struct rule *rule, uint16_t port)
{
    if (!rule_names_ports(rule))
        return port == PORT_HTTP || port == PORT_HTTPS;
    return port >= rule->ports.first && port <= rule->ports.last;
}

/* As an allow rule: the protocol that it passes on one of its ports. PROTOCOL_TCP is any bytes. */
static inline enum protocol rule_protocol(const struct rule *rule, uint16_t port)
{
    return rule->has_scheme ? (enum protocol)rule->protocol : protocol_of_port(port);
}

/* As an allow rule: does it pass this protocol on this port? */
static inline bool rule_speaks(const struct rule *rule, uint16_t port, enum protocol protocol)
{
    enum protocol passed = rule_protocol(rule, port);
    return rule_has_port(rule, port) && (passed == PROTOCOL_TCP || passed == protocol);
}

/* As a deny rule, which covers every protocol, and every port if it names none. */
static inline struct port_range rule_denied_ports(const struct rule *rule)
{
    return rule_names_ports(rule) ? rule->ports : PORTS_ALL;
}

/* Port 0 stands for all ports. */
static inline bool rule_denies_port(const struct rule *rule, uint16_t port)
{
    return port_range_covers(rule_denied_ports(rule),
                             port ? (struct port_range){port, port} : PORTS_ALL);
}
