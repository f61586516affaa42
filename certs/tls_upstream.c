#include "certs/tls_upstream.h"

#include "base/address.h"
#include "base/digest.h"
#include "certs/session_cache.h"
#include "certs/tls.h"
#include "certs/trust_store.h"

#include <openssl/x509v3.h>
#include <stdio.h>
#include <stdlib.h>

#define HOST_SIZE 254

struct tls_upstream {
    struct trust_store *roots;
    SSL_CTX *context; /* made for the first connection */
    char id[17];      /* keeps its sessions apart from those that other roots vouched for */
};

/* What a connection's callbacks need. OpenSSL frees it with the connection. */
struct attachment {
    struct trust_store *roots;
    struct session_slot *slot;
};

static void attachment_free(void *ssl UNUSED, void *pointer, CRYPTO_EX_DATA *all UNUSED,
                            int index UNUSED, long number UNUSED, void *context UNUSED)
{
    struct attachment *attachment = pointer;
    if (!attachment)
        return;
    trust_store_release(attachment->roots);
    session_slot_release(attachment->slot);
    free(attachment);
}

static int attachment_index(void)
{
    static int index = -1;
    if (index < 0)
        index = SSL_get_ex_new_index(0, NULL, NULL, NULL, attachment_free);
    return index;
}

struct tls_upstream *tls_upstream_new(struct text roots, struct error *error)
{
    struct tls_upstream *client = calloc(1, sizeof *client);
    if (client)
        client->roots = trust_store_new(roots);
    if (!client || !client->roots) {
        free(client);
        error_memory(error);
        return NULL;
    }
    random_hex(client->id, sizeof client->id);
    return client;
}

void tls_upstream_free(struct tls_upstream *client)
{
    if (!client)
        return;
    SSL_CTX_free(client->context);
    trust_store_release(client->roots);
    free(client);
}

/* The verification is OpenSSL's own; this only hands it the roots that it will look for. */
static int verify_chain(X509_STORE_CTX *verification, void *context UNUSED)
{
    SSL *ssl = X509_STORE_CTX_get_ex_data(verification, SSL_get_ex_data_X509_STORE_CTX_idx());
    struct attachment *attachment = SSL_get_ex_data(ssl, attachment_index());
    if (!trust_store_supply(attachment->roots, X509_STORE_CTX_get0_untrusted(verification),
                            X509_STORE_CTX_get0_store(verification))) {
        X509_STORE_CTX_set_error(verification, X509_V_ERR_OUT_OF_MEM);
        return 0;
    }
    return X509_verify_cert(verification) == 1;
}

static int remember_session(SSL *ssl, SSL_SESSION *session)
{
    struct attachment *attachment = SSL_get_ex_data(ssl, attachment_index());
    if (attachment->slot)
        session_slot_store(attachment->slot, session);
    return 0;
}

static bool prepare(struct tls_upstream *client, struct error *error)
{
    SSL_CTX *context = client->context = tls_context_new(TLS_client_method(), error);
    if (!context)
        return false;
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_cert_verify_callback(context, verify_chain, NULL);
    X509_VERIFY_PARAM *rules = SSL_CTX_get0_param(context);
    /* Whatever the operator listed is an anchor, be it an intermediate or a server's own. */
    X509_VERIFY_PARAM_set_flags(rules, X509_V_FLAG_PARTIAL_CHAIN);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_CLIENT | SSL_SESS_CACHE_NO_INTERNAL |
                                                SSL_SESS_CACHE_NO_AUTO_CLEAR);
    SSL_CTX_sess_set_new_cb(context, remember_session);
    return true;
}

/* RFC 6066 section 3: an address is not sent as a server name. */
static bool expect_host(SSL *ssl, const char *host)
{
    X509_VERIFY_PARAM *rules = SSL_get0_param(ssl);
    struct address address;
    if (address_parse(text_of(host), &address))
        return X509_VERIFY_PARAM_set1_ip(rules, address.bytes, address_size(&address));
    X509_VERIFY_PARAM_set_hostflags(rules, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    return X509_VERIFY_PARAM_set1_host(rules, host, 0) && SSL_set_tlsext_host_name(ssl, host);
}

static bool offer_protocols(SSL *ssl, enum tls_offer offer)
{
    struct text list = offer == TLS_OFFER_HTTP2 ? TEXT("\2h2\10http/1.1") : TEXT("\10http/1.1");
    return SSL_set_alpn_protos(ssl, (const uint8_t *)list.data, (unsigned)list.length) == 0;
}

static bool attach(SSL *ssl, struct tls_upstream *client, const char *host, uint16_t port,
                   struct tls_sessions *sessions)
{
    struct attachment *attachment = calloc(1, sizeof *attachment);
    if (!attachment || attachment_index() < 0 ||
        !SSL_set_ex_data(ssl, attachment_index(), attachment)) {
        free(attachment);
        return false;
    }
    attachment->roots = trust_store_hold(client->roots);
    if (!sessions)
        return true;
    char key[HOST_SIZE + sizeof " 65535 " + sizeof client->id];
    (void)snprintf(key, sizeof key, "%s %u %s", host, port, client->id);
    attachment->slot = session_slot_hold(sessions, text_of(key));
    return attachment->slot && session_slot_offer(attachment->slot, ssl);
}

SSL *tls_upstream_open(struct tls_upstream *client, struct text host, uint16_t port,
                       enum tls_offer offer, struct tls_sessions *sessions, struct error *error)
{
    /* To OpenSSL, an empty name matches any certificate, and a leading dot any subdomain. */
    if (host.length == 0 || host.length >= HOST_SIZE || host.data[0] == '.' || text_has(host, 0)) {
        error_set(error, "cannot verify an origin whose host is not canonical");
        return NULL;
    }
    if (!client->context && !prepare(client, error))
        return NULL;
    char name[HOST_SIZE];
    (void)snprintf(name, sizeof name, "%.*s", TEXT_ARGUMENTS(host));
    SSL *ssl = SSL_new(client->context);
    if (!ssl || !expect_host(ssl, name) || !offer_protocols(ssl, offer) ||
        !attach(ssl, client, name, port, sessions) || !tls_take_role(ssl, false)) {
        tls_error(error, "cannot start TLS");
        SSL_free(ssl);
        return NULL;
    }
    return ssl;
}

const char *tls_upstream_verify_failure(const SSL *ssl)
{
    long result = SSL_get_verify_result(ssl);
    return result == X509_V_OK ? NULL : X509_verify_cert_error_string(result);
}
