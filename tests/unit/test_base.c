#include "base/base64.h"
#include "base/cursor.h"
#include "base/file.h"
#include "base/hashmap.h"
#include "base/sha256.h"
#include "base/subnet.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

static void numbers_are_strict_and_never_wrap(void **state UNUSED)
{
    static const char *const bad[] = {"", "+1", "-1", " 1", "1 ", "0x1", "18446744073709551616"};
    uint64_t number = 0;
    assert_true(text_to_number(TEXT("18446744073709551615"), UINT64_MAX, &number));
    assert_true(number == UINT64_MAX);
    assert_true(text_to_number(TEXT("10"), 10, &number));
    assert_false(text_to_number(TEXT("11"), 10, &number));
    for (size_t i = 0; i < ARRAY_LENGTH(bad); i++)
        assert_false(text_to_number(text_of(bad[i]), UINT64_MAX, &number));
}

static void a_misspelling_finds_its_word(void **state UNUSED)
{
    static const char *const words[] = {"allow", "deny", "presets", "limits"};
    assert_string_equal(text_nearest(TEXT("alow"), words, 4), "allow");
    assert_string_equal(text_nearest(TEXT("DNEY"), words, 4), "deny");
    assert_null(text_nearest(TEXT("kubernetes"), words, 4));
}

static void a_read_that_does_not_fit_consumes_nothing(void **state UNUSED)
{
    struct cursor cursor = cursor_over(TEXT("\x00\x05xyz"));
    struct cursor field;
    uint32_t number = 0;
    assert_false(cursor_vector(&cursor, 2, &field));
    assert_int_equal(cursor_left(&cursor), 5);
    assert_true(cursor_u32(&cursor, &number));
    assert_int_equal(number, 0x00057879);
    assert_false(cursor_u32(&cursor, &number));
    assert_int_equal(cursor_left(&cursor), 1);
}

static void a_buffer_stops_at_its_ceiling_and_stays_failed(void **state UNUSED)
{
    CLEANUP(buffer_free) struct buffer buffer = BUFFER(8);
    buffer_format(&buffer, "%d", 12345678);
    assert_string_equal(buffer_string(&buffer), "12345678");
    buffer_consume(&buffer, 3);
    buffer_add(&buffer, TEXT("abc"));
    assert_string_equal(buffer_string(&buffer), "45678abc");
    buffer_add_byte(&buffer, 'x');
    buffer_consume(&buffer, 4);
    buffer_add_byte(&buffer, 'y');
    assert_null(buffer_string(&buffer));
    assert_int_equal(buffer_length(&buffer), 4);
}

static void a_move_appends_and_keeps_each_ceiling(void **state UNUSED)
{
    CLEANUP(buffer_free) struct buffer to = BUFFER(8), from = BUFFER(6), large = BUFFER(1000);
    buffer_add(&from, TEXT("xabc"));
    buffer_consume(&from, 1);
    const char *bytes = buffer_text(&from).data;
    buffer_move(&to, &from);
    assert_ptr_equal(buffer_text(&to).data, bytes);
    assert_int_equal(buffer_room(&to), 5);
    assert_int_equal(buffer_room(&from), 6);
    buffer_add(&from, TEXT("def"));
    buffer_move(&to, &from);
    assert_string_equal(buffer_string(&to), "abcdef");
    assert_int_equal(buffer_length(&from), 0);

    buffer_free(&to);
    buffer_add(&large, TEXT("123456789"));
    buffer_move(&to, &large);
    assert_null(buffer_string(&to));

    buffer_free(&to);
    buffer_add(&from, TEXT("1234567"));
    buffer_move(&to, &from);
    assert_null(buffer_string(&to));
}

static void any_bytes_become_ascii_json(void **state UNUSED)
{
    CLEANUP(buffer_free) struct buffer buffer = BUFFER(256);
    buffer_add_json(&buffer, TEXT("a\"\\\n\0\xc3\xa9\xf0\x9f\x98\x80\xc0\xaf\xed\xa0\x80\xe2"));
    assert_string_equal(buffer_string(&buffer), "\"a\\\"\\\\\\u000a\\u0000\\u00e9\\ud83d\\ude00"
                                                "\\ufffd\\ufffd\\ufffd\\ufffd\\ufffd\\ufffd\"");
}

static void base64_goes_both_ways(void **state UNUSED)
{
    CLEANUP(buffer_free) struct buffer out = BUFFER(64);
    base64_encode(&out, TEXT("fooba"));
    assert_true(base64_decode(&out, TEXT("Zm9vYg==")));
    assert_true(base64_decode(&out, TEXT("Zm8")));
    assert_false(base64_decode(&out, TEXT("Zm9vY")));
    assert_false(base64_decode(&out, TEXT("Zm9v=m9v")));
    assert_false(base64_decode(&out, TEXT("Zm9v!m9v")));
    assert_false(base64_decode(&out, TEXT("Zm9v Zm8")));
    assert_false(base64_decode(&out, TEXT("Zm9v\nZ")));
    assert_string_equal(buffer_string(&out), "Zm9vYmE=foobfo");
    CLEANUP(buffer_free) struct buffer small = BUFFER(2);
    assert_false(base64_decode(&small, TEXT("Zm9v")));
    assert_true(small.failed);
}

