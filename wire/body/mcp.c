#include "wire/body/mcp.h"

#include <inttypes.h>

/* In the range that JSON-RPC leaves to implementations, and unused by MCP's SDKs. */
#define ERROR_CODE_DENIED (-32003)
#define NOT_JSON_RPC "the body is not a JSON-RPC request, notification or response"

static bool keep_id(struct body_reading *reading, const json_t *id)
{
    if (json_is_integer(id))
        buffer_format(&reading->ids, "%" PRId64, (int64_t)json_integer_value(id));
    else if (json_is_real(id))
        buffer_format(&reading->ids, "%.17g", json_real_value(id));
    else if (json_is_string(id) && !json_is_cut(id))
        buffer_add_json(&reading->ids, json_text(id));
    else
        return !id || json_is_null(id) ||
               reading_refuse(reading, 400,
                              "an id is not a number or a string of up to 128 characters");
    buffer_add_byte(&reading->ids, '\n');
    if (reading->ids.failed)
        reading->fault = HTTP_FAULT_MEMORY;
    return !reading->ids.failed;
}

/* Newer clients repeat the method and the tool in headers, on which a gateway may route. */
static bool check_header(struct body_reading *reading, const struct message *head, struct text name,
                         struct text value)
{
    for (size_t i = 0; i < head->field_count; i++) {
        if (text_equal_nocase(head->fields[i].name, name) &&
            !text_equal(head->fields[i].value, value))
            return reading_refuse(reading, 400, "Mcp-Method or Mcp-Name differs from the body");
    }
    return true;
}

static bool read_call(struct body_reading *reading, const struct message *head, json_t *params)
{
    static const char *const keys[] = {"name", NULL};
    struct text tool = json_text(json_object_get(params, "name"));
    return strict_json_check_keys(reading, params, keys) &&
           check_header(reading, head, TEXT("mcp-name"), tool) &&
           reading_add_action(reading, ACTION_TOOL, tool);
}

static bool read_message(struct body_reading *reading, const struct message *head, json_t *message)
{
    static const char *const keys[] = {"method", "params", "id", "result", "error", NULL};
    if (!strict_json_check_keys(reading, message, keys))
        return false;
    const json_t *method_value = json_object_get(message, "method");
    json_t *params = json_object_get(message, "params");
    struct text method = json_text(method_value);
    bool is_response = json_object_get(message, "result") || json_object_get(message, "error");
    if (is_response ? method_value || params : !json_is_string(method_value))
        return reading_refuse(reading, 400, NOT_JSON_RPC);
    if (!is_response && !keep_id(reading, json_object_get(message, "id")))
        return false;
    if (!check_header(reading, head, TEXT("mcp-method"), method))
        return false;
    if (text_equal(method, TEXT("tools/call")))
        return read_call(reading, head, params);
    if (text_equal_nocase(method, TEXT("tools/call")))
        return reading_refuse(reading, 400, "tools/call is spelled in another case");
    return is_response || reading_add_action(reading, ACTION_METHOD, method);
}

bool mcp_read(struct body_reading *reading, const struct message *head, json_t *body)
{
    reading->is_batch = json_is_array(body);
    if (!reading->is_batch)
        return read_message(reading, head, body);
    if (json_array_size(body) > MCP_BATCH_MAX)
        return reading_refuse(reading, 413, "the batch has more than 1,000 messages");
    for (size_t i = 0; i < json_array_size(body); i++) {
        if (!read_message(reading, head, json_array_get(body, i)))
            return false;
    }
    return json_array_size(body) > 0 || reading_refuse(reading, 400, NOT_JSON_RPC);
}

void mcp_refuse(const struct body_reading *reading, struct text message, const char *reason,
                struct buffer *out)
{
    struct text ids = buffer_text(&reading->ids);
    bool is_array = reading->is_batch && ids.length > 0;
    if (ids.length == 0)
        ids = TEXT("null");
    buffer_add(out, is_array ? TEXT("[") : TEXT(""));
    while (ids.length > 0) {
        struct text id = text_split(&ids, '\n');
        buffer_format(out, "{\"jsonrpc\":\"2.0\",\"id\":%.*s,\"error\":{\"code\":%d,\"message\":",
                      TEXT_ARGUMENTS(id), ERROR_CODE_DENIED);
        buffer_add_json(out, message);
        buffer_format(out, ",\"data\":{\"reason\":\"%s\"}}}%s", reason, ids.length > 0 ? "," : "");
    }
    buffer_add(out, is_array ? TEXT("]\n") : TEXT("\n"));
}
