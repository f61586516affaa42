/*
 * The TLS layer of a connection, for conn.c alone. OpenSSL writes into a queue, never to the
 * socket, so a write never has to be repeated and a read never waits for one.
 */
#pragma once

#include "proxy/flow/conn.h"

struct conn_tls {
    SSL *ssl;
    struct conn *conn;
    struct buffer incoming;   /* received, and not yet given to OpenSSL */
    struct buffer ciphertext; /* records for the socket */
    size_t wanted;            /* the plaintext that the present run of reads has room for */
    size_t intake;            /* from the socket, since conn_tls_begin_reading */
    bool notified;            /* close_notify is queued */
};

void conn_tls_free(struct conn_tls *tls);
/* Are there bytes that have left the socket, and not yet been read? */
bool conn_tls_has_input(const struct conn_tls *tls);
/* Before each run of reads. */
void conn_tls_begin_reading(struct conn_tls *tls, size_t wanted);
/* Returns how many bytes it decrypted into `space`; none when it must wait or has ended. */
size_t conn_tls_read(struct conn_tls *tls, char *space, size_t size);
/* Moves up to CONN_BATCH of the connection's `out` to `ciphertext`. */
void conn_tls_encrypt(struct conn_tls *tls);
void conn_tls_notify(struct conn_tls *tls);
