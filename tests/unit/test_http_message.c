#include "tests/unit/expect.h"
#include "wire/http/message.h"
#include "wire/http/method_override.h"
#include "wire/http/syntax.h"

static void tokens_are_what_the_standard_lists(void **state UNUSED)
{
    for (int code = 0; code < 256; code++) {
        char byte = (char)code;
        bool listed = ascii_is_letter(byte) || ascii_is_digit(byte) ||
                      text_has(TEXT("!#$%&'*+-.^_`|~"), byte);
        assert_int_equal(syntax_is_token((struct text){&byte, 1}), listed);
    }
}

static void fields_can_be_edited_and_their_text_stays_put(void **state UNUSED)
{
    CLEANUP(message_free) struct message message = {0};
    assert_true(message_add(&message, TEXT("First"), TEXT("1")));
    struct text first = message.fields[0].value;
    for (size_t i = 1; i < MESSAGE_FIELDS_MAX; i++)
        assert_true(message_add(&message, TEXT("Other"), TEXT("")));
    assert_false(message_add(&message, TEXT("More"), TEXT("3")));
    expect_text(first, "1");
    expect_text(message_find(&message, TEXT("FIRST"))->value, "1");
    message_remove(&message, 0);
    assert_null(message_find(&message, TEXT("First")));
    assert_int_equal(message.field_count, MESSAGE_FIELDS_MAX - 1);
    assert_true(message_remove_named(&message, TEXT("OTHER")));
    assert_int_equal(message.field_count, 0);
}

static void edits_cannot_add_lines_or_framing(void **state UNUSED)
{
    CLEANUP(message_free) struct message message = {0};
    CLEANUP(buffer_free) struct buffer huge = repeated("", "x", MESSAGE_HEAD_MAX, "");
    assert_false(message_add(&message, TEXT("A"), TEXT("1\r\nB: 2")));
    assert_false(message_add(&message, TEXT("A: 1"), TEXT("2")));
    assert_false(message_add(&message, TEXT("content-length"), TEXT("2")));
    assert_true(message_add(&message, TEXT("A"), TEXT("1")));
    assert_false(message_add(&message, TEXT("B"), buffer_text(&huge)));
    expect_text(message.fields[0].value, "1");
}

static bool overrides(const char *target, const char *header)
{
    CLEANUP(message_free) struct message request = {.target = text_of(target)};
    assert_true(message_add(&request, text_of(header), TEXT("DELETE")));
    return message_overrides_method(&request);
}

static void method_overrides_are_seen_in_any_spelling(void **state UNUSED)
{
    const char *const headers[] = {"X-HTTP-Method-Override", "x_http_method_override",
                                   "X-HTTP-Method", "X.Method.Override"};
    const char *const targets[] = {"/?_method=PUT",     "/?a=1&_METHOD=PUT",
                                   "/?a;_method",       "/?%5fmeth%6Fd=PUT",
                                   "/?.method=PUT",     "/?+_method=PUT",
                                   "/?_method[a]=PUT",  "/?_method%00x=PUT",
                                   "/?$httpMethod=PUT", "/?X-HTTP-Method-Override=PUT"};
    const char *const harmless[] = {
        "/",           "/_method=PUT", "/?method=get", "/?pay_method=card",
        "/?q=_method", "/?_methods=1", "/?%=%5"};
    for (size_t i = 0; i < ARRAY_LENGTH(headers); i++)
        assert_true(overrides("/", headers[i]));
    for (size_t i = 0; i < ARRAY_LENGTH(targets); i++)
        assert_true(overrides(targets[i], "Accept"));
    for (size_t i = 0; i < ARRAY_LENGTH(harmless); i++)
        assert_false(overrides(harmless[i], "Access-Control-Request-Method"));
}

static void other_spellings_of_headers_that_rules_read_are_not_forwarded(void **state UNUSED)
{
    static const char *const names[][2] = {{"Content-Type", "Content_Type"},
                                           {"content-encoding", "Content_Encoding"},
                                           {"Mcp-Name", "Mcp_Name"},
                                           {"MCP-Method", "Mcp.Method"}};
    for (size_t i = 0; i < ARRAY_LENGTH(names); i++) {
        assert_int_not_equal(field_role_of(text_of(names[i][0])), FIELD_HOP);
        assert_int_equal(field_role_of(text_of(names[i][1])), FIELD_HOP);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tokens_are_what_the_standard_lists),
        cmocka_unit_test(fields_can_be_edited_and_their_text_stays_put),
        cmocka_unit_test(edits_cannot_add_lines_or_framing),
        cmocka_unit_test(other_spellings_of_headers_that_rules_read_are_not_forwarded),
        cmocka_unit_test(method_overrides_are_seen_in_any_spelling),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
