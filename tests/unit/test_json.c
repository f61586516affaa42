#include "base/json.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

static const char document[] =
    "{\"a key that is longer than a first buffer\":\"deny: [private.example.com, "
    "internal.example.com, more.example.com]\",\"fourteen bytes\":[1,true,\"b\"]}";
static int countdown;

static void *fail_once(size_t size)
{
    return --countdown == 0 ? NULL : malloc(size);
}

static void a_failed_allocation_never_changes_the_content(void **state UNUSED)
{
    json_t *whole = json_from_text(text_of(document), 0, NULL);
    json_set_alloc_funcs(fail_once, free);
    int nth = 0;
    do {
        countdown = ++nth;
        json_t *value = json_from_text(text_of(document), 0, NULL);
        char *text = value ? json_to_text(value, JSON_COMPACT) : NULL;
        assert_true(!value || json_equal(value, whole));
        assert_true(text || countdown <= 0);
        if (text)
            assert_string_equal(text, document);
        free(text);
        json_decref(value);
    } while (countdown <= 0);
    assert_true(nth > 10);
    json_decref(whole);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_failed_allocation_never_changes_the_content),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
