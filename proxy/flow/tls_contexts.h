/*
 * A proxy's TLS contexts. OpenSSL is not started until a flow needs them. The proxy has its own
 * leaf key; the supervisor, which alone has the CA, signs a certificate for each inspected name.
 */
#pragma once

#include "base/cursor.h"
#include "certs/tls_downstream.h"
#include "certs/tls_upstream.h"
#include "ipc/command.h"

/* Start it zeroed. */
struct tls_contexts {
    struct text roots;           /* mapped: a certificate list, or PEM */
    struct buffer decoded_roots; /* the list, if `roots` is PEM */
    struct tls_upstream *upstream;
    struct tls_downstream *downstream;
    struct host signing_for; /* the name that was last sent for signing */
    bool is_signing;
    char *signing_error; /* why that name got no certificate, or NULL */
};

void tls_contexts_free(struct tls_contexts *tls);
MUST_USE bool tls_contexts_set_roots(struct tls_contexts *tls, int fd, struct error *error);
/* NULL on failure. */
MUST_USE struct tls_upstream *tls_contexts_upstream(struct tls_contexts *tls, struct error *error);

/*
 * Finds the certificate for `name`, on a flow to `to`, or asks the supervisor for one. On
 * PARSE_MORE, call again after tls_contexts_take_leaf, with *has_asked as this call left it.
 */
MUST_USE enum parse_result tls_contexts_get_leaf(struct tls_contexts *tls,
                                                 struct channel *supervisor,
                                                 const struct destination *to, struct text name,
                                                 bool *has_asked, const struct leaf **leaf,
                                                 struct error *error);
/* The supervisor's answer: a chain, or else `refusal`. */
void tls_contexts_take_leaf(struct tls_contexts *tls, struct text chain, const char *refusal);
