#include "certs/tls_downstream.h"

#include "base/cursor.h"
#include "base/hashmap.h"
#include "base/list.h"
#include "base/sha256.h"
#include "certs/tls.h"

#include <stdlib.h>
#include <string.h>

/* A leaf is used for much less time than it is valid, in case a guest's clock is wrong. */
#define LEAF_USED_BEFORE SECONDS_PER_DAY
#define LEAF_USED_AFTER (7 * SECONDS_PER_DAY)

struct tls_downstream {
    EVP_PKEY *key; /* of every leaf; NULL until the public key is first asked for */
    struct leaf_public_key public_key;
    SSL_CTX *context; /* made for the first connection */
    struct hashmap leaves;
    struct list leaves_by_use; /* the least recently used first */
};

struct leaf {
    struct list link;
    X509 *certificate;
    STACK_OF(X509) * intermediates;
    struct validity usable;
    size_t host_length;
    char host[];
};

static struct text leaf_host(const struct leaf *leaf)
{
    return (struct text){leaf->host, leaf->host_length};
}

static void leaf_free(void *pointer)
{
    struct leaf *leaf = pointer;
    X509_free(leaf->certificate);
    sk_X509_pop_free(leaf->intermediates, X509_free);
    free(leaf);
}

static bool leaf_parse(struct leaf *leaf, struct text chain, time_t now)
{
    leaf->usable = (struct validity){now - LEAF_USED_BEFORE, now + LEAF_USED_AFTER};
    leaf->certificate = openssl_take_certificate(&chain);
    leaf->intermediates = sk_X509_new_null();
    if (!leaf->certificate || !leaf->intermediates)
        return false;
    while (chain.length) {
        X509 *intermediate = openssl_take_certificate(&chain);
        if (!intermediate || sk_X509_push(leaf->intermediates, intermediate) <= 0) {
            X509_free(intermediate);
            return false;
        }
    }
    return validity_narrow(&leaf->usable, leaf->certificate);
}

struct tls_downstream *tls_downstream_new(struct error *error)
{
    struct tls_downstream *server = calloc(1, sizeof *server);
    if (server)
        list_init(&server->leaves_by_use);
    else
        error_memory(error);
    return server;
}

void tls_downstream_free(struct tls_downstream *server)
{
    if (!server)
        return;
    SSL_CTX_free(server->context);
    hashmap_free(&server->leaves, leaf_free);
    EVP_PKEY_free(server->key);
    free(server);
}

bool tls_downstream_public_key(struct tls_downstream *server, struct leaf_public_key *key,
                               struct error *error)
{
    if (!server->key)
        server->key = openssl_generate_key(&server->public_key, error);
    *key = server->public_key;
    return server->key != NULL;
}

const struct leaf *tls_downstream_get_leaf(struct tls_downstream *server, struct text host,
                                           time_t now)
{
    struct leaf *leaf = hashmap_get(&server->leaves, host);
    if (!leaf || now < leaf->usable.from || now > leaf->usable.until)
        return NULL;
    list_append(&server->leaves_by_use, &leaf->link);
    return leaf;
}

/* Evicts the previous leaf for `host`, or else the least recently used if the cache is full. */
static void make_room(struct tls_downstream *server, struct text host)
{
    struct leaf *leaf = hashmap_get(&server->leaves, host);
    if (!leaf && server->leaves.count == LEAVES_MAX)
        leaf = CONTAINER_OF(server->leaves_by_use.next, struct leaf, link);
    if (!leaf)
        return;
    hashmap_remove(&server->leaves, leaf_host(leaf));
    list_remove(&leaf->link);
    leaf_free(leaf);
}

const struct leaf *tls_downstream_put_leaf(struct tls_downstream *server, struct text host,
                                           struct text chain, time_t now, struct error *error)
{
    openssl_begin(OPENSSL_USE_CRYPTO);
    make_room(server, host);
    struct leaf *leaf = calloc(1, sizeof *leaf + host.length);
    if (!leaf) {
        error_memory(error);
        return NULL;
    }
    leaf->host_length = host.length;
    memcpy(leaf->host, host.data, host.length);
    if (!leaf_parse(leaf, chain, now)) {
        openssl_error(error, "cannot read the certificate that the CA signed");
    } else if (!hashmap_put(&server->leaves, leaf_host(leaf), leaf)) {
        error_memory(error);
    } else {
        list_append(&server->leaves_by_use, &leaf->link);
        return leaf;
    }
    leaf_free(leaf);
    return NULL;
}

static int choose_protocol(SSL *ssl, const uint8_t **chosen, uint8_t *chosen_length,
                           const uint8_t *offered, unsigned offered_length, void *context UNUSED)
{
    static const char *const spoken[] = {"h2", "http/1.1", "http/1.0", "h2"};
    for (size_t i = SSL_get_app_data(ssl) ? 0 : 1; i < ARRAY_LENGTH(spoken); i++) {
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

static bool make_context(struct tls_downstream *server, struct error *error)
{
    SSL_CTX *context = server->context = tls_context_new(TLS_server_method(), error);
    if (!context)
        return false;
    /* Sessions are kept only in tickets, so a sandbox cannot fill a cache with them. */
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(context, 1);
    SSL_CTX_set_options(context, SSL_OP_CIPHER_SERVER_PREFERENCE | SSL_OP_PRIORITIZE_CHACHA);
    SSL_CTX_set_alpn_select_cb(context, choose_protocol, NULL);
    return true;
}

/* OpenSSL ignores a ticket that was issued under another session context. */
static bool confine_sessions(SSL *ssl, struct text host)
{
    struct digest digest = digest_of(host);
    return SSL_set_session_id_context(ssl, (const uint8_t *)digest.hex, SSL_MAX_SID_CTX_LENGTH);
}

SSL *tls_downstream_open(struct tls_downstream *server, const struct leaf *leaf,
                         struct error *error)
{
    INVARIANT(server->key);
    if (!server->context && !make_context(server, error))
        return NULL;
    openssl_begin(OPENSSL_USE_CRYPTO);
    SSL *ssl = SSL_new(server->context);
    if (!ssl ||
        !SSL_use_cert_and_key(ssl, leaf->certificate, server->key, leaf->intermediates, 1) ||
        !confine_sessions(ssl, leaf_host(leaf)) || !tls_take_role(ssl, true)) {
        openssl_error(error, "cannot start TLS");
        SSL_free(ssl);
        return NULL;
    }
    return ssl;
}

bool tls_downstream_prefer_http2(SSL *ssl)
{
    return SSL_set_app_data(ssl, ssl);
}
