/* Our client against our server, over a pair of BIOs. */
#include "certs/tls.h"
#include "tests/unit/certs_fixture.h"
#include "tests/unit/tls_fixture.h"

#include <openssl/err.h>

struct peers {
    struct ca *ca;
    struct buffer roots;
    struct tls_downstream *server;
    struct tls_upstream *client;
    struct tls_sessions *sessions;
};

struct call {
    const char *asked, *shown;
    enum tls_offer offer;
    struct text protocols; /* in place of `offer` */
    int version;
    time_t server_clock_ahead;
};

struct outcome {
    bool connected, resumed, http2, server_saw_rejection;
    const char *verify_failure;
};

static void peers_free(struct peers *peers)
{
    tls_downstream_free(peers->server);
    tls_upstream_free(peers->client);
    tls_sessions_free(peers->sessions);
    ca_free(peers->ca);
    buffer_free(&peers->roots);
}

/* The client trusts `roots`, or the server's own anchor if that is NULL. */
static struct peers peers_of(struct ca *authority, const char *roots)
{
    assert_non_null(authority);
    save("anchor.pem", ca_anchor(authority));
    CLEANUP(buffer_free) struct buffer pem = content_of(roots ? roots : "anchor.pem");
    struct buffer list = list_of(buffer_text(&pem));
    return (struct peers){authority, list, tls_downstream_new(&error),
                          tls_upstream_new(buffer_text(&list), &error), tls_sessions_new()};
}

static struct outcome shake_hands(SSL *client, SSL *server)
{
    BIO *near = NULL, *far = NULL;
    assert_true(client && server && BIO_new_bio_pair(&near, 0, &far, 0));
    SSL_set_bio(client, near, near);
    SSL_set_bio(server, far, far);
    struct outcome outcome = {0};
    char byte;
    for (int round = 0; round < 4; round++) {
        (void)SSL_read(client, &byte, 1);
        ERR_clear_error();
        (void)SSL_read(server, &byte, 1);
        outcome.server_saw_rejection |= tls_peer_rejected_certificate();
    }
    outcome.connected = SSL_is_init_finished(client) && SSL_is_init_finished(server);
    outcome.resumed = outcome.connected && SSL_session_reused(server);
    outcome.http2 = tls_chose_http2(client) && tls_chose_http2(server);
    outcome.verify_failure = tls_upstream_verify_failure(client);
    ERR_clear_error();
    return outcome;
}

static SSL *open_client(struct peers *peers, const char *host, enum tls_offer offer)
{
    return tls_upstream_open(peers->client, text_of(host), 443, offer, peers->sessions, &error);
}

static struct outcome dial(struct peers *peers, struct call call)
{
    SSL *client = open_client(peers, call.asked, call.offer);
    SSL *server = accept_as(peers->server, peers->ca, text_of(call.shown ? call.shown : call.asked),
                            time(NULL) + call.server_clock_ahead, &error);
    assert_true(SSL_set_max_proto_version(client, call.version));
    if (call.protocols.length)
        SSL_set_alpn_protos(client, (const uint8_t *)call.protocols.data,
                            (unsigned)call.protocols.length);
    struct outcome outcome = shake_hands(client, server);
    SSL_free(client);
    SSL_free(server);
    return outcome;
}

#define DIAL(peers, ...) dial(peers, (struct call){.asked = __VA_ARGS__})

static void only_http_is_agreed_to(void **state UNUSED)
{
    CLEANUP(peers_free) struct peers peers = peers_of(ca_make(&error), NULL);
    assert_true(DIAL(&peers, "a.example", .offer = TLS_OFFER_HTTP2).http2);
    struct outcome outcome = DIAL(&peers, "a.example", .offer = TLS_OFFER_HTTP1);
    assert_true(outcome.connected && !outcome.http2 && !outcome.verify_failure);
    outcome = DIAL(&peers, "a.example", .protocols = TEXT("\4imap"));
    assert_false(outcome.connected || outcome.server_saw_rejection);
}

static void expect_rejected(struct outcome outcome, const char *why)
{
    assert_true(!outcome.connected && outcome.server_saw_rejection);
    assert_string_equal(outcome.verify_failure, why);
}

static void the_origin_must_prove_the_host(void **state UNUSED)
{
    CLEANUP(peers_free) struct peers peers = peers_of(ca_make(&error), NULL);
    expect_rejected(DIAL(&peers, "a.example", .shown = "b.example"), "hostname mismatch");
    expect_rejected(DIAL(&peers, "192.0.2.1", .shown = "192.0.2.2"), "IP address mismatch");
    expect_rejected(DIAL(&peers, "c.example", .server_clock_ahead = -40 * DAY),
                    "certificate has expired");
    assert_true(DIAL(&peers, "2001:db8::1").connected);
    assert_null(open_client(&peers, "", TLS_OFFER_HTTP1));
    assert_null(open_client(&peers, ".example", TLS_OFFER_HTTP1));
}

static void only_the_given_roots_are_trusted(void **state UNUSED)
{
    make_with_openssl("root", KEY_P256, MAY_SIGN);
    shell("mv root twin");
    make_with_openssl("root", KEY_P256, MAY_SIGN);
    make_with_openssl("middle", KEY_P256, MAY_SIGN BY_ROOT);
    shell("{ sed 2d root/ca.pem; cat twin/ca.pem; sed 's/$/\\r/' root/ca.pem; cat twin/ca.pem; } > "
          "all");
    CLEANUP(peers_free) struct peers all = peers_of(ca_load("middle", &error), "all");
    CLEANUP(peers_free) struct peers pinned = peers_of(ca_load("middle", &error), NULL);
    CLEANUP(peers_free)
    struct peers twin = peers_of(ca_load("middle", &error), "twin/ca.pem");
    CLEANUP(peers_free) struct peers none = peers_of(ca_make(&error), "/dev/null");
    assert_true(DIAL(&all, "a.example").connected);
    assert_true(DIAL(&pinned, "a.example").connected);
    assert_false(DIAL(&twin, "a.example").connected);
    expect_rejected(DIAL(&none, "a.example"), "unable to get local issuer certificate");
}