static void a_table_agrees_with_an_array(void **state UNUSED)
{
    static char keys[500][8];
    bool present[ARRAY_LENGTH(keys)] = {false};
    struct hashmap table = {0};
    unsigned seed = 1;
    for (size_t i = 0; i < ARRAY_LENGTH(keys); i++)
        snprintf(keys[i], sizeof keys[i], "%zu", i);
    for (int step = 0; step < 50000; step++) {
        size_t i = (size_t)rand_r(&seed) % ARRAY_LENGTH(keys);
        assert_ptr_equal(hashmap_get(&table, text_of(keys[i])), present[i] ? keys[i] : NULL);
        if (present[i])
            assert_ptr_equal(hashmap_remove(&table, text_of(keys[i])), keys[i]);
        else
            assert_true(hashmap_put(&table, text_of(keys[i]), keys[i]));
        present[i] = !present[i];
    }
    hashmap_free(&table, NULL);
}

static void only_plain_spellings_are_addresses(void **state UNUSED)
{
    static const char *const bad[] = {"1.2.3",    "01.2.3.4", "0x1.2.3.4", "16909060",
                                      "1.2.3.4 ", "::1%lo",   "[::1]",     ""};
    struct address address;
    for (size_t i = 0; i < ARRAY_LENGTH(bad); i++)
        assert_false(address_parse(text_of(bad[i]), &address));
    assert_false(address_parse(TEXT("1.2.3.4\0x"), &address));
    assert_true(address_parse(TEXT("100.20.3.0"), &address));
    assert_string_equal(address_format(&address).text, "100.20.3.0");
}

static void ranges_and_endpoints(void **state UNUSED)
{
    struct address_range range;
    struct endpoint endpoint;
    struct subnet plan;
    assert_false(range_parse(TEXT("10.0.0.1/8"), &range));
    assert_false(range_parse(TEXT("10.0.0.0/33"), &range));
    assert_true(range_parse(TEXT("172.16.0.0/12"), &range));
    struct address last = range_last(&range);
    assert_string_equal(address_format(&last).text, "172.31.255.255");
    assert_true(range_contains(&range, &last));
    last = address_from_u32(address_to_u32(&last) + 1);
    assert_false(range_contains(&range, &last));
    assert_true(endpoint_parse(TEXT("[::1]:8080"), 0, &endpoint));
    assert_string_equal(endpoint_format(&endpoint).text, "[::1]:8080");
    assert_false(endpoint_parse(TEXT("1.2.3.4"), 0, &endpoint));
    assert_false(endpoint_parse(TEXT("1.2.3.4:080"), 53, &endpoint));
    assert_true(subnet_parse(TEXT(ADDRESS_PLAN_DEFAULT), &plan));
    assert_string_equal(range_format(&plan.stand_ins).text, "198.19.0.0/16");
    assert_false(subnet_parse(TEXT("198.18.0.0/16"), &plan));
}

static void a_blob_is_sealed_and_read_within_a_limit(void **state UNUSED)
{
    struct error error;
    CLEANUP(fd_close) int blob = blob_make(TEXT("abc"), &error);
    CLEANUP(buffer_free) struct buffer exact = BUFFER(3);
    CLEANUP(buffer_free) struct buffer small = BUFFER(2);
    assert_int_equal(pwrite(blob, "x", 1, 0), -1);
    assert_true(blob_read(blob, &exact, &error));
    assert_string_equal(digest_of(buffer_text(&exact)).hex,
                        "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
    assert_false(blob_read(blob, &small, &error));
    assert_non_null(strstr(error.message, "limit of 2 bytes"));
}

static void an_error_keeps_the_kernels_number(void **state UNUSED)
{
    struct error error;
    errno = ENOENT;
    error_system(&error, "cannot open %s", "x");
    error_prefix(&error, "policy");
    error_remedy(&error, "check the path");
    assert_int_equal(error.number, ENOENT);
    assert_string_equal(error.message,
                        "policy: cannot open x: No such file or directory; check the path");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_are_strict_and_never_wrap),
        cmocka_unit_test(a_misspelling_finds_its_word),
        cmocka_unit_test(a_read_that_does_not_fit_consumes_nothing),
        cmocka_unit_test(a_buffer_stops_at_its_ceiling_and_stays_failed),
        cmocka_unit_test(a_move_appends_and_keeps_each_ceiling),
        cmocka_unit_test(any_bytes_become_ascii_json),
        cmocka_unit_test(base64_goes_both_ways),
        cmocka_unit_test(a_table_agrees_with_an_array),
        cmocka_unit_test(only_plain_spellings_are_addresses),
        cmocka_unit_test(ranges_and_endpoints),
        cmocka_unit_test(a_blob_is_sealed_and_read_within_a_limit),
        cmocka_unit_test(an_error_keeps_the_kernels_number),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
