#include "base/buffer.h"
#include "netns-setup/gateway/interval.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void ranges_are_sorted_and_merged(UNUSED void **state)
{
    static const char *const cases[][2] = {
        {"fd77::/64", ""},
        {"10.0.0.9 10.0.0.1 10.0.0.9", "10.0.0.1-10.0.0.1 10.0.0.9-10.0.0.9 "},
        {"10.0.1.0/24 10.0.0.0/24", "10.0.0.0-10.0.1.255 "},
        {"10.0.0.0/24 10.0.0.0/8 10.2.0.0/16", "10.0.0.0-10.255.255.255 "},
        {"255.255.255.255 0.0.0.0/0 10.0.0.1", "0.0.0.0-255.255.255.255 "},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct address_range ranges[3];
        size_t count = 0;
        for (struct text rest = text_of(cases[i][0]); rest.length > 0;)
            assert_true(range_parse(text_split(&rest, ' '), &ranges[count++]));
        CLEANUP(intervals_free) struct intervals merged;
        CLEANUP(buffer_free) struct buffer text = BUFFER(256);
        assert_true(intervals_make(&merged, 4, ranges, count));
        for (size_t j = 0; j < merged.count; j++)
            buffer_format(&text, "%s-%s ", address_format(&merged.items[j].first).text,
                          address_format(&merged.items[j].last).text);
        assert_string_equal(buffer_string(&text), cases[i][1]);
    }
}

static void past_the_limit_the_last_interval_stretches(UNUSED void **state)
{
    static struct address_range ranges[INTERVALS_MAX + 1];
    for (uint32_t i = 0; i < ARRAY_LENGTH(ranges); i++)
        ranges[i] = (struct address_range){address_from_u32(2 * i), 32};
    for (size_t count = INTERVALS_MAX; count <= INTERVALS_MAX + 1; count++) {
        CLEANUP(intervals_free) struct intervals merged;
        assert_true(intervals_make(&merged, 4, ranges, count));
        assert_int_equal(merged.count, INTERVALS_MAX);
        const struct interval *last = &merged.items[INTERVALS_MAX - 1];
        assert_true(address_equal(&last->first, &ranges[INTERVALS_MAX - 1].first));
        assert_true(address_equal(&last->last, &ranges[count - 1].first));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ranges_are_sorted_and_merged),
        cmocka_unit_test(past_the_limit_the_last_interval_stretches),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
