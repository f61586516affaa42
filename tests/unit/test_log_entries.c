#include "audit/read/log_record.h"
#include "audit/record.h"
#include "audit/report/summary.h"
#include "audit/rfc3339.h"
#include "base/clock.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define TEN_O_CLOCK 1767607200000 /* on 2026-01-05, UTC */

static bool is_record(struct text line)
{
    CLEANUP(log_record_free) struct log_record record;
    return log_record_parse(line, &record);
}

static void what_is_written_is_read_back(UNUSED void **state)
{
    const struct text path = TEXT("/\"\\\0\n\x1b\xc3\xa9\xe2\x82\xac\xf0\x9f\x98\x80");
    CLEANUP(buffer_free) struct buffer line = BUFFER(RECORD_LINE_MAX);
    uint64_t now = clock_wall_ms();
    struct record written = record_begin(&line, TEXT(""), 1, EVENT_REQUEST, now);
    record_string(&written, "decision", "audit");
    record_string(&written, "reason", "no-rule");
    record_number(&written, "port", 443);
    record_text(&written, "path", path);
    assert_true(record_end(&written));
    CLEANUP(log_record_free) struct log_record record;
    assert_true(log_record_parse(buffer_text(&line), &record));
    assert_int_equal(record.event, EVENT_REQUEST);
    assert_int_equal(record.decision, DECISION_AUDIT);
    assert_int_equal(record.reason, REASON_NO_RULE);
    assert_int_equal(record.port, 443);
    assert_int_equal(record.time_ms, now);
    assert_true(text_equal(record.request.path, path));
}

static void unknown_and_mistyped_fields_are_ignored(UNUSED void **state)
{
    const struct text line =
        TEXT(" { \"new\" : [{\"host\":\"}]\"}, -1.5e+3], \"event\":\"dns\", \"host\":7, "
             "\"port\":\"80\", \"count\":-1, \"bytes_in\":99999999999999999999, \"x\":null}\r");
    CLEANUP(log_record_free) struct log_record record;
    assert_true(log_record_parse(line, &record));
    assert_int_equal(record.host.length + record.port + record.bytes_in + record.judged, 0);
    assert_int_equal(record.count, 1);
    for (size_t length = 0; length < line.length - 1; length++)
        assert_false(is_record(text_head(line, length)));
    assert_false(is_record(TEXT("{\"v\":2,\"event\":\"dns\"}")));
    assert_false(is_record(TEXT("{\"event\":\"dns\"} x")));
}

static void times_are_read_in_their_usual_spellings(UNUSED void **state)
{
    static const char *const same[] = {
        "2026-01-05T10:00:00.000123Z",
        "2026-01-05 10:00",
        "2026-01-05T11:30:00+01:30",
        "2026-01-04T23:00-11:00",
        "2h",
        "120m",
    };
    static const char *const bad[] = {
        "",           "h",          "2026-02-30", "2026-00-01", "2026-01-05T24:00", "2026-01-05T10",
        "1969-12-31", "2026-01-05x"};
    uint64_t time_ms;
    for (size_t i = 0; i < ARRAY_LENGTH(same); i++) {
        assert_true(rfc3339_parse_relative(text_of(same[i]), TEN_O_CLOCK + 7200000, &time_ms));
        assert_int_equal(time_ms, TEN_O_CLOCK);
    }
    for (size_t i = 0; i < ARRAY_LENGTH(bad); i++)
        assert_false(rfc3339_parse_relative(text_of(bad[i]), TEN_O_CLOCK, &time_ms));
    assert_string_equal(rfc3339_format(TEN_O_CLOCK + 45).text, "2026-01-05T10:00:00.045Z");
}

static void a_timeline_widens_and_loses_nothing(UNUSED void **state)
{
    struct timeline timeline = {0};
    for (uint64_t i = 0; i < 1000; i++)
        timeline_add(&timeline, TEN_O_CLOCK + (i + 500) * 7 % 1000 * 3600, DECISION_DENY, 1);
    assert_int_equal(timeline.width, 30000);
    assert_int_equal(timeline.length, TIMELINE_STEPS);
    assert_int_equal(timeline.steps[0].start, TEN_O_CLOCK);
    uint64_t sum = 0;
    for (size_t i = 0; i < timeline.length; i++) {
        assert_in_range(timeline.steps[i].decisions[DECISION_DENY], 8, 9);
        sum += timeline.steps[i].decisions[DECISION_DENY];
    }
    assert_int_equal(sum, 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_written_is_read_back),
        cmocka_unit_test(unknown_and_mistyped_fields_are_ignored),
        cmocka_unit_test(times_are_read_in_their_usual_spellings),
        cmocka_unit_test(a_timeline_widens_and_loses_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
