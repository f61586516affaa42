#include "audit/read/log_record.h"
#include "audit/read/rfc3339.h"
#include "audit/record.h"
#include "audit/report/timeline.h"
#include "base/clock.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define TEN_O_CLOCK 1767607200000 /* on 2026-01-05, UTC */

static void what_is_written_is_read_back(UNUSED void **state)
{
    const struct text path = TEXT("/\"\\\0\n\x1b\xc3\xa9\xe2\x82\xac\xf0\x9f\x98\x80");
    CLEANUP(buffer_free) struct buffer line = BUFFER(RECORD_LINE_MAX);
    CLEANUP(buffer_free) struct buffer scratch = BUFFER(RECORD_LINE_MAX);
    uint64_t before = clock_wall_ms();
    struct record record = record_begin(&line, TEXT(""), 1, "request");
    record_string(&record, "decision", "audit");
    record_string(&record, "reason", "no-rule");
    record_number(&record, "port", 443);
    record_text(&record, "path", path);
    assert_true(record_end(&record));
    struct entry entry;
    assert_true(entry_parse(buffer_text(&line), &scratch, &entry));
    assert_int_equal(entry.event, EVENT_REQUEST);
    assert_int_equal(entry.decision, DECISION_AUDIT);
    assert_int_equal(entry.reason, REASON_NO_RULE);
    assert_int_equal(entry.port, 443);
    assert_in_range(entry.moment, before, clock_wall_ms());
    assert_true(text_equal(entry.request.path, path));
}

static void unknown_and_mistyped_fields_are_ignored(UNUSED void **state)
{
    const struct text line =
        TEXT(" { \"new\" : [{\"host\":\"}]\"}, -1.5e+3], \"event\":\"dns\", \"host\":7, "
             "\"port\":\"80\", \"count\":-1, \"bytes_in\":99999999999999999999, \"x\":null}\r");
    CLEANUP(buffer_free) struct buffer scratch = BUFFER(RECORD_LINE_MAX);
    struct entry entry;
    assert_true(entry_parse(line, &scratch, &entry));
    assert_int_equal(entry.host.length + entry.port + entry.bytes_in + entry.judged, 0);
    assert_int_equal(entry.count, 1);
    for (size_t length = 0; length < line.length - 1; length++)
        assert_false(entry_parse(text_head(line, length), &scratch, &entry));
    assert_false(entry_parse(TEXT("{\"v\":2,\"event\":\"dns\"}"), &scratch, &entry));
    assert_false(entry_parse(TEXT("{\"event\":\"dns\"} x"), &scratch, &entry));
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
    uint64_t moment;
    for (size_t i = 0; i < ARRAY_LENGTH(same); i++) {
        assert_true(moment_parse_relative(text_of(same[i]), TEN_O_CLOCK + 7200000, &moment));
        assert_int_equal(moment, TEN_O_CLOCK);
    }
    for (size_t i = 0; i < ARRAY_LENGTH(bad); i++)
        assert_false(moment_parse_relative(text_of(bad[i]), TEN_O_CLOCK, &moment));
    assert_string_equal(moment_format(TEN_O_CLOCK + 45).text, "2026-01-05T10:00:00.045Z");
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
