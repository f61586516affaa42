/* The certificate authority, which signs a leaf certificate for each inspected host. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "certs/leaf.h"

#include <time.h>

/* The files in a CA's folder. */
#define CA_CERTIFICATE_FILE "ca.pem" /* the signing certificate, then its issuers */
#define CA_KEY_FILE "ca.key"
#define CA_EXPORT_MAX (256 * 1024)

/* These four return NULL on failure. ca_make makes a new P-256 CA in memory. */
MUST_USE struct ca *ca_make(struct error *error);
/* Makes a new CA and saves it in `folder`, which is created if needed. Never overwrites a CA. */
MUST_USE struct ca *ca_create(const char *folder, struct error *error);
/*
 * Reads a folder written by ca_create, or one with an organisation's RSA or EC intermediate. Warns
 * on stderr if the CA expires within 30 days.
 */
MUST_USE struct ca *ca_load(const char *folder, struct error *error);
/* Copies the result of ca_export. Does not start OpenSSL: parsing waits for the first leaf. */
MUST_USE struct ca *ca_import(struct text exported, struct error *error);
void ca_free(struct ca *ca);

/* PEM that includes the private key. Both texts last as long as the CA. */
struct text ca_export(const struct ca *ca);
/* The certificate that a client must trust, as PEM: the last of the chain. */
struct text ca_anchor(const struct ca *ca);

/*
 * Signs a leaf for `host`, a canonical name or an address without brackets, and appends the chain
 * to send: at most LEAF_CHAIN_MAX bytes. `key` may come from an untrusted process. The caller
 * decides whether `host` may have a leaf. Opens no file.
 */
MUST_USE bool ca_sign_leaf(struct ca *ca, struct text host, const struct leaf_public_key *key,
                           time_t now, struct buffer *chain, struct error *error);
