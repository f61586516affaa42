#include "certs/tls_upstream.h"

#include "base/address.h"
#include "base/hashmap.h"
#include "base/list.h"
#include "base/random.h"
#include "certs/cert_list.h"
#include "certs/tls.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define HOST_SIZE 254

struct tls_upstream {
    struct text roots;     /* a certificate list, borrowed */
    struct hashmap loaded; /* the set of roots, by DER, that are in the context's store */
    SSL_CTX *context;      /* made for the first connection */
    char id[17];           /* keeps its sessions apart from those verified against other roots */
};

struct tls_sessions {
    struct list slots; /* the least recently used first */
    size_t count;
};

/* The session to resume with one origin. */
struct session_slot {
    struct list link;
    size_t holders; /* the cache, and each connection that may still receive a session */
    SSL_SESSION *session;
    size_t key_length;
    char key[];
};

struct tls_sessions *tls_sessions_new(void)
{
    struct tls_sessions *sessions = calloc(1, sizeof *sessions);
    if (sessions)
        list_init(&sessions->slots);
    return sessions;
}

static void session_slot_release(struct session_slot *slot)
{
    if (!slot || --slot->holders)
        return;
    SSL_SESSION_free(slot->session);
    free(slot);
}

static void drop_oldest(struct tls_sessions *sessions)
{
    struct list *link = list_pop(&sessions->slots);
    sessions->count--;
    session_slot_release(CONTAINER_OF(link, struct session_slot, link));
}

void tls_sessions_free(struct tls_sessions *sessions)
{
    while (sessions && sessions->count)
        drop_oldest(sessions);
    free(sessions);
}

static struct session_slot *slot_for(struct tls_sessions *sessions, struct text key)
{
    LIST_EACH (link, &sessions->slots) {
        struct session_slot *slot = CONTAINER_OF(link, struct session_slot, link);
        if (text_equal((struct text){slot->key, slot->key_length}, key))
            return slot;
    }
    struct session_slot *slot = malloc(sizeof *slot + key.length);
    if (!slot)
        return NULL;
    *slot = (struct session_slot){.holders = 1, .key_length = key.length};
    memcpy(slot->key, key.data, key.length);
    if (sessions->count == TLS_SESSIONS_MAX)
        drop_oldest(sessions);
    sessions->count++;
    return slot;
}

static struct session_slot *session_slot_hold(struct tls_sessions *sessions, struct text key)
{
    struct session_slot *slot = slot_for(sessions, key);
    if (slot) {
        list_append(&sessions->slots, &slot->link);
        slot->holders++;
    }
    return slot;
}

static void free_slot_data(void *ssl UNUSED, void *slot, CRYPTO_EX_DATA *all UNUSED,
                           int index UNUSED, long number UNUSED, void *context UNUSED)
{
    session_slot_release(slot);
}

/* Where a connection keeps its slot, which is released with the connection. */
static int slot_index(void)
{
    static int index = -1;
    if (index < 0)
        index = SSL_get_ex_new_index(0, NULL, NULL, NULL, free_slot_data);
    return index;
}

/* Keeps a copy: OpenSSL invalidates a connection's own if it ends without close_notify. */
static int remember_session(SSL *ssl, SSL_SESSION *session)
{
    struct session_slot *slot = slot_index() < 0 ? NULL : SSL_get_ex_data(ssl, slot_index());
    if (slot) {
        SSL_SESSION_free(slot->session);
        slot->session = SSL_SESSION_dup(session);
    }
    return 0;
}

struct tls_upstream *tls_upstream_new(struct text roots, struct error *error)
{
    struct tls_upstream *client = calloc(1, sizeof *client);
    if (!client) {
        error_memory(error);
        return NULL;
    }
    client->roots = roots;
    random_hex(client->id, sizeof client->id);
    return client;
}

void tls_upstream_free(struct tls_upstream *client)
{
    if (!client)
        return;
    SSL_CTX_free(client->context);
    hashmap_free(&client->loaded, NULL);
    free(client);
}

