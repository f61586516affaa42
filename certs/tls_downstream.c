#include "certs/tls_downstream.h"

#include "base/cursor.h"
#include "base/digest.h"
#include "certs/leaf_cache.h"
#include "certs/tls.h"

#include <openssl/x509v3.h>
#include <stdlib.h>

struct tls_downstream {
    struct ca *authority;
    /* Made for the first connection, in this order. */
    struct leaf_cache *leaves;
    SSL_CTX *context;
};

struct tls_downstream *tls_downstream_new(struct ca *authority, struct error *error)
{
    struct tls_downstream *server = calloc(1, sizeof *server);
    if (!server) {
        ca_free(authority);
        error_memory(error);
        return NULL;
    }
    server->authority = authority;
    return server;
}

void tls_downstream_free(struct tls_downstream *server)
{
    if (!server)
        return;
    SSL_CTX_free(server->context);
    leaf_cache_free(server->leaves);
    ca_free(server->authority);
    free(server);
}

static int choose_protocol(SSL *ssl UNUSED, const uint8_t **chosen, uint8_t *chosen_length,
                           const uint8_t *offered, unsigned offered_length, void *context UNUSED)
{
    static const char *const spoken[] = {"h2", "http/1.1", "http/1.0"};
    for (size_t i = 0; i < ARRAY_LENGTH(spoken); i++) {
        struct cursor offers = cursor_over((struct text){(const char *)offered, offered_length});
        for (struct cursor offer; cursor_vector(&offers, 1, &offer);) {
            if (text_equal(offer.rest, text_of(spoken[i]))) {
                *chosen = (const uint8_t *)offer.rest.data;
                *chosen_length = (uint8_t)offer.rest.length;
                return SSL_TLSEXT_ERR_OK;
            }
        }
    }
    return SSL_TLSEXT_ERR_ALERT_FATAL;
}

/* A client has the root already, or has no use for it. */
static bool add_intermediates(SSL_CTX *context, const struct signer *signer)
{
    for (int i = 0; i < sk_X509_num(signer->chain); i++) {
        X509 *certificate = sk_X509_value(signer->chain, i);
        if (X509_get_extension_flags(certificate) & EXFLAG_SS)
            continue;
        if (!X509_up_ref(certificate))
            return false;
        if (!SSL_CTX_add_extra_chain_cert(context, certificate)) {
            X509_free(certificate);
            return false;
        }
    }
    return true;
}

static bool prepare(struct tls_downstream *server, struct error *error)
{
    const struct signer *signer = ca_signer(server->authority, error);
    if (!signer)
        return false;
    if (!server->leaves)
        server->leaves = leaf_cache_new(signer, error);
    SSL_CTX *context = server->leaves ? tls_context_new(TLS_server_method(), error) : NULL;
    if (!context)
        return false;
    /* Sessions live in tickets alone, so a sandbox cannot fill a cache with them. */
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_options(context, SSL_OP_CIPHER_SERVER_PREFERENCE | SSL_OP_PRIORITIZE_CHACHA);
    SSL_CTX_set_alpn_select_cb(context, choose_protocol, NULL);
    if (!SSL_CTX_set_num_tickets(context, 1) || !add_intermediates(context, signer)) {
        SSL_CTX_free(context);
        return tls_error(error, "cannot set up TLS");
    }
    server->context = context;
    return true;
}

/* OpenSSL ignores a ticket that was issued under another session context. */
static bool confine_sessions(SSL *ssl, struct text host, struct text scope)
{
    struct digest both[2] = {digest_of(host), digest_of(scope)};
    struct digest digest = digest_of((struct text){(const char *)both, sizeof both});
    return SSL_set_session_id_context(ssl, (const uint8_t *)digest.hex, SSL_MAX_SID_CTX_LENGTH);
}

SSL *tls_downstream_open(struct tls_downstream *server, struct text host, struct text scope,
                         time_t now, struct error *error)
{
    if (!server->context && !prepare(server, error))
        return NULL;
    X509 *leaf = leaf_cache_get(server->leaves, host, now, error);
    if (!leaf)
        return NULL;
    SSL *ssl = SSL_new(server->context);
    if (!ssl || !SSL_use_cert_and_key(ssl, leaf, leaf_cache_key(server->leaves), NULL, 1) ||
        !confine_sessions(ssl, host, scope) || !tls_take_role(ssl, true)) {
        tls_error(error, "cannot start TLS");
        SSL_free(ssl);
        return NULL;
    }
    return ssl;
}
