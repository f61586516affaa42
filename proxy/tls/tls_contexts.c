#include "proxy/tls/tls_contexts.h"

#include "base/file.h"

void worker_trust_free(struct worker_trust *trust)
{
    fd_close(&trust->roots_fd);
    fd_close(&trust->ca_fd);
    tls_upstream_free(trust->client);
    tls_downstream_free(trust->server);
    blob_unmap(&trust->roots);
    ca_free(trust->ca);
    *trust = WORKER_TRUST_NONE;
}

void worker_trust_set(struct worker_trust *trust, int roots_fd, int ca_fd)
{
    INVARIANT(!trust->client);
    worker_trust_free(trust);
    trust->roots_fd = roots_fd;
    trust->ca_fd = ca_fd;
}

struct tls_upstream *worker_trust_client(struct worker_trust *trust, struct error *error)
{
    if (trust->client)
        return trust->client;
    if (trust->roots_fd < 0)
        error_set(error, "there are no roots to verify it by; give --upstream-ca");
    else if (trust->roots.length || blob_map(trust->roots_fd, &trust->roots, error))
        trust->client = tls_upstream_new(trust->roots, error);
    if (trust->client)
        fd_close(&trust->roots_fd);
    return trust->client;
}

static bool import_ca(struct worker_trust *trust, struct error *error)
{
    CLEANUP(buffer_wipe) struct buffer exported = BUFFER(CA_EXPORT_MAX);
    if (trust->ca_fd < 0)
        return error_set(error,
                         "there is no CA to inspect it with; start again with --inspect or --ca");
    if (!blob_read(trust->ca_fd, &exported, error) ||
        !(trust->ca = ca_import(buffer_text(&exported), error)))
        return false;
    fd_close(&trust->ca_fd);
    return true;
}

static const struct leaf *sign_leaf(struct worker_trust *trust, struct text host, time_t now,
                                    struct error *error)
{
    CLEANUP(buffer_free) struct buffer chain = BUFFER(LEAF_CHAIN_MAX);
    struct leaf_public_key key;
    if ((!trust->ca && !import_ca(trust, error)) ||
        !tls_downstream_public_key(trust->server, &key, error) ||
        !ca_sign_leaf(trust->ca, host, &key, now, &chain, error))
        return NULL;
    return tls_downstream_put_leaf(trust->server, host, buffer_text(&chain), now, error);
}

SSL *worker_trust_accept(struct worker_trust *trust, struct text host, struct text scope,
                         struct error *error)
{
    if (!trust->server && !(trust->server = tls_downstream_new(error)))
        return NULL;
    time_t now = time(NULL);
    const struct leaf *leaf = tls_downstream_get_leaf(trust->server, host, now);
    if (!leaf)
        leaf = sign_leaf(trust, host, now, error);
    return leaf ? tls_downstream_open(trust->server, leaf, scope, error) : NULL;
}
