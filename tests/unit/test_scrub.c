#include "base/base64.h"
#include "tests/unit/expect.h"
#include "wire/http/range.h"
#include "wire/placeholder.h"
#include "wire/scrub_websocket.h"

#include <stdio.h>
#include <string.h>

#define VALUE "ghp_4f9a1c7e52d0"
#define MASKED "****************"

static struct scrub_patterns *patterns;

static int set_up(void **state UNUSED)
{
    patterns = scrub_patterns_new();
    return !scrub_patterns_add(patterns, TEXT(VALUE), 0) ||
           !scrub_patterns_add(patterns, TEXT("0 and/more"), 5);
}

static int tear_down(void **state UNUSED)
{
    scrub_patterns_free(patterns);
    return 0;
}

static void expect_next(struct scrubber *scrubber, const char *input, const char *output)
{
    CLEANUP(buffer_free) struct buffer out = BUFFER(4096);
    scrubber_add(scrubber, text_of(input), false, &out);
    assert_string_equal(buffer_string(&out), output);
}

static void only_the_chosen_owners_are_masked_and_named(void **state UNUSED)
{
    struct scrubber scrubber = {.patterns = patterns, .owners = 1 << 5};
    expect_next(&scrubber, VALUE "\n", VALUE "\n");
    assert_int_equal(scrubber.found, 0);
    expect_next(&scrubber, "?q=0%20and%2Fmore\n", "?q=**************\n");
    assert_int_equal(scrubber.found, 1 << 5);
    scrubber.owners |= 1;
    expect_next(&scrubber, VALUE " and/more\n", MASKED "*********\n");
}

static void a_value_is_found_at_every_place_in_a_long_text(void **state UNUSED)
{
    struct scrubber scrubber = {.patterns = patterns, .owners = 1};
    char text[1600];
    for (size_t at = 0; at + strlen(VALUE) <= sizeof text; at++) {
        memset(text, 'g', sizeof text);
        memcpy(text + at, VALUE, sizeof VALUE - 1);
        scrubber_overwrite(&scrubber, text, sizeof text);
        assert_memory_equal(text + at, MASKED, strlen(MASKED));
    }
}

static void many_values_are_all_found(void **state UNUSED)
{
    struct scrub_patterns *many = scrub_patterns_new();
    char text[2000] = "";
    for (unsigned i = 0; i < 64; i++) {
        (void)snprintf(text + 600, 100, "%02u-value", i);
        assert_true(scrub_patterns_add(many, text_of(text + 600), i));
        struct scrubber scrubber = {.patterns = many, .owners = UINT64_MAX};
        scrubber_overwrite(&scrubber, text, sizeof text);
        assert_true(scrubber.found >> i & 1);
    }
    scrub_patterns_free(many);
}

static void basic_credentials_are_masked_whatever_the_user_name(void **state UNUSED)
{
    for (int length = 0; length < 6; length++) {
        char plain[64];
        (void)snprintf(plain, sizeof plain, "%.*s:" VALUE, length, "someone");
        CLEANUP(buffer_free) struct buffer encoded = BUFFER(128);
        base64_encode(&encoded, text_of(plain));
        scrubber_overwrite(&(struct scrubber){.patterns = patterns, .owners = 1}, encoded.data,
                           buffer_length(&encoded));
        assert_non_null(strstr(buffer_string(&encoded), MASKED "****"));
    }
}

static void what_is_held_back_does_not_tell_a_right_guess_from_a_wrong_one(void **state UNUSED)
{
    const char *const guesses[] = {"a ghp_4f9a1c", "a ghp_4f9a1X", "a ghp_XXXXXX"};
    for (size_t i = 0; i < ARRAY_LENGTH(guesses); i++) {
        struct scrubber scrubber = {.patterns = patterns, .owners = 1};
        expect_next(&scrubber, guesses[i], "a ");
        expect_next(&scrubber, "", "");
        scrubber_free(&scrubber);
    }
}

static void an_ending_that_starts_no_value_is_passed_at_once(void **state UNUSED)
{
    struct scrubber scrubber = {.patterns = patterns, .owners = 1};
    expect_next(&scrubber, "tick", "tick");
    expect_next(&scrubber, "data: ghp_4f9a\n\n", "data: ghp_4f9a\n\n");
    expect_next(&scrubber, "{\"a\":\"ghp_4f\"}", "{\"a\":\"ghp_4f\"}");
    expect_next(&scrubber, "ping", "pin");
    expect_next(&scrubber, "!", "g!");
    scrubber.eager = true;
    expect_next(&scrubber, "ping", "ping");
    expect_next(&scrubber, "hp_4f", "");
    expect_next(&scrubber, "9a1c7e52d0.", "***************.");
}

