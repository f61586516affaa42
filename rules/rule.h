/* One rule: [METHOD,... ][http://|https://|tcp://]HOST[:PORT][/PATH] */
#pragma once

#include "rules/url.h"

#define RULE_LENGTH_MAX 4096

enum host_kind {
    HOST_NAME,  /* example.com */
    HOST_BELOW, /* *.example.com */
    HOST_TREE,  /* .example.com */
    HOST_ANY,   /* a lone star */
    HOST_RANGE, /* an address, or a range of them */
};

/* Where a rule was written. */
struct origin {
    const char *name; /* a file's path, or a preset as it was asked for; NULL for a flag */
    uint32_t line;
    bool is_preset;
};

/* One allocation, which all its texts point into. */
struct rule {
    enum host_kind kind;
    enum protocol protocol; /* with a port; PROTOCOL_TCP is any bytes */
    uint16_t port;          /* 0 if the rule has neither scheme nor port */
    struct address_range range;
    struct text name;    /* without the wildcard */
    struct text methods; /* as in rules/method.h */
    struct text pattern; /* as in rules/glob.h; empty for any path */
    struct text prefix;  /* the pattern's fixed prefix, folded */
    struct origin origin;
    /* The index's links: see rules/rule_set.h. */
    struct rule *next_site, *next_path;
    struct path_index *paths;
    char text[]; /* canonical: parsing it gives the same rule */
};

/* Free the result with free(). The error quotes the rule. */
MUST_USE struct rule *rule_parse(struct text typed, struct error *error);
/* An `internal` entry: a rule for `names`, whose `range` is what they may resolve to. */
MUST_USE struct rule *rule_parse_internal(struct text names, struct text range,
                                          struct error *error);

/* Does it have a method or a path? */
static inline bool rule_is_narrow(const struct rule *rule)
{
    return rule->methods.length > 0 || rule->pattern.length > 0;
}

/* As an allow rule: is this one of its ports? */
static inline bool rule_has_port(const struct rule *rule, uint16_t port)
{
    return rule->port ? rule->port == port : port == PORT_HTTP || port == PORT_HTTPS;
}

/* As an allow rule: does it pass this protocol on this port? */
static inline bool rule_speaks(const struct rule *rule, const struct destination *to)
{
    if (!rule_has_port(rule, to->port))
        return false;
    if (rule->port == 0)
        return to->protocol == protocol_of_port(to->port);
    return rule->protocol == PROTOCOL_TCP || rule->protocol == to->protocol;
}

/* As a deny rule, which covers every protocol, and every port if it names none. */
static inline bool rule_denies_port(const struct rule *rule, uint16_t port)
{
    return rule->port == 0 || rule->port == port;
}
