#include "proxy/flow/conn_tls.h"

#include <openssl/err.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

/* A batch of records, and what a peer that does not read can make OpenSSL answer. */
#define CIPHERTEXT_MAX (CONN_BATCH + 3 * CONN_WINDOW)
/* More than the headers and tags of a batch of full records. */
#define RECORDS_OVERHEAD 512

static int bio_write(BIO *bio, const char *bytes, size_t length, size_t *written)
{
    struct conn_tls *tls = BIO_get_data(bio);
    buffer_add(&tls->ciphertext, (struct text){bytes, length});
    *written = length;
    return !tls->ciphertext.failed;
}

static size_t receive(struct conn_tls *tls, char *space, size_t size)
{
    struct conn *conn = tls->conn;
    /* OpenSSL reads on for as long as records yield nothing, as a stream of key updates does. */
    if (tls->intake >= 2 * tls->wanted) {
        task_schedule(conn->owner);
        return 0;
    }
    if (!conn->readable || conn->ended)
        return 0;
    size_t got = conn_note_read(conn, recv(conn->io.fd, space, size, 0));
    conn->readable = got == size;
    tls->intake += got;
    conn_batch_reads(conn, got);
    return got;
}

/*
 * OpenSSL's buffer holds one record, and with a larger one it moves the rest after each record. So
 * bulk is received into `incoming`, several records at a time.
 */
static int bio_read(BIO *bio, char *space, size_t size, size_t *got)
{
    struct conn_tls *tls = BIO_get_data(bio);
    struct buffer *incoming = &tls->incoming;
    *got = 0;
    if (tls->conn->is_bulk && !buffer_length(incoming)) {
        char *room = buffer_reserve(incoming, tls->wanted + RECORDS_OVERHEAD);
        if (room)
            buffer_commit(incoming, receive(tls, room, tls->wanted + RECORDS_OVERHEAD));
        else
            conn_fail(tls->conn);
    } else if (!buffer_length(incoming)) {
        *got = receive(tls, space, size);
    }
    struct text received = text_head(buffer_text(incoming), size);
    memcpy(space, received.data, received.length);
    *got += received.length;
    buffer_consume(incoming, received.length);
    buffer_release_if_empty(incoming);
    BIO_clear_retry_flags(bio);
    /* The end of the socket is the connection's to notice: to OpenSSL, bytes are only ever late. */
    if (*got == 0)
        BIO_set_retry_read(bio);
    return *got > 0;
}

static long bio_control(BIO *bio UNUSED, int command, long number UNUSED, void *pointer UNUSED)
{
    return command == BIO_CTRL_FLUSH;
}

static BIO *bio_new(struct conn_tls *tls)
{
    static BIO_METHOD *method;
    if (!method && (method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "conn"))) {
        BIO_meth_set_write_ex(method, bio_write);
        BIO_meth_set_read_ex(method, bio_read);
        BIO_meth_set_ctrl(method, bio_control);
    }
    BIO *bio = method ? BIO_new(method) : NULL;
    if (bio) {
        BIO_set_data(bio, tls);
        BIO_set_init(bio, 1);
    }
    return bio;
}

bool conn_start_tls(struct conn *conn, SSL *ssl)
{
    struct conn_tls *tls = malloc(sizeof *tls);
    BIO *bio = tls ? bio_new(tls) : NULL;
    if (!bio) {
        free(tls);
        SSL_free(ssl);
        return false;
    }
    *tls = (struct conn_tls){
        .ssl = ssl, .conn = conn, .incoming = conn->in, .ciphertext = BUFFER(CIPHERTEXT_MAX)};
    conn->in = BUFFER(conn->in.ceiling);
    conn->tls = tls;
    /* Anything still queued in clear, such as the answer to CONNECT, goes first. */
    buffer_add(&tls->ciphertext, buffer_text(&conn->out));
    buffer_free(&conn->out);
    SSL_set_bio(ssl, bio, bio);
    return true;
}

void conn_tls_free(struct conn_tls *tls)
{
    if (!tls)
        return;
    /* Or OpenSSL would no longer resume the session, which a missing alert does not taint. */
    if (!tls->conn->failed)
        SSL_set_shutdown(tls->ssl, SSL_SENT_SHUTDOWN);
    SSL_free(tls->ssl);
    buffer_free(&tls->incoming);
    buffer_free(&tls->ciphertext);
    free(tls);
}

SSL *conn_ssl(const struct conn *conn)
{
    return conn->tls ? conn->tls->ssl : NULL;
}

/* SSL_get_error needs an empty queue. Clearing walks all its slots, so look first. */
static void forget_errors(void)
{
    if (ERR_peek_error())
        ERR_clear_error();
}

void conn_tls_begin_reading(struct conn_tls *tls, size_t wanted)
{
    forget_errors();
    tls->wanted = wanted;
    tls->intake = 0;
    SSL_set_read_ahead(tls->ssl, !tls->conn->is_bulk);
}

enum parse_result conn_handshake(struct conn *conn)
{
    conn_tls_begin_reading(conn->tls, CONN_WINDOW);
    int result = SSL_do_handshake(conn->tls->ssl);
    bool waits = result != 1 && SSL_get_error(conn->tls->ssl, result) == SSL_ERROR_WANT_READ;
    conn_flush(conn);
    if (result == 1)
        return PARSE_DONE;
    return waits && !conn->ended ? PARSE_MORE : PARSE_BAD;
}

bool conn_tls_has_input(const struct conn_tls *tls)
{
    return buffer_length(&tls->incoming) || SSL_has_pending(tls->ssl);
}

size_t conn_tls_read(struct conn_tls *tls, char *space, size_t size)
{
    struct conn *conn = tls->conn;
    size_t got = 0;
    if (SSL_read_ex(tls->ssl, space, size, &got))
        return got;
    int why = SSL_get_error(tls->ssl, 0);
    if (why == SSL_ERROR_WANT_READ) {
        conn->truncated = conn->ended;
        return 0;
    }
    conn->ended = true;
    conn->failed |= why != SSL_ERROR_ZERO_RETURN;
    return 0;
}

void conn_tls_encrypt(struct conn_tls *tls)
{
    struct conn *conn = tls->conn;
    size_t size = size_min(buffer_length(&conn->out), CONN_BATCH);
    if (buffer_length(&tls->ciphertext) >= CONN_WINDOW)
        return;
    forget_errors();
    /* Growing record by record would copy the earlier ones. A failure shows in the first write. */
    if (size > CONN_BULK_LEAST && !buffer_length(&tls->ciphertext)) {
        char *space UNUSED = buffer_reserve(&tls->ciphertext, size + RECORDS_OVERHEAD);
    }
    while (buffer_length(&conn->out) && buffer_length(&tls->ciphertext) < CONN_BATCH) {
        struct text plain = text_head(buffer_text(&conn->out), CONN_WINDOW);
        size_t taken;
        if (!SSL_write_ex(tls->ssl, plain.data, plain.length, &taken)) {
            conn->broken = conn->failed = conn->ended = true;
            return;
        }
        buffer_consume(&conn->out, taken);
    }
}

void conn_tls_notify(struct conn_tls *tls)
{
    if (tls->notified || tls->conn->failed)
        return;
    tls->notified = true;
    forget_errors();
    (void)SSL_shutdown(tls->ssl);
}
