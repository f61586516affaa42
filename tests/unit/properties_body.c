#include "tests/unit/properties.h"

#include "base/json.h"
#include "wire/body/content_coding.h"
#include "wire/body/git_push.h"
#include "wire/body/inference.h"
#include "wire/body/mcp.h"
#include "wire/body/request_body.h"

#define REPLY_MAX (64U * 1024 * 1024)
#define OWNED_READING CLEANUP(reading_free) struct body_reading

static const struct message plain_head = {.framing = FRAMING_STREAM};

static void explain(void *context UNUSED, struct action action, struct buffer *out)
{
    INVARIANT(action_is_ref(action) && action_is_valid(action));
    buffer_add(out, TEXT("no"));
}

bool property_git_push(struct text input)
{
    OWNED_READING whole;
    OWNED_READING pieces;
    reading_start(&whole, API_GIT);
    reading_start(&pieces, API_GIT);
    enum parse_result result = request_body_read(&whole, &plain_head, input, true);
    enum parse_result so_far = PARSE_MORE;
    for (size_t cut = 0; so_far == PARSE_MORE && cut < input.length;
         cut = property_next_cut(cut, input.length))
        so_far = request_body_read(&pieces, &plain_head, text_head(input, cut), false);
    if (so_far == PARSE_MORE)
        so_far = request_body_read(&pieces, &plain_head, input, true);
    INVARIANT(result != PARSE_MORE && result == so_far);
    if (result == PARSE_BAD) {
        INVARIANT(whole.fault.detail);
        return false;
    }
    INVARIANT(text_equal(buffer_text(&whole.actions), buffer_text(&pieces.actions)));
    CLEANUP(buffer_free) struct buffer report = BUFFER(REPLY_MAX);
    git_push_refuse(&whole, explain, NULL, &report);
    INVARIANT(!report.failed && text_ends(buffer_text(&report), TEXT("0000")));
    return true;
}

/* NOLINTNEXTLINE(misc-no-recursion): the depth is at most JSON_DEPTH_MAX. */
static bool is_outline_of(json_t *outline, const json_t *whole)
{
    if (json_is_string(whole)) {
        struct text kept = json_text(outline);
        return text_equal(kept, json_text(whole)) ||
               (json_string_length(whole) > ACTION_NAME_MAX && json_is_cut(outline) &&
                text_starts(json_text(whole), text_head(kept, kept.length - 1)));
    }
    bool same = json_is_number(whole) ? json_number_value(outline) == json_number_value(whole)
                                      : json_typeof(outline) == json_typeof(whole);
    for (size_t i = 0; same && i < json_array_size(outline); i++)
        same = is_outline_of(json_array_get(outline, i), json_array_get(whole, i));
    const char *key;
    json_t *value;
    json_object_foreach (outline, key, value)
        same = same && json_object_get(whole, key) &&
               is_outline_of(value, json_object_get(whole, key));
    return same && json_array_size(outline) == json_array_size(whole) &&
           json_object_size(outline) == json_object_size(whole);
}

bool property_strict_json(struct text input)
{
    OWNED_READING reading;
    reading_start(&reading, API_MCP);
    json_auto_t *outline = strict_json_parse(&reading, input);
    json_auto_t *whole = json_from_text(
        input, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL);
    if (outline)
        INVARIANT(whole && is_outline_of(outline, whole));
    else
        INVARIANT(!whole || reading.fault.status == 413 || text_has(input, '\0'));
    return outline != NULL;
}

static bool check_json_api(enum request_api api, struct text input)
{
    OWNED_READING reading;
    CLEANUP(buffer_free) struct buffer refusal = BUFFER(REPLY_MAX);
    struct action action;
    reading_start(&reading, api);
    enum parse_result result = request_body_read(&reading, &plain_head, input, true);
    INVARIANT(result == PARSE_DONE || (result == PARSE_BAD && reading.fault.detail));
    for (size_t position = 0; reading_next_action(&reading, &position, &action);)
        INVARIANT(action_is_valid(action) && !action_is_ref(action));
    if (api == API_MCP)
        mcp_refuse(&reading, text_head(input, 40), "no-rule", &refusal);
    else
        inference_refuse(403, text_head(input, 40), "no-rule", &refusal);
    json_auto_t *reply =
        json_from_text(buffer_text(&refusal), JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL);
    INVARIANT(reply);
    return result == PARSE_DONE;
}

bool property_mcp(struct text input)
{
    return check_json_api(API_MCP, input);
}

bool property_inference(struct text input)
{
    return check_json_api(API_INFERENCE, input);
}

static bool decodes(enum content_coding coding, struct text input)
{
    OWNED_READING reading;
    CLEANUP(buffer_free) struct buffer content = {0};
    reading_start(&reading, API_MCP);
    bool decoded = content_decode(&reading, coding, input, &content);
    INVARIANT(decoded ? buffer_length(&content) <= BODY_SIZE_MAX : reading.fault.detail != NULL);
    return decoded;
}

bool property_content_coding(struct text input)
{
    CLEANUP(buffer_free) struct buffer longer = BUFFER(REPLY_MAX);
    buffer_add(&longer, input);
    buffer_add_byte(&longer, 0);
    for (enum content_coding coding = CODING_GZIP; coding <= CODING_ZSTD; coding++) {
        if (!decodes(coding, input))
            continue;
        INVARIANT(!decodes(coding, text_head(input, input.length - 1)));
        INVARIANT(!decodes(coding, buffer_text(&longer)));
        /* An origin that ignores Content-Encoding must find nothing in the same bytes. */
        INVARIANT(!property_git_push(input) && !property_strict_json(input));
        return true;
    }
    return false;
}
