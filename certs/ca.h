/* The certificate authority that signs for inspected hosts. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* The files of a CA's folder. */
#define AUTHORITY_CERTIFICATE_FILE "ca.pem" /* the signing certificate, then any above it */
#define AUTHORITY_KEY_FILE "ca.key"
#define AUTHORITY_EXPORT_MAX (256 * 1024)

/* All four return NULL on failure. This one makes a new P-256 CA, in memory. */
MUST_USE struct ca *ca_make(struct error *error);
/* Makes a new CA and saves it in `folder`, which is made if need be. Never overwrites one. */
MUST_USE struct ca *ca_create(const char *folder, struct error *error);
/* Reads a folder from ca_create, or one with an organisation's RSA or EC intermediate. */
MUST_USE struct ca *ca_load(const char *folder, struct error *error);
/* Takes what ca_export gave. Cheap: it is parsed when first needed. Touches no file. */
MUST_USE struct ca *ca_import(struct text exported, struct error *error);
void ca_free(struct ca *authority);

/* PEM with the private key in it. Both texts last as long as the authority. */
struct text ca_export(const struct ca *authority);
/* What a client must trust, as PEM: the last certificate of the chain. */
struct text ca_anchor(const struct ca *authority);

/*
 * For this folder: the parsed key and chain, which last as long as the
 * authority. NULL on failure.
 */
MUST_USE const struct signer *ca_signer(struct ca *authority, struct error *error);
