/*
 * One sandbox's resolved names. An answer is pinned for its TTL, within bounds,
 * and asked for once.
 */
#pragma once

#include "base/table.h"
#include "proxy/dial/network.h"
#include "proxy/loop/turn.h"

struct pins {
    struct network *network;
    struct table by_name;
    struct list by_age; /* those that have their answer, the longest unused first */
    size_t asking;
};

struct pin_request {
    struct list link; /* linked while it waits */
    struct task *owner;
    struct answer answer;
};

void pins_init(struct pins *pins, struct network *network);
void pins_free(struct pins *pins);

/* Answers from the hosts file or a pin, sending nothing. False if the name must be asked for. */
MUST_USE bool pins_find(struct pins *pins, const struct host *name, struct answer *answer);
/* Fills in the request's answer, now or later: then it unlinks it and schedules its owner. */
void pins_ask(struct pins *pins, const struct host *name, struct pin_request *request);
/* Has the next dial try this address first. */
void pins_prefer(struct pins *pins, const struct host *name, const struct address *address);
/* Has it try this address last. Returns whether there is another. */
MUST_USE bool pins_demote(struct pins *pins, const struct host *name,
                          const struct address *address);
