/* A sandbox's secrets, and the swap of a placeholder for the value that it stands for. */
#pragma once

#include "base/error.h"
#include "rules/eval.h"
#include "wire/http/message.h"

#include <jansson.h>

/* `values` is the `secrets` of a message. Lasts no longer than `policy`. NULL on failure. */
MUST_USE struct vault *vault_new(const json_t *values, const struct policy *policy,
                                 struct error *error);
void vault_free(struct vault *vault);

struct swap {
    bool refused;
    enum reason reason;
    const char *detail; /* a constant */
    bool exclusive;     /* the host takes no credential but ours */
};

/*
 * Puts secrets into the request where their rules allow. Adds to `names`, with commas between,
 * the secrets that it used, or the one that it refused the request over. `named` is the request's
 * own host, which may be a name where `to` is a bare address.
 */
MUST_USE struct swap vault_swap(const struct vault *vault, const struct destination *to,
                                const struct host *named, const struct request_info *facts,
                                struct message *request, struct buffer *names);
/* May each of these secrets still go into such a request? */
MUST_USE bool vault_allows(const struct vault *vault, struct text names,
                           const struct destination *to, const struct request_info *facts);