static bool same_bytes(struct text subject, const X509_NAME *name)
{
    const uint8_t *der;
    size_t length;
    return X509_NAME_get0_der(name, &der, &length) &&
           text_equal(subject, (struct text){(const char *)der, length});
}

/* Could the root with this subject be one of `chain`, or the issuer of one? */
static bool chain_names(STACK_OF(X509) * chain, struct text subject, bool exactly)
{
    const uint8_t *der = (const uint8_t *)subject.data;
    X509_NAME *parsed = exactly ? NULL : d2i_X509_NAME(NULL, &der, (long)subject.length);
    bool named = false;
    for (int i = 0; !named && i < 2 * sk_X509_num(chain); i++) {
        const X509 *certificate = sk_X509_value(chain, i / 2);
        const X509_NAME *name =
            i % 2 ? X509_get_issuer_name(certificate) : X509_get_subject_name(certificate);
        named = parsed ? X509_NAME_cmp(parsed, name) == 0 : same_bytes(subject, name);
    }
    X509_NAME_free(parsed);
    return named;
}

/* Adds the roots that `chain` names to the store. Returns whether it names any. */
static bool load_roots(struct tls_upstream *client, STACK_OF(X509) * chain, bool exactly)
{
    bool found = false;
    struct listed_cert root;
    for (struct text rest = client->roots; cert_list_next(&rest, &root);) {
        if (!chain_names(chain, root.subject, exactly))
            continue;
        found = true;
        if (hashmap_get(&client->loaded, root.der))
            continue;
        X509 *certificate =
            openssl_take_certificate(&(struct text){root.der.data, root.der.length});
        /* A root that is not recorded as loaded is only loaded again. */
        bool recorded UNUSED =
            certificate &&
            X509_STORE_add_cert(SSL_CTX_get_cert_store(client->context), certificate) &&
            hashmap_put(&client->loaded, root.der, client);
        X509_free(certificate);
    }
    return found;
}

/*
 * OpenSSL does the verification. Parsing all of a system's roots would take 80 ms and a megabyte,
 * so its store gets only those that a chain names. An issuer should be encoded exactly as its
 * root's subject is (RFC 5280 section 4.1.2.6); the slower comparison is for CAs that differ.
 */
static int verify_chain(X509_STORE_CTX *verification, void *client)
{
    STACK_OF(X509) *chain = X509_STORE_CTX_get0_untrusted(verification);
    openssl_begin(OPENSSL_USE_CRYPTO);
    ERR_set_mark();
    if (!load_roots(client, chain, true))
        load_roots(client, chain, false);
    ERR_pop_to_mark();
    if (X509_verify_cert(verification) == 1 && !openssl_out_of_memory())
        return 1;
    if (openssl_out_of_memory())
        X509_STORE_CTX_set_error(verification, X509_V_ERR_OUT_OF_MEM);
    return 0;
}

/*
 * OpenSSL lets no wildcard match a name with an underscore, although curl does. So after a mismatch
 * on such a name, look for the wildcard itself. As in OpenSSL, at least two labels must follow it.
 */
static int allow_underscores(int passed, X509_STORE_CTX *verification)
{
    if (passed || X509_STORE_CTX_get_error(verification) != X509_V_ERR_HOSTNAME_MISMATCH)
        return passed;
    const char *host = X509_VERIFY_PARAM_get0_host(X509_STORE_CTX_get0_param(verification), 0);
    const char *parent = host && strchr(host, '_') ? strchr(host, '.') : NULL;
    if (!parent || !strchr(parent + 1, '.'))
        return 0;
    char wildcard[HOST_SIZE];
    (void)snprintf(wildcard, sizeof wildcard, "*%s", parent);
    if (X509_check_host(X509_STORE_CTX_get0_cert(verification), wildcard, 0,
                        X509_CHECK_FLAG_NO_WILDCARDS, NULL) != 1)
        return 0;
    X509_STORE_CTX_set_error(verification, X509_V_OK);
    return 1;
}

