#include "base/buffer.h"
#include "netns-setup/gateway/interval.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void expect_bounds(const struct intervals *intervals, const char *expected)
{
    CLEANUP(buffer_free) struct buffer text = BUFFER(256);
    for (size_t i = 0; i < intervals->count; i++) {
        struct address bound = address_from_bytes(AF_INET, intervals->bounds[i].bytes);
        buffer_format(&text, i % 2 ? "%s) " : "[%s ", address_format(&bound).text);
    }
    assert_string_equal(buffer_string(&text), expected);
}

static void ranges_are_sorted_and_merged(UNUSED void **state)
{
    static const char *const cases[][2] = {
        {"fd77::/64", ""},
        {"10.0.0.9 10.0.0.1 10.0.0.9", "[10.0.0.1 10.0.0.2) [10.0.0.9 10.0.0.10) "},
        {"10.0.1.0/24 10.0.0.0/24", "[10.0.0.0 10.0.2.0) "},
        {"10.0.0.0/24 10.0.0.0/8 10.2.0.0/16", "[10.0.0.0 11.0.0.0) "},
        {"255.255.255.255 0.0.0.0/0 10.0.0.1", "[0.0.0.0 "},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct address_range ranges[3];
        size_t count = 0;
        for (struct text rest = text_of(cases[i][0]); rest.length > 0;)
            assert_true(range_parse(text_split(&rest, ' '), &ranges[count++]));
        CLEANUP(intervals_free) struct intervals merged = {0};
        assert_true(intervals_of_addresses(&merged, 4, ranges, count));
        expect_bounds(&merged, cases[i][1]);
    }
}

static void a_range_can_be_taken_out(UNUSED void **state)
{
    struct address_range whole, part;
    CLEANUP(intervals_free) struct intervals set = {0};
    assert_true(range_parse(TEXT("10.0.0.0/8"), &whole) && range_parse(TEXT("10.2.0.0/16"), &part));
    assert_true(intervals_of_addresses(&set, 4, &whole, 1) && intervals_remove(&set, &part));
    expect_bounds(&set, "[10.0.0.0 10.2.0.0) [10.3.0.0 11.0.0.0) ");
}

static void past_the_limit_the_last_interval_stretches(UNUSED void **state)
{
    static struct address_range ranges[INTERVALS_MAX + 1];
    for (uint32_t i = 0; i < ARRAY_LENGTH(ranges); i++)
        ranges[i] = (struct address_range){address_from_u32(2 * i), 32};
    for (size_t count = INTERVALS_MAX; count <= INTERVALS_MAX + 1; count++) {
        CLEANUP(intervals_free) struct intervals merged = {0};
        assert_true(intervals_of_addresses(&merged, 4, ranges, count));
        assert_int_equal(merged.count, 2 * INTERVALS_MAX);
        const struct set_key *last = &merged.bounds[merged.count - 2];
        assert_memory_equal(last[0].bytes, ranges[INTERVALS_MAX - 1].first.bytes, 4);
        assert_memory_equal(last[1].bytes, address_from_u32(2 * (uint32_t)count - 1).bytes, 4);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ranges_are_sorted_and_merged),
        cmocka_unit_test(a_range_can_be_taken_out),
        cmocka_unit_test(past_the_limit_the_last_interval_stretches),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
