#include "wire/body/request_body.h"

#include "wire/body/content_coding.h"
#include "wire/body/git_push.h"
#include "wire/body/inference.h"
#include "wire/body/mcp.h"

static enum parse_result refuse(struct body_reading *reading, unsigned status, const char *detail)
{
    reading_refuse(reading, status, detail);
    return PARSE_BAD;
}

static enum parse_result read_whole(struct body_reading *reading, const struct message *head,
                                    struct text content)
{
    if (reading->api == API_GIT)
        return git_push_read(reading, content, true);
    json_auto_t *body = strict_json_parse(reading, content);
    return body && (reading->api == API_MCP ? mcp_read(reading, head, body)
                                            : inference_read(reading, body))
               ? PARSE_DONE
               : PARSE_BAD;
}

bool request_body_is_held_whole(enum request_api api, const struct message *head)
{
    return api != API_GIT || content_coding_of(head) != CODING_IDENTITY;
}

enum parse_result request_body_read(struct body_reading *reading, const struct message *head,
                                    struct text bytes, bool ended)
{
    bool is_too_large = bytes.length > BODY_SIZE_MAX;
    if (!request_body_is_held_whole(reading->api, head)) {
        enum parse_result result =
            git_push_read(reading, text_head(bytes, BODY_SIZE_MAX), ended && !is_too_large);
        return result == PARSE_MORE && is_too_large
                   ? refuse(reading, 413, "the commands of the push are larger than 32 MiB")
                   : result;
    }
    enum content_coding coding = content_coding_of(head);
    if (coding == CODING_UNKNOWN)
        return refuse(reading, 415, "Content-Encoding is not one of gzip, deflate and zstd");
    if (is_too_large || (head->framing == FRAMING_LENGTH && head->length > BODY_SIZE_MAX))
        return refuse(reading, 413, BODY_TOO_LARGE);
    if (!ended)
        return PARSE_MORE;
    if (coding == CODING_IDENTITY)
        return read_whole(reading, head, bytes);
    CLEANUP(buffer_free) struct buffer content = {0};
    return content_decode(reading, coding, bytes, &content)
               ? read_whole(reading, head, buffer_text(&content))
               : PARSE_BAD;
}

bool request_body_set_type(enum request_api api, struct message *head)
{
    struct text type =
        api == API_GIT ? TEXT("application/x-git-receive-pack-request") : TEXT("application/json");
    size_t count = 0, exact = 0;
    for (size_t i = 0; i < head->field_count; i++) {
        bool is_type = text_equal_nocase(head->fields[i].name, TEXT("content-type"));
        count += is_type;
        exact += is_type &&
                 (text_equal(head->fields[i].value, type) ||
                  (api != API_GIT && text_equal_nocase(head->fields[i].value,
                                                       TEXT("application/json; charset=utf-8"))));
    }
    if (count == 1 && exact == 1)
        return true;
    message_remove_named(head, TEXT("content-type"));
    return message_add(head, TEXT("Content-Type"), type);
}

bool request_is_push_discovery(const struct message *head)
{
    struct text path = message_path(head);
    return text_equal(head->method, TEXT("GET")) && text_ends(path, TEXT(GIT_DISCOVERY_ROUTE)) &&
           text_equal(text_skip(head->target, path.length), TEXT(GIT_DISCOVERY_QUERY));
}

enum request_api request_guess_api(const struct message *head)
{
    static const char *const model_routes[] = {"/v1/messages", "/v1/messages/count_tokens",
                                               "/v1/responses", "/v1/chat/completions"};
    struct text path = message_path(head);
    const struct field *accept = message_find(head, TEXT("accept"));
    if (!text_equal(head->method, TEXT("POST")) || !message_has_body(head))
        return API_NONE;
    if (text_ends(path, TEXT(GIT_PUSH_ROUTE)))
        return API_GIT;
    for (size_t i = 0; i < ARRAY_LENGTH(model_routes); i++) {
        if (text_ends(path, text_of(model_routes[i])))
            return API_INFERENCE;
    }
    /* The Streamable HTTP transport requires both types. */
    bool is_mcp = accept &&
                  text_find_text(accept->value, TEXT("application/json")) < accept->value.length &&
                  text_find_text(accept->value, TEXT("text/event-stream")) < accept->value.length;
    return is_mcp ? API_MCP : API_NONE;
}
