/* A signer, a TLS server and a TLS client in one process. */
#pragma once

#include "certs/ca.h"
#include "certs/cert_list.h"
#include "certs/tls_downstream.h"
#include "certs/tls_upstream.h"

/* What a proxy does for a connection. NULL on failure. */
static inline SSL *accept_as(struct tls_downstream *server, struct ca *ca, struct text host,
                             time_t now, struct error *fault)
{
    CLEANUP(buffer_free) struct buffer chain = BUFFER(LEAF_CHAIN_MAX);
    struct leaf_public_key key;
    const struct leaf *leaf = tls_downstream_get_leaf(server, host, now);
    if (!leaf && tls_downstream_public_key(server, &key, fault) &&
        ca_sign_leaf(ca, host, &key, now, &chain, fault))
        leaf = tls_downstream_put_leaf(server, host, buffer_text(&chain), now, fault);
    return leaf ? tls_downstream_open(server, leaf, fault) : NULL;
}

/* Roots for tls_upstream_new. The caller frees the buffer. */
static inline struct buffer list_of(struct text pem)
{
    struct buffer list = BUFFER(1 << 24);
    cert_list_add_pem(&list, pem);
    return list;
}
