/*
 * A grant is known by its key: a rule's canonical text, "--preset NAME" or "--publish
 * HOST_PORT:PORT". The keys are saved in a daemon's state.
 */
#pragma once

#include "rules/policy.h"

#include <jansson.h>

#define GRANTS_MAX 256
#define PUBLISHED_MAX 64

struct published {
    uint16_t host_port, port;
};

/* [HOST_PORT:]PORT */
MUST_USE bool published_parse(struct text text, struct published *published, struct error *error);

/* Checks a request's `rule`, `rules`, `presets` and `publish`. Returns {KEY: null}, or NULL. */
MUST_USE json_t *grant_keys_read(const json_t *request, struct error *error);
/* {"rule": ...}, {"preset": ...} or {"publish": ...}; NULL for want of memory. */
MUST_USE json_t *grant_key_describe(const char *key);
/* False unless the key publishes a port. */
MUST_USE bool grant_key_published(const char *key, struct published *published);
/* The rules and presets among an object's keys. *policy stays NULL if there is none. */
MUST_USE bool grant_keys_compile(json_t *grants, struct policy **policy, struct error *error);