static void a_value_is_found_across_websocket_fragments(void **state UNUSED)
{
    const struct text input = TEXT("\x01\x05ghp_4\x89\x10" VALUE "\x00\x00\x80\x0b"
                                   "f9a1c7e52d0\x81\x05ghp_4");
    const struct text output = TEXT("\x01\x05*****\x89\x10" MASKED "\x00\x00\x80\x0b"
                                    "***********\x81\x05ghp_4");
    CLEANUP(buffer_free) struct buffer out = BUFFER(4096);
    CLEANUP(websocket_scrubber_free) struct websocket_scrubber websocket = {0};
    struct scrubber scrubber = {.patterns = patterns, .owners = 1};
    for (size_t i = 0; i < input.length; i++)
        assert_true(
            websocket_scrubber_add(&websocket, &scrubber, (struct text){input.data + i, 1}, &out));
    assert_true(text_equal(buffer_text(&out), output));
    assert_false(websocket_scrubber_add(&websocket, &scrubber, TEXT("\xc1\x01x"), &out));
}

static void expect_cut(const char *asked, const char *widened, const char *received,
                       const char *kept)
{
    struct byte_range wanted;
    struct content_range range;
    assert_true(byte_range_parse(text_of(asked), &wanted));
    assert_string_equal(byte_range_widen(wanted, 10).text, widened);
    assert_true(content_range_parse(text_of(received), &range));
    if (content_range_cut(range, wanted, 10, &range) == RANGE_UNSAFE)
        assert_null(kept);
    else
        assert_string_equal(content_range_format(range).text, kept);
}

static void a_range_is_cut_only_out_of_its_margins(void **state UNUSED)
{
    expect_cut("bytes=20-29", "bytes=10-39", "bytes 10-39/100", "bytes 20-29/100");
    expect_cut("bytes=3-200", "bytes=0-210", "bytes 0-99/100", "bytes 3-99/100");
    expect_cut("bytes=50-", "bytes=40-", "bytes 40-79/*", "bytes 50-69/*");
    expect_cut("bytes=-5", "bytes=-15", "bytes 85-99/100", "bytes 95-99/100");
    expect_cut("bytes=100-", "bytes=90-", "bytes 90-99/100", "bytes */100");
    expect_cut("bytes=20-29", "bytes=10-39", "bytes 11-39/100", NULL);
    expect_cut("bytes=20-29", "bytes=10-39", "bytes 10-29/100", NULL);
    const char *const refused[] = {"bytes=0-1,5-6", "bytes=-", "bytes=5", "bytes=2-1", "items=0-1"};
    for (size_t i = 0; i < ARRAY_LENGTH(refused); i++)
        assert_false(byte_range_parse(text_of(refused[i]), &(struct byte_range){0}));
}

static void a_placeholder_depends_on_the_key_the_name_and_the_prefix_alone(void **state UNUSED)
{
    const struct digest key = {"one"}, other = {"two"};
    struct placeholder made = placeholder_make(&key, "A", NULL, TEXT(VALUE));
    assert_int_equal(strlen(made.text), 40);
    assert_true(placeholder_form_in(text_of(made.text)));
    assert_string_equal(made.text, placeholder_make(&key, "A", NULL, TEXT("ghp_x")).text);
    assert_string_equal(made.text, placeholder_make(&key, "A", "ghp_", TEXT("sk-x")).text);
    assert_string_not_equal(made.text, placeholder_make(&key, "B", NULL, TEXT(VALUE)).text);
    assert_string_not_equal(made.text, placeholder_make(&other, "A", NULL, TEXT(VALUE)).text);
    assert_false(placeholder_form_in(TEXT("postern_0123 postern")));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_chosen_owners_are_masked_and_named),
        cmocka_unit_test(a_value_is_found_at_every_place_in_a_long_text),
        cmocka_unit_test(many_values_are_all_found),
        cmocka_unit_test(basic_credentials_are_masked_whatever_the_user_name),
        cmocka_unit_test(what_is_held_back_does_not_tell_a_right_guess_from_a_wrong_one),
        cmocka_unit_test(an_ending_that_starts_no_value_is_passed_at_once),
        cmocka_unit_test(a_value_is_found_across_websocket_fragments),
        cmocka_unit_test(a_range_is_cut_only_out_of_its_margins),
        cmocka_unit_test(a_placeholder_depends_on_the_key_the_name_and_the_prefix_alone),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
