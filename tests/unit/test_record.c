#include "audit/record_json.h"
#include "audit/rfc3339.h"
#include "audit/sink.h"
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include <cmocka.h>

static json_t *record_with_path(size_t length, char byte, size_t *line_length)
{
    static char path[3 * RECORD_LINE_MAX];
    CLEANUP(buffer_free) struct buffer out = BUFFER(1 << 20);
    memset(path, byte, length);
    struct record record = record_begin(&out, TEXT(""), 1, EVENT_REQUEST, 0);
    record_text(&record, "path", (struct text){path, length});
    assert_true(record_end(&record));
    *line_length = buffer_length(&out);
    json_t *parsed = json_loadb(buffer_text(&out).data, *line_length, 0, NULL);
    assert_non_null(parsed);
    return parsed;
}

static void a_line_is_cut_to_its_limit_and_says_so(void **state UNUSED)
{
    static const struct {
        size_t length;
        char byte;
        bool truncated;
    } cases[] = {{3990, 'a', false}, {4096, 'a', true}, {3990, '\n', true}, {12000, '\xff', true}};
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        size_t line_length;
        json_t *parsed = record_with_path(cases[i].length, cases[i].byte, &line_length);
        assert_in_range(line_length, RECORD_LINE_MAX * 3 / 4, RECORD_LINE_MAX);
        assert_int_equal(json_is_true(json_object_get(parsed, "truncated")), cases[i].truncated);
        json_decref(parsed);
    }
}

static void a_cut_falls_between_two_characters(void **state UNUSED)
{
    CLEANUP(buffer_free) struct buffer value = BUFFER(1 << 20);
    for (size_t i = 0; i < RECORD_LINE_MAX; i++)
        buffer_add(&value, TEXT("a\\ud8\"\xc3\xa9\xf0\x9f\x98\x80\xed\x9f\xbf"));
    for (size_t padding = 0; padding < 40; padding++) {
        CLEANUP(buffer_free) struct buffer out = BUFFER(1 << 20);
        struct record record = record_begin(&out, TEXT(""), 1, EVENT_REQUEST, 0);
        buffer_format(&out, "%*s", (int)padding, "");
        record_text(&record, "path", buffer_text(&value));
        assert_true(record_end(&record));
        json_t *parsed = json_loadb(buffer_text(&out).data, buffer_length(&out), 0, NULL);
        const char *path = json_string_value(json_object_get(parsed, "path"));
        assert_non_null(path);
        assert_true(strlen(path) > 1000 && text_starts(buffer_text(&value), text_of(path)));
        json_decref(parsed);
    }
}

static void dates_agree_with_the_c_library(void **state UNUSED)
{
    for (time_t seconds = 0; seconds < 86400LL * 365 * 450; seconds += 86400 - 37) {
        char theirs[64];
        struct tm parts;
        strftime(theirs, sizeof theirs, "%FT%T.007Z", gmtime_r(&seconds, &parts));
        assert_string_equal(rfc3339_format((uint64_t)seconds * 1000 + 7).text, theirs);
    }
}

static void a_record_with_no_room_is_taken_back(void **state UNUSED)
{
    CLEANUP(buffer_free) struct buffer out = BUFFER(60);
    buffer_add(&out, TEXT("{}\n"));
    struct record record = record_begin(&out, TEXT(""), 1, EVENT_CONNECT, 0);
    assert_false(record_end(&record));
    assert_string_equal(buffer_string(&out), "{}\n");
}

static void a_full_pipe_holds_whole_lines_only(void **state UNUSED)
{
    CLEANUP(buffer_free) struct buffer lines = BUFFER(4 << 20);
    int fds[2];
    assert_int_equal(pipe(fds), 0);
    for (int i = 0; i < 2000; i++)
        buffer_format(&lines, "%0999d\n", i);
    struct sink sink = sink_over(fds[1]);
    assert_int_equal(sink_write(&sink, &lines), EAGAIN);
    assert_in_range(buffer_length(&lines), 1000, 1999000);
    assert_int_equal(buffer_length(&lines) % 1000, 0);
    close(fds[0]);
    close(fds[1]);
}

static void a_torn_line_is_written_again_whole(void **state UNUSED)
{
    CLEANUP(fd_close) int fd = memfd_create("log", 0);
    CLEANUP(buffer_free) struct buffer lines = BUFFER(64);
    CLEANUP(buffer_free) struct buffer log = BUFFER(64);
    struct sink sink = sink_over(fd);
    struct rlimit usual;
    struct error error;
    buffer_add(&lines, TEXT("first\nsecond\n"));
    signal(SIGXFSZ, SIG_IGN);
    getrlimit(RLIMIT_FSIZE, &usual);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){9, usual.rlim_max});
    int failure = sink_write(&sink, &lines);
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_int_equal(failure, EFBIG);
    assert_int_equal(sink_write(&sink, &lines), 0);
    assert_true(blob_read(fd, &log, &error));
    assert_string_equal(buffer_string(&log), "first\nsec\nsecond\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_line_is_cut_to_its_limit_and_says_so),
        cmocka_unit_test(a_cut_falls_between_two_characters),
        cmocka_unit_test(dates_agree_with_the_c_library),
        cmocka_unit_test(a_record_with_no_room_is_taken_back),
        cmocka_unit_test(a_full_pipe_holds_whole_lines_only),
        cmocka_unit_test(a_torn_line_is_written_again_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
