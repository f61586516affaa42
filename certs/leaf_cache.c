#include "certs/leaf_cache.h"

#include "base/hashmap.h"
#include "base/list.h"

#include <stdlib.h>
#include <string.h>

#define DAY ((time_t)86400)
/* A leaf is used for much less than it is valid, which leaves room for a guest's own clock. */
#define VALID_BEFORE (7 * DAY)
#define VALID_AFTER (30 * DAY)
#define USED_BEFORE DAY
#define USED_AFTER (7 * DAY)

struct leaf_cache {
    const struct signer *signer;
    EVP_PKEY *key;
    struct hashmap by_host;
    struct list by_use; /* the longest unused first */
};

struct leaf {
    struct list link;
    X509 *certificate;
    struct validity used;
    size_t host_length;
    char host[];
};

static void leaf_free(void *pointer)
{
    struct leaf *leaf = pointer;
    X509_free(leaf->certificate);
    free(leaf);
}

struct leaf_cache *leaf_cache_new(const struct signer *signer, struct error *error)
{
    struct leaf_cache *leaves = calloc(1, sizeof *leaves);
    if (!leaves) {
        error_memory(error);
        return NULL;
    }
    list_init(&leaves->by_use);
    leaves->signer = signer;
    leaves->key = certificate_make_key(error);
    if (leaves->key)
        return leaves;
    free(leaves);
    return NULL;
}

void leaf_cache_free(struct leaf_cache *leaves)
{
    if (!leaves)
        return;
    hashmap_free(&leaves->by_host, leaf_free);
    EVP_PKEY_free(leaves->key);
    free(leaves);
}

EVP_PKEY *leaf_cache_key(const struct leaf_cache *leaves)
{
    return leaves->key;
}

static struct text leaf_host(const struct leaf *leaf)
{
    return (struct text){leaf->host, leaf->host_length};
}

static void leaf_cache_drop(struct leaf_cache *leaves, struct leaf *leaf)
{
    hashmap_remove(&leaves->by_host, leaf_host(leaf));
    list_remove(&leaf->link);
    leaf_free(leaf);
}

static struct validity within(struct validity outer, time_t from, time_t until)
{
    return (struct validity){from > outer.from ? from : outer.from,
                             until < outer.until ? until : outer.until};
}

static bool leaf_fill(struct leaf *leaf, struct leaf_cache *leaves, time_t now, struct error *error)
{
    struct validity chain;
    if (!signer_validity(leaves->signer, now, &chain, error))
        return false;
    leaf->used = within(chain, now - USED_BEFORE, now + USED_AFTER);
    /* Sandboxes share leaves, so the dates must not tell one when another first came here. */
    time_t today = now - now % DAY;
    leaf->certificate =
        certificate_make_leaf(leaves->signer, leaves->key, leaf_host(leaf),
                              within(chain, today - VALID_BEFORE, today + VALID_AFTER), error);
    return leaf->certificate &&
           (hashmap_put(&leaves->by_host, leaf_host(leaf), leaf) || error_memory(error));
}

static struct leaf *leaf_cache_mint(struct leaf_cache *leaves, struct text host, time_t now,
                                    struct error *error)
{
    if (leaves->by_host.count == LEAVES_MAX)
        leaf_cache_drop(leaves, CONTAINER_OF(leaves->by_use.next, struct leaf, link));
    struct leaf *leaf = calloc(1, sizeof *leaf + host.length);
    if (!leaf) {
        error_memory(error);
        return NULL;
    }
    leaf->host_length = host.length;
    memcpy(leaf->host, host.data, host.length);
    if (leaf_fill(leaf, leaves, now, error))
        return leaf;
    leaf_free(leaf);
    return NULL;
}

X509 *leaf_cache_get(struct leaf_cache *leaves, struct text host, time_t now, struct error *error)
{
    if (host.length == 0 || host.length > LEAF_HOST_MAX) {
        error_set(error, "cannot make a certificate for a host of %zu bytes", host.length);
        return NULL;
    }
    struct leaf *leaf = hashmap_get(&leaves->by_host, host);
    if (leaf && (now < leaf->used.from || now > leaf->used.until)) {
        leaf_cache_drop(leaves, leaf);
        leaf = NULL;
    }
    if (!leaf)
        leaf = leaf_cache_mint(leaves, host, now, error);
    if (!leaf)
        return NULL;
    list_append(&leaves->by_use, &leaf->link);
    return leaf->certificate;
}
