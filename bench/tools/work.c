#include "bench/tools/work.h"

#include <err.h>
#include <inttypes.h>
#include <openssl/err.h>
#include <string.h>
#include <unistd.h>

#define BODY_SIZE 1024
#define TEXT_SIZE_MAX 4096

static void tls_check(bool succeeded, const char *what)
{
    if (succeeded)
        return;
    const char *reason = ERR_reason_error_string(ERR_peek_error());
    errx(1, "%s: %s", what, reason ? reason : "the connection ended");
}

static SSL *tls_new(SSL_CTX *context, const char *host)
{
    SSL *ssl = SSL_new(context);
    tls_check(ssl && SSL_set_tlsext_host_name(ssl, host) && SSL_set1_host(ssl, host),
              "cannot start TLS");
    return ssl;
}

void target_prepare(struct target *target, const char *ca_file)
{
    SSL_CTX *context = target->context = SSL_CTX_new(TLS_client_method());
    tls_check(context && SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) &&
                  SSL_CTX_set1_groups_list(context, "X25519") &&
                  SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256") &&
                  (!ca_file || SSL_CTX_load_verify_file(context, ca_file)),
              "cannot set up TLS");
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_read_ahead(context, 1);

    SSL *ssl = tls_new(context, target->host);
    SSL_set_bio(ssl, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    tls_check(SSL_get_error(ssl, SSL_connect(ssl)) == SSL_ERROR_WANT_READ &&
                  BIO_read_ex(SSL_get_wbio(ssl), target->hello, sizeof target->hello,
                              &target->hello_size),
              "cannot make a hello");
    SSL_free(ssl);
}

static void expect_success(const char *head)
{
    if (strncmp(head, "HTTP/1.1 200 ", 13) != 0 && strncmp(head, "HTTP/1.0 200 ", 13) != 0)
        errx(1, "refused: %.*s", (int)strcspn(head, "\r"), head);
}

static int reach(const struct target *target, const char *host)
{
    int fd = socket_dial(target->address.sin_port ? target->address : socket_address(host, "443"));
    if (!target->tunnels_by_connect)
        return fd;
    char text[TEXT_SIZE_MAX];
    int size =
        snprintf(text, sizeof text, "CONNECT %s:443 HTTP/1.1\r\nHost: %s:443\r\n\r\n", host, host);
    if (!socket_send(fd, text, (size_t)size))
        errx(1, "the proxy hung up");
    size_t length = 0;
    do {
        ssize_t got = recv(fd, text + length, sizeof text - 1 - length, 0);
        if (got <= 0)
            errx(1, "no answer to CONNECT");
        length += (size_t)got;
        text[length] = '\0';
    } while (!strstr(text, "\r\n\r\n"));
    expect_success(text);
    return fd;
}

static int tunnel_open(const struct client *client, struct order order)
{
    static const char expected[ANSWER_SIZE] = ANSWER_START;
    const struct target *target = client->target;
    uint8_t hello[HELLO_SIZE_MAX];
    char answer[ANSWER_SIZE];
    memcpy(hello, target->hello, target->hello_size);
    memcpy(hello + HELLO_RANDOM_AT, &order, sizeof order);
    int fd = reach(target, target->host);
    if (!socket_send(fd, hello, target->hello_size) || !socket_receive(fd, answer, sizeof answer) ||
        memcmp(answer, expected, sizeof answer) != 0)
        errx(1, "the origin's answer did not arrive");
    if (!socket_send_filler(fd, order.up) || !socket_receive_filler(fd, order.down))
        errx(1, "a transfer was cut short");
    return fd;
}

static SSL *https_open(const struct target *target, const char *host)
{
    SSL *ssl = tls_new(target->context, host);
    tls_check(SSL_set_fd(ssl, reach(target, host)) && SSL_connect(ssl) == 1, "no handshake");
    return ssl;
}

static void https_get(SSL *ssl, const char *host)
{
    char text[TEXT_SIZE_MAX];
    int size = snprintf(text, sizeof text,
                        "GET /files/small HTTP/1.1\r\nHost: %s\r\nUser-Agent: load\r\n"
                        "Accept: */*\r\n\r\n",
                        host);
    tls_check(SSL_write(ssl, text, size) == size, "cannot send a request");
    const char *body = NULL;
    for (size_t length = 0, got = 0; !body || text + length < body + BODY_SIZE;) {
        tls_check(SSL_read_ex(ssl, text + length, sizeof text - 1 - length, &got), "no response");
        length += got;
        text[length] = '\0';
        if (!body && (body = strstr(text, "\r\n\r\n"))) {
            body += 4;
            expect_success(text);
        }
    }
    if (strspn(body, "x") != BODY_SIZE || body[BODY_SIZE])
        errx(1, "the body is not the origin's");
}

static void https_get_once(const struct target *target, const char *host)
{
    SSL *ssl = https_open(target, host);
    https_get(ssl, host);
    (void)SSL_shutdown(ssl);
    close(SSL_get_fd(ssl));
    SSL_free(ssl);
}

static void work_tunnel(struct client *client)
{
    close(tunnel_open(client, client->warming ? (struct order){0} : client->target->order));
}

/* The tunnel stays open until the process ends. */
static void work_hold(struct client *client)
{
    (void)tunnel_open(client, (struct order){0});
}

/* Returns when the origin sent the event. */
static uint64_t fetch_event(struct client *client, struct order order)
{
    uint64_t sent_us;
    if (client->warming)
        client->tunnel = tunnel_open(client, (struct order){.repeats = true});
    if (!socket_send(client->tunnel, &order, sizeof order) ||
        !socket_receive_filler(client->tunnel, order.down) ||
        !socket_receive(client->tunnel, &sent_us, sizeof sent_us))
        errx(1, "an event did not arrive");
    return sent_us;
}

/* A small message there and back, on a kept tunnel. */
static void work_echo(struct client *client)
{
    (void)fetch_event(client, (struct order){0});
}

/* Bulk and then an event, on a kept tunnel. Only the event's way is timed. */
static void work_event(struct client *client)
{
    client->began_us = fetch_event(client, client->target->order);
}

static void work_request(struct client *client)
{
    if (!client->kept)
        client->kept = https_open(client->target, client->target->host);
    https_get(client->kept, client->target->host);
}

static void work_connection(struct client *client)
{
    https_get_once(client->target, client->target->host);
}

/* A subdomain of the host that the proxy has never seen. */
static void work_visit(struct client *client)
{
    char host[256];
    (void)snprintf(host, sizeof host, "n%d-%" PRIu64 ".%s", getpid(), client->serial,
                   client->target->host);
    https_get_once(client->target, host);
}

work *work_find(const char *name)
{
    static const struct {
        const char *name;
        work *function;
    } all[] = {{"tunnel", work_tunnel}, {"hold", work_hold},       {"echo", work_echo},
               {"event", work_event},   {"request", work_request}, {"connection", work_connection},
               {"visit", work_visit}};
    for (size_t i = 0; i < ARRAY_LENGTH(all); i++)
        if (strcmp(name, all[i].name) == 0)
            return all[i].function;
    return NULL;
}
