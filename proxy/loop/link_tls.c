#include "proxy/loop/link_tls.h"

#include <openssl/err.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

/* A window of records, and what a peer that does not read can make OpenSSL answer. */
#define SEALED_MAX (4 * LINK_WINDOW)
/* OpenSSL reads on for as long as records yield nothing, as a stream of key updates does. */
#define INTAKE_MAX (2 * LINK_WINDOW)

static int bio_write(BIO *bio, const char *bytes, size_t length, size_t *written)
{
    struct link_tls *tls = BIO_get_data(bio);
    buffer_add(&tls->sealed, (struct text){bytes, length});
    *written = length;
    return !tls->sealed.failed;
}

static int bio_read(BIO *bio, char *space, size_t size, size_t *got)
{
    struct link_tls *tls = BIO_get_data(bio);
    struct link *link = tls->link;
    struct text early = text_head(buffer_text(&tls->early), size);
    BIO_clear_retry_flags(bio);
    *got = early.length;
    if (early.length) {
        memcpy(space, early.data, early.length);
        buffer_consume(&tls->early, early.length);
        buffer_release_if_empty(&tls->early);
    } else if (tls->intake >= INTAKE_MAX) {
        task_schedule(link->owner);
    } else if (link->readable && !link->ended) {
        *got = link_note_read(link, recv(link->io.fd, space, size, 0));
        link->readable = *got == size;
        tls->intake += *got;
    }
    /* The end of the socket is the link's to notice: to OpenSSL, bytes are only ever late. */
    if (*got == 0)
        BIO_set_retry_read(bio);
    return *got > 0;
}

static long bio_control(BIO *bio UNUSED, int command, long number UNUSED, void *pointer UNUSED)
{
    return command == BIO_CTRL_FLUSH;
}

static BIO *bio_new(struct link_tls *tls)
{
    static BIO_METHOD *method;
    if (!method && (method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "link"))) {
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

bool link_start_tls(struct link *link, SSL *ssl)
{
    struct link_tls *tls = malloc(sizeof *tls);
    BIO *bio = tls ? bio_new(tls) : NULL;
    if (!bio) {
        free(tls);
        SSL_free(ssl);
        return false;
    }
    *tls = (struct link_tls){
        .ssl = ssl, .link = link, .early = link->in, .sealed = BUFFER(SEALED_MAX)};
    link->in = BUFFER(link->in.ceiling);
    link->tls = tls;
    /* Anything still queued in clear, such as the answer to CONNECT, goes first. */
    buffer_add(&tls->sealed, buffer_text(&link->out));
    buffer_free(&link->out);
    SSL_set_bio(ssl, bio, bio);
    SSL_set_read_ahead(ssl, 1);
    return true;
}

void link_tls_free(struct link_tls *tls)
{
    if (!tls)
        return;
    /* Or OpenSSL would no longer resume the session, which a missing alert does not taint. */
    if (!tls->link->failed)
        SSL_set_shutdown(tls->ssl, SSL_SENT_SHUTDOWN);
    SSL_free(tls->ssl);
    buffer_free(&tls->early);
    buffer_free(&tls->sealed);
    free(tls);
}

SSL *link_ssl(const struct link *link)
{
    return link->tls ? link->tls->ssl : NULL;
}

/* SSL_get_error needs an empty queue. Clearing walks all its slots, so look first. */
static void forget_errors(void)
{
    if (ERR_peek_error())
        ERR_clear_error();
}

void link_tls_begin_reading(struct link_tls *tls)
{
    forget_errors();
    tls->intake = 0;
}

enum parse_result link_handshake(struct link *link)
{
    link_tls_begin_reading(link->tls);
    int result = SSL_do_handshake(link->tls->ssl);
    bool waits = result != 1 && SSL_get_error(link->tls->ssl, result) == SSL_ERROR_WANT_READ;
    link_flush(link);
    if (result == 1)
        return PARSE_DONE;
    return waits && !link->ended ? PARSE_MORE : PARSE_BAD;
}

size_t link_tls_read(struct link_tls *tls, char *space, size_t size)
{
    struct link *link = tls->link;
    size_t got = 0;
    if (!link->readable && !buffer_length(&tls->early) && !SSL_has_pending(tls->ssl))
        return 0;
    if (SSL_read_ex(tls->ssl, space, size, &got))
        return got;
    int why = SSL_get_error(tls->ssl, 0);
    if (why == SSL_ERROR_WANT_READ) {
        link->ragged = link->ended;
        return 0;
    }
    link->ended = true;
    link->failed |= why != SSL_ERROR_ZERO_RETURN;
    return 0;
}

void link_tls_seal(struct link_tls *tls)
{
    struct link *link = tls->link;
    forget_errors();
    while (buffer_length(&link->out) && buffer_length(&tls->sealed) < LINK_WINDOW) {
        struct text plain = text_head(buffer_text(&link->out), LINK_WINDOW);
        size_t taken;
        if (!SSL_write_ex(tls->ssl, plain.data, plain.length, &taken)) {
            link->broken = link->failed = link->ended = true;
            return;
        }
        buffer_consume(&link->out, taken);
    }
}

void link_tls_notify(struct link_tls *tls)
{
    if (tls->notified || tls->link->failed)
        return;
    tls->notified = true;
    forget_errors();
    (void)SSL_shutdown(tls->ssl);
}
