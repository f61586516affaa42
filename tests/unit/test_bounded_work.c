/* Nothing that a peer sends keeps a proxy or a monitor from returning to its event loop. */
#include "monitor/resolver.h"
#include "proxy/flow/conn.h"
#include "tests/unit/expect.h"
#include "tests/unit/tls_fixture.h"

#include <net/if.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#define KEY_UPDATES 6000 /* of 27 bytes each */
#define LOOKUPS_MAX 16384

static struct error error;

static void ignore_task(struct task *task UNUSED)
{
}

/* In one write, since a socket pair has room for few small ones. */
static void send_key_updates(SSL *client, int fd)
{
    BIO *records = BIO_new(BIO_s_mem());
    SSL_set0_wbio(client, records);
    for (int i = 0; i < KEY_UPDATES; i++)
        assert_true(SSL_key_update(client, SSL_KEY_UPDATE_NOT_REQUESTED) &&
                    SSL_do_handshake(client) == 1);
    assert_int_equal(SSL_write(client, "end", 3), 3);
    char *bytes;
    long length = BIO_get_mem_data(records, &bytes);
    assert_int_equal(write(fd, bytes, (size_t)length), length);
}

static void records_that_yield_nothing_are_read_in_steps(void **state UNUSED)
{
    struct ca *authority = ca_make(&error);
    CLEANUP(buffer_free) struct buffer roots = list_of(ca_anchor(authority));
    struct tls_upstream *trusting = tls_upstream_new(buffer_text(&roots), &error);
    struct tls_downstream *server = tls_downstream_new(&error);
    struct scheduler scheduler;
    ev_timer on_stall = {0};
    struct conn_set set = {.on_stall = &on_stall};
    struct task task;
    struct conn conn;
    int fds[2];
    scheduler_start(&scheduler, ev_loop_new(0), NULL);
    list_init(&set.all);
    task_init(&task, &scheduler, ignore_task);
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds), 0);
    conn_open(&conn, fds[0], &task, &set);
    assert_true(conn_start_tls(&conn, accept_as(server, authority, TEXT("a"), time(NULL), &error)));
    SSL *client = tls_upstream_open(trusting, TEXT("a"), 443, TLS_OFFER_HTTP1, NULL, &error);
    assert_true(SSL_set_fd(client, fds[1]));
    for (int round = 0; round < 2; round++) {
        (void)SSL_do_handshake(client);
        conn.readable = true;
        assert_int_equal(conn_handshake(&conn), round ? PARSE_DONE : PARSE_MORE);
    }

    send_key_updates(client, fds[1]);
    conn.readable = true;
    assert_false(conn_fill(&conn, CONN_WINDOW));
    assert_true(list_linked(&task.link));
    assert_true(conn_fill(&conn, CONN_WINDOW));
    assert_string_equal(buffer_string(&conn.in), "end");

    SSL_free(client);
    close(fds[1]);
    conn_close(&conn, false);
    tls_upstream_free(trusting);
    tls_downstream_free(server);
    ca_free(authority);
    ev_loop_destroy(scheduler.loop);
}

static size_t answers;

static void count_answer(struct resolver_query *query UNUSED,
                         const struct dns_result *result UNUSED)
{
    answers++;
}

static void enter_empty_network(void)
{
    assert_int_equal(unshare(CLONE_NEWUSER | CLONE_NEWNET), 0);
    CLEANUP(fd_close) int fd = socket(AF_INET, SOCK_DGRAM, 0);
    struct ifreq up = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    assert_int_equal(ioctl(fd, SIOCSIFFLAGS, &up), 0);
}

static void look_ups_never_use_up_the_query_ids(void **state UNUSED)
{
    enter_empty_network();
    /* A server of our own, which never reads. */
    struct resolver_settings settings = {.servers = {{address_from_u32(INADDR_LOOPBACK), 0}},
                                         .server_count = 1};
    struct sockaddr_storage place;
    socklen_t size = endpoint_to_socket(&settings.servers[0], &place);
    CLEANUP(fd_close) int silent = socket(AF_INET, SOCK_DGRAM, 0);
    assert_int_equal(bind(silent, (struct sockaddr *)&place, size), 0);
    assert_int_equal(getsockname(silent, (struct sockaddr *)&place, &size), 0);
    assert_true(endpoint_from_socket(&place, &settings.servers[0]));

    struct ev_loop *loop = ev_loop_new(0);
    struct resolver *resolver = resolver_new(loop);
    struct resolver_query query = {.name = "example.test", .answered = count_answer};
    resolver_configure(resolver, &settings);
    for (int i = 0; i < LOOKUPS_MAX; i++)
        resolver_ask(resolver, &query);
    assert_int_equal(answers, 0);
    resolver_ask(resolver, &query);
    assert_int_equal(answers, 1);
    resolver_free(resolver);
    ev_loop_destroy(loop);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(records_that_yield_nothing_are_read_in_steps),
        cmocka_unit_test(look_ups_never_use_up_the_query_ids),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
