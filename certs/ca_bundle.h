/*
 * Composes the roots that origins are verified against, and the files of trust.h. Reads the files
 * that this process's environment and client_config.h name.
 */
#pragma once

#include "certs/trust.h"

/*
 * Appends a certificate list for tls_upstream_new: the system's bundle, SSL_CERT_FILE,
 * SSL_CERT_DIR, and `extra_files` (--upstream-ca; ends in NULL, or is NULL), each of which must
 * hold a certificate.
 */
MUST_USE bool trust_gather_roots(const char *const *extra_files, struct buffer *roots,
                                 struct error *error);

/*
 * `anchor` is from ca_anchor. It may be empty, so that clients in tunnels still trust
 * `extra_files`. Call trust_free in every case.
 */
MUST_USE bool trust_compose(struct trust *trust, struct text anchor, const char *const *extra_files,
                            struct error *error);