static void sessions_stay_with_their_host_sandbox_and_roots(void **state UNUSED)
{
    for (int version = TLS1_2_VERSION; version <= TLS1_3_VERSION; version++) {
        CLEANUP(peers_free) struct peers peers = peers_of(ca_make(&error), NULL);
        assert_false(DIAL(&peers, "a.example", .version = version).resumed);
        assert_true(DIAL(&peers, "a.example", .version = version).resumed);
        assert_false(DIAL(&peers, "b.example", .version = version).resumed);
        expect_rejected(DIAL(&peers, "a.example", .shown = "b.example", .version = version),
                        "hostname mismatch");
        /* Another sandbox has a server of its own. */
        tls_downstream_free(peers.server);
        peers.server = tls_downstream_new(&error);
        struct outcome outcome = DIAL(&peers, "a.example", .version = version);
        assert_true(outcome.connected && !outcome.resumed);
        tls_upstream_free(peers.client);
        peers.client = tls_upstream_new(TEXT(""), &error);
        assert_false(DIAL(&peers, "b.example", .version = version).connected);
    }
}

static void visit_others(struct peers *peers, int count)
{
    while (count--) {
        char host[24];
        (void)snprintf(host, sizeof host, "host%d", count);
        SSL_free(open_client(peers, host, TLS_OFFER_HTTP1));
    }
}

static void the_session_longest_unused_makes_room(void **state UNUSED)
{
    CLEANUP(peers_free) struct peers peers = peers_of(ca_make(&error), NULL);
    assert_true(DIAL(&peers, "a.example").connected);
    visit_others(&peers, TLS_SESSIONS_MAX - 1);
    assert_true(DIAL(&peers, "a.example").resumed);
    visit_others(&peers, TLS_SESSIONS_MAX);
    assert_false(DIAL(&peers, "a.example").resumed);
}

static void connections_outlive_the_server_and_the_session_cache(void **state UNUSED)
{
    CLEANUP(peers_free) struct peers peers = peers_of(ca_make(&error), NULL);
    SSL *client = open_client(&peers, "a.example", TLS_OFFER_HTTP2);
    SSL *server = accept_as(peers.server, peers.ca, TEXT("a.example"), time(NULL), &error);
    tls_downstream_free(peers.server);
    tls_sessions_free(peers.sessions);
    peers.server = NULL;
    peers.sessions = NULL;
    assert_true(shake_hands(client, server).http2);
    SSL_free(client);
    SSL_free(server);
}

static void a_wildcard_matches_one_label_with_underscores_too(void **state UNUSED)
{
    CLEANUP(peers_free) struct peers peers = peers_of(ca_make(&error), NULL);
    assert_true(DIAL(&peers, "my_db.a.example", .shown = "*.a.example").connected);
    assert_true(DIAL(&peers, "db.my_zone.example", .shown = "*.my_zone.example").connected);
    CLEANUP(peers_free) struct peers untrusted = peers_of(ca_make(&error), "/dev/null");
    assert_false(DIAL(&untrusted, "my_db.a.example", .shown = "*.a.example").connected);
    expect_rejected(
        DIAL(&peers, "my_db.e.example", .shown = "*.e.example", .server_clock_ahead = -40 * DAY),
        "certificate has expired");
    const char *const wrong[][2] = {
        {"my_db.b.example", "*.a.example"},   {"x.my_db.a.example", "*.a.example"},
        {"my_db.example", "*.example"},       {"my_db.c.example", "my-db.c.example"},
        {"my_db.d.example", "my*.d.example"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(wrong); i++)
        expect_rejected(DIAL(&peers, wrong[i][0], .shown = wrong[i][1]), "hostname mismatch");
}

static void an_intermediate_is_sent_with_the_leaf(void **state UNUSED)
{
    make_with_openssl("root", KEY_P256, MAY_SIGN);
    make_with_openssl("middle", KEY_P256, MAY_SIGN BY_ROOT);
    shell("cat root/ca.pem >> middle/ca.pem");
    CLEANUP(peers_free) struct peers peers = peers_of(ca_load("middle", &error), "root/ca.pem");
    assert_true(DIAL(&peers, "a.example").connected);
}

static void a_root_is_found_when_its_name_is_encoded_differently(void **state UNUSED)
{
    make_with_openssl("root", KEY_P256, MAY_SIGN);
    shell("openssl req -config /dev/null -x509 -key root/ca.key -subj /CN=ROOT " MAY_SIGN
          "-out reissued.pem");
    CLEANUP(peers_free) struct peers peers = peers_of(ca_load("root", &error), "reissued.pem");
    assert_true(DIAL(&peers, "a.example").connected);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_http_is_agreed_to),
        cmocka_unit_test(the_origin_must_prove_the_host),
        cmocka_unit_test(only_the_given_roots_are_trusted),
        cmocka_unit_test(sessions_stay_with_their_host_sandbox_and_roots),
        cmocka_unit_test(the_session_longest_unused_makes_room),
        cmocka_unit_test(connections_outlive_the_server_and_the_session_cache),
        cmocka_unit_test(a_wildcard_matches_one_label_with_underscores_too),
        cmocka_unit_test(an_intermediate_is_sent_with_the_leaf),
        cmocka_unit_test(a_root_is_found_when_its_name_is_encoded_differently),
    };
    return cmocka_run_group_tests(tests, enter_folder, leave_folder);
}
