/* Allocations fail inside OpenSSL, which hides some failures and never repeats its set-up. */
#include "certs/tls.h"
#include "tests/unit/certs_fixture.h"
#include "tests/unit/tls_fixture.h"

#include <openssl/err.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define SAMPLES 60 /* times $POSTERN_FAULTS */

static size_t made, doomed; /* the allocation with that number fails; 0 for none */

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
void *__real_malloc(size_t size), *__wrap_malloc(size_t size);
void *__real_realloc(void *old, size_t size), *__wrap_realloc(void *old, size_t size);

void *__wrap_malloc(size_t size)
{
    return ++made == doomed ? NULL : __real_malloc(size);
}

void *__wrap_realloc(void *old, size_t size)
{
    return ++made == doomed ? NULL : __real_realloc(old, size);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

struct inspection {
    struct ca *ca;
    struct tls_downstream *server;
    struct tls_upstream *client;
};

/* Returns whether a handshake succeeds. If no handshake could begin, `error` says why. */
static bool inspect(struct inspection *with)
{
    error_memory(&error);
    SSL *server = accept_as(with->server, with->ca, TEXT("a.test"), time(NULL), &error);
    SSL *client =
        tls_upstream_open(with->client, TEXT("a.test"), 443, TLS_OFFER_HTTP1, NULL, &error);
    BIO *near, *far;
    if (!server || !client || !BIO_new_bio_pair(&near, 0, &far, 0))
        return false;
    SSL_set_bio(client, near, near);
    SSL_set_bio(server, far, far);
    for (int round = 0; round < 4; round++) {
        ERR_clear_error();
        (void)SSL_do_handshake(round % 2 ? server : client);
    }
    return SSL_is_init_finished(client) && SSL_is_init_finished(server);
}

/* In a process that has not used OpenSSL yet. Exits with 0 if it recovers from the failure. */
static _Noreturn void inspect_failing_at(size_t step, struct text pem, struct text der,
                                         size_t *count)
{
    struct inspection with = {ca_import(pem, &error), tls_downstream_new(&error),
                              tls_upstream_new(der, &error)};
    made = 0;
    doomed = step;
    bool blamed_input = !inspect(&with) && !strstr(error.message, "out of memory");
    *count = made;
    doomed = 0;
    if (blamed_input || !inspect(&with)) {
        dprintf(STDOUT_FILENO, "%s: %s\n", blamed_input ? "blamed" : "not recovered",
                error.message);
        _exit(EXIT_FAILURE);
    }
    _exit(EXIT_SUCCESS);
}

static void a_failed_allocation_ends_the_process_or_does_no_lasting_harm(void **state UNUSED)
{
    make_with_openssl("root", KEY_P256, MAY_SIGN);
    shell("cat root/ca.key root/ca.pem > both && openssl x509 -in both -outform DER -out der");
    CLEANUP(buffer_free) struct buffer pem = content_of("both"), der = content_of("der");
    size_t *count =
        mmap(NULL, sizeof *count, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    uint64_t factor;
    if (!text_to_number(text_of(getenv("POSTERN_FAULTS")), 1000, &factor) || !factor)
        factor = 1;
    size_t exits = 0, total = 0;
    for (size_t step = 0; step <= total; step += step < 40 ? 4 : total / (SAMPLES * factor) + 1) {
        int status;
        pid_t child = fork();
        if (child == 0) {
            close(STDERR_FILENO);
            inspect_failing_at(step, buffer_text(&pem), buffer_text(&der), count);
        }
        assert_int_equal(waitpid(child, &status, 0), child);
        total = step ? total : *count;
        if (step && status == W_EXITCODE(OPENSSL_SETUP_EXIT_STATUS, 0))
            exits++;
        else if (status)
            fail_msg("allocation %zu of %zu: wait status %#x", step, total, status);
    }
    assert_in_range(exits, 1, SAMPLES * factor);
}

/* Returns whether the allocation was reached. */
static bool take_role_failing_at(SSL_CTX *context, bool is_server, size_t step)
{
    SSL *ssl = SSL_new(context);
    assert_non_null(ssl);
    size_t before = made;
    doomed = before + step;
    bool taken = tls_take_role(ssl, is_server);
    bool reached = made - before >= step;
    doomed = 0;
    assert_true(taken || reached);
    if (taken) {
        SSL_set_bio(ssl, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
        assert_int_equal(SSL_is_server(ssl), is_server);
    }
    SSL_free(ssl);
    return reached;
}

static void a_role_is_taken_whole_or_refused(void **state UNUSED)
{
    SSL_CTX *context = tls_context_new(TLS_method(), &error);
    assert_non_null(context);
    for (int is_server = 0; is_server < 2; is_server++)
        for (size_t step = 1; take_role_failing_at(context, is_server, step); step++)
            continue;
    SSL_CTX_free(context);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        /* First, because its children must start OpenSSL themselves. */
        cmocka_unit_test(a_failed_allocation_ends_the_process_or_does_no_lasting_harm),
        cmocka_unit_test(a_role_is_taken_whole_or_refused),
    };
    return cmocka_run_group_tests(tests, enter_folder, leave_folder);
}
