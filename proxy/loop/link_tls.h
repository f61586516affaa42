/*
 * The TLS layer of a link, for link.c alone. OpenSSL writes into a queue, never to the socket, so
 * a write never has to be repeated and a read never waits for one.
 */
#pragma once

#include "proxy/loop/link.h"

struct link_tls {
    SSL *ssl;
    struct link *link;
    struct buffer early;  /* read before TLS was started */
    struct buffer sealed; /* records for the socket */
    size_t intake;        /* from the socket, since link_tls_begin_reading */
    bool notified;        /* close_notify is queued */
};

void link_tls_free(struct link_tls *tls);
/* Before each run of reads. */
void link_tls_begin_reading(struct link_tls *tls);
/* Returns how many bytes it decrypted into `space`; none when it must wait or has ended. */
size_t link_tls_read(struct link_tls *tls, char *space, size_t size);
/* Moves up to a window of the link's `out` to `sealed`. */
void link_tls_seal(struct link_tls *tls);
void link_tls_notify(struct link_tls *tls);
