/* OpenSSL runs out of memory where its interface has no way to say so. */
#include "certs/tls.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

static size_t made, doomed; /* the allocation with that number fails; 0 for none */

static void *allocate(size_t size, const char *file UNUSED, int line UNUSED)
{
    return ++made == doomed ? NULL : malloc(size);
}

static void *reallocate(void *old, size_t size, const char *file UNUSED, int line UNUSED)
{
    return realloc(old, size);
}

static void release(void *old, const char *file UNUSED, int line UNUSED)
{
    free(old);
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
    struct error error;
    SSL_CTX *context = tls_context_new(TLS_method(), &error);
    assert_non_null(context);
    (void)tls_failure(); /* has OpenSSL make its queue of errors */
    for (int is_server = 0; is_server < 2; is_server++)
        for (size_t step = 1; take_role_failing_at(context, is_server, step); step++)
            continue;
    SSL_CTX_free(context);
}

int main(void)
{
    INVARIANT(CRYPTO_set_mem_functions(allocate, reallocate, release));
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_role_is_taken_whole_or_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
