/* Parsing a system's bundle takes tens of milliseconds; reading only the subjects, one or two. */
#include "certs/trust_store.h"

#include "certs/pem.h"

#include <openssl/err.h>
#include <stdlib.h>
#include <string.h>

struct root {
    struct root *next;
    X509_NAME *subject;
    struct text block;
    bool supplied;
};

struct trust_store {
    size_t holders;
    struct root *first;
    struct text unindexed; /* within `pem` */
    char pem[];
};

struct trust_store *trust_store_new(struct text pem)
{
    struct trust_store *roots = malloc(sizeof *roots + pem.length);
    if (!roots)
        return NULL;
    *roots = (struct trust_store){.holders = 1, .unindexed = {roots->pem, pem.length}};
    if (pem.length)
        memcpy(roots->pem, pem.data, pem.length);
    return roots;
}

struct trust_store *trust_store_hold(struct trust_store *roots)
{
    roots->holders++;
    return roots;
}

void trust_store_release(struct trust_store *roots)
{
    if (!roots || --roots->holders)
        return;
    while (roots->first) {
        struct root *root = roots->first;
        roots->first = root->next;
        X509_NAME_free(root->subject);
        free(root);
    }
    free(roots);
}

/* NULL for a damaged block, which should not cost the user all the others. */
static X509_NAME *subject_of(struct text block, struct buffer *der)
{
    struct text subject;
    if (!pem_decode(block, der) || !der_find_subject(buffer_text(der), &subject))
        return NULL;
    const uint8_t *bytes = (const uint8_t *)subject.data;
    return d2i_X509_NAME(NULL, &bytes, (long)subject.length);
}

static bool roots_index(struct trust_store *roots)
{
    CLEANUP(buffer_free) struct buffer der = BUFFER(CERTIFICATE_SIZE_MAX);
    struct text rest = roots->unindexed, block;
    while (pem_next_certificate(&rest, &block)) {
        X509_NAME *subject = subject_of(block, &der);
        if (subject) {
            struct root *root = malloc(sizeof *root);
            if (!root) {
                X509_NAME_free(subject);
                return false;
            }
            *root = (struct root){.next = roots->first, .subject = subject, .block = block};
            roots->first = root;
        }
        roots->unindexed = rest;
    }
    roots->unindexed = rest;
    return true;
}

static void supply_named(struct trust_store *roots, const X509_NAME *name, X509_STORE *store)
{
    for (struct root *root = roots->first; root; root = root->next) {
        if (root->supplied || X509_NAME_cmp(root->subject, name) != 0)
            continue;
        X509 *certificate = pem_parse(root->block);
        root->supplied = certificate && X509_STORE_add_cert(store, certificate);
        X509_free(certificate);
    }
}

bool trust_store_supply(struct trust_store *roots, STACK_OF(X509) * chain, X509_STORE *store)
{
    ERR_set_mark();
    bool indexed = roots_index(roots);
    for (int i = 0; indexed && i < sk_X509_num(chain); i++) {
        supply_named(roots, X509_get_subject_name(sk_X509_value(chain, i)), store);
        supply_named(roots, X509_get_issuer_name(sk_X509_value(chain, i)), store);
    }
    ERR_pop_to_mark();
    return indexed;
}