static bool make_context(struct tls_upstream *client, struct error *error)
{
    SSL_CTX *context = client->context = tls_context_new(TLS_client_method(), error);
    if (!context)
        return false;
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, allow_underscores);
    SSL_CTX_set_cert_verify_callback(context, verify_chain, client);
    X509_VERIFY_PARAM *checks = SSL_CTX_get0_param(context);
    /* Any listed certificate is an anchor, even an intermediate or a server's own. */
    X509_VERIFY_PARAM_set_flags(checks, X509_V_FLAG_PARTIAL_CHAIN);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_CLIENT | SSL_SESS_CACHE_NO_INTERNAL |
                                                SSL_SESS_CACHE_NO_AUTO_CLEAR);
    SSL_CTX_sess_set_new_cb(context, remember_session);
    return true;
}

/* RFC 6066 section 3: an address is not sent as a server name. */
static bool expect_host(SSL *ssl, const char *host)
{
    X509_VERIFY_PARAM *checks = SSL_get0_param(ssl);
    struct address address;
    if (address_parse(text_of(host), &address))
        return X509_VERIFY_PARAM_set1_ip(checks, address.bytes, address_size(&address));
    X509_VERIFY_PARAM_set_hostflags(checks, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    return X509_VERIFY_PARAM_set1_host(checks, host, 0) && SSL_set_tlsext_host_name(ssl, host);
}

static bool offer_protocols(SSL *ssl, enum tls_offer offer)
{
    struct text list = offer == TLS_OFFER_HTTP1   ? TEXT("\10http/1.1")
                       : offer == TLS_OFFER_HTTP2 ? TEXT("\2h2")
                                                  : TEXT("\2h2\10http/1.1");
    return SSL_set_alpn_protos(ssl, (const uint8_t *)list.data, (unsigned)list.length) == 0;
}

static bool offer_session(SSL *ssl, struct tls_upstream *client, const char *host, uint16_t port,
                          struct tls_sessions *sessions)
{
    char key[HOST_SIZE + sizeof " 65535 " + sizeof client->id];
    (void)snprintf(key, sizeof key, "%s %u %s", host, port, client->id);
    struct session_slot *slot = session_slot_hold(sessions, text_of(key));
    if (!slot || slot_index() < 0 || !SSL_set_ex_data(ssl, slot_index(), slot)) {
        session_slot_release(slot);
        return false;
    }
    if (!slot->session)
        return true;
    SSL_SESSION *copy = SSL_SESSION_dup(slot->session);
    bool offered = copy && SSL_set_session(ssl, copy);
    SSL_SESSION_free(copy);
    return offered;
}

SSL *tls_upstream_open(struct tls_upstream *client, struct text host, uint16_t port,
                       enum tls_offer offer, struct tls_sessions *sessions, struct error *error)
{
    /* To OpenSSL, an empty name matches any certificate, and a leading dot any subdomain. */
    if (host.length == 0 || host.length >= HOST_SIZE || host.data[0] == '.' || text_has(host, 0)) {
        error_set(error, "cannot verify an origin whose host is not canonical");
        return NULL;
    }
    if (!client->context && !make_context(client, error))
        return NULL;
    char name[HOST_SIZE];
    (void)snprintf(name, sizeof name, "%.*s", TEXT_ARGUMENTS(host));
    openssl_begin(OPENSSL_USE_CRYPTO);
    SSL *ssl = SSL_new(client->context);
    if (!ssl || !expect_host(ssl, name) || !offer_protocols(ssl, offer) ||
        !tls_take_role(ssl, false))
        openssl_error(error, "cannot start TLS");
    else if (sessions && !offer_session(ssl, client, name, port, sessions))
        error_memory(error);
    else
        return ssl;
    SSL_free(ssl);
    return NULL;
}

const char *tls_upstream_verify_failure(const SSL *ssl)
{
    long result = SSL_get_verify_result(ssl);
    return result == X509_V_OK || result == X509_V_ERR_OUT_OF_MEM
               ? NULL
               : X509_verify_cert_error_string(result);
}
