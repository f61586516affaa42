/*
 * Tools and URLs are accepted in many places, and providers add more: in tool results, documents,
 * and items that bring tools in the middle of a conversation. So the reader does not follow a
 * schema. It visits every object, except those that hold the client's own data, and goes by keys.
 * No key or type means one thing to Anthropic and another to OpenAI, so one reader serves both.
 */
#include "wire/body/inference.h"

/* Tools that the client runs, or that only choose among the request's other tools. */
#define CLIENT_TOOLS \
    "function custom namespace local_shell apply_patch computer computer_use_preview " \
    "bash text_editor memory wait computer_toolset browser_toolset " \
    "tool_reference tool_search tool_search_tool_bm25 tool_search_tool_regex"
/* Schemas and arguments, in which the client chooses the keys. */
#define CLIENT_DATA_KEYS \
    "input_schema input_examples parameters output_schema schema arguments env metadata " \
    "client_metadata"

/* Keys of the request itself that bring a hosted tool, unless they are null or an empty list. */
static const struct {
    const char *key, *tool;
} hosted_keys[] = {
    {"mcp_servers", "mcp"},
    {"container", "code_execution"},
    {"web_search_options", "web_search"},
    {"data_sources", "data_sources"}, /* Azure */
    {"plugins", "plugins"},           /* OpenRouter */
};

static const char *const judged_keys[] = {
    "type",         "tools",     "tool_choice", "definition", "environment", "source",
    "url",          "image_url", "file_url",    "file_data",  "file_id",     "model",
    "prompt",       "variables", "mcp_servers", "container",  "plugins",     "web_search_options",
    "data_sources", "models",    "params",      "extra_body", NULL,
};

static bool add_tool(struct body_reading *reading, const char *name)
{
    return reading_add_action(reading, ACTION_TOOL, text_of(name));
}

static struct text type_of(const json_t *object)
{
    return json_text(json_object_get(object, "type"));
}

static bool is_set(const json_t *value)
{
    return value && !json_is_null(value) && !(json_is_array(value) && json_array_size(value) == 0);
}

static bool read_tool(struct body_reading *reading, const json_t *tool)
{
    struct text type = type_of(tool);
    const json_t *environment = json_object_get(tool, "environment");
    /* Anthropic's custom tools need no type. */
    if (!is_set(json_object_get(tool, "type")))
        return json_object_get(tool, "name") || add_tool(reading, "unknown");
    if (text_equal(type, TEXT("shell")) &&
        (!is_set(environment) || text_equal(type_of(environment), TEXT("local"))))
        return true;
    if (text_equal(type, TEXT("mcp_toolset")))
        return add_tool(reading, "mcp");
    return text_is_among(hosted_tool_family(type), CLIENT_TOOLS) ||
           reading_add_action(reading, ACTION_TOOL, type);
}

static bool read_tools(struct body_reading *reading, const json_t *tools)
{
    for (size_t i = 0; i < json_array_size(tools); i++) {
        if (!read_tool(reading, json_array_get(tools, i)))
            return false;
    }
    return json_is_array(tools) || add_tool(reading, "unknown");
}

/* Chat Completions has the URL in an object, and Responses has it as a string. */
static bool is_data_url(const json_t *value)
{
    return text_starts(json_text(json_is_object(value) ? json_object_get(value, "url") : value),
                       TEXT("data:"));
}

/* Gateways fetch a URL that stands in the place of a file's id or base64 content. */
static bool may_be_url(const json_t *value)
{
    struct text text = json_text(value);
    return text.length > 0 && !is_data_url(value) &&
           (text_has(text, ':') || (int8_t)text.data[0] <= ' ');
}

static bool source_is_inline(const json_t *source)
{
    return !json_is_object(source) || (text_is_among(type_of(source), "base64 text content file") &&
                                       !json_object_get(source, "url"));
}

/* Such as gpt-4o-search-preview and o3-deep-research, and OpenRouter's NAME:online. */
static bool model_searches(const json_t *model)
{
    struct text name = json_text(model);
    for (size_t i = 0; i < name.length; i++) {
        if (text_starts_nocase(text_skip(name, i), TEXT("-search")) ||
            text_starts_nocase(text_skip(name, i), TEXT("deep-research")) ||
            text_starts_nocase(text_skip(name, i), TEXT(":online")))
            return true;
    }
    return false;
}

static bool read_model(struct body_reading *reading, const json_t *model)
{
    if (json_is_cut(model))
        return reading_refuse(reading, 400, "the model's name is longer than 128 characters");
    return !model_searches(model) || add_tool(reading, "web_search");
}

static bool read_settings(struct body_reading *reading, const json_t *body)
{
    const json_t *fallbacks = json_object_get(body, "models"); /* OpenRouter */
    for (size_t i = 0; i < ARRAY_LENGTH(hosted_keys); i++) {
        if (is_set(json_object_get(body, hosted_keys[i].key)) &&
            !add_tool(reading, hosted_keys[i].tool))
            return false;
    }
    /* A stored prompt has tools of its own. In Completions, `prompt` is text. */
    if (json_is_object(json_object_get(body, "prompt")) && !add_tool(reading, "stored_prompt"))
        return false;
    for (size_t i = 0; i < json_array_size(fallbacks); i++) {
        if (!read_model(reading, json_array_get(fallbacks, i)))
            return false;
    }
    return read_model(reading, json_object_get(body, "model"));
}

static bool read_member(struct body_reading *reading, const json_t *object, struct text key,
                        const json_t *value)
{
    /* Each request of a batch is in `params`, and gateways merge `extra_body` into the request. */
    if (text_is_among(key, "params extra_body"))
        return read_settings(reading, value);
    if (text_equal(key, TEXT("tools")))
        return read_tools(reading, value);
    /* A custom tool's grammar is a `definition` too, but is a string. */
    if (text_equal(key, TEXT("definition")) && json_is_object(value))
        return read_tool(reading, value);
    if (text_equal(key, TEXT("tool_choice")) && json_is_object(value))
        return text_is_among(type_of(value), "auto any none tool allowed_tools") ||
               read_tool(reading, value);
    if (text_equal(key, TEXT("source")))
        return source_is_inline(value) ||
               add_tool(reading,
                        text_equal(type_of(object), TEXT("image")) ? "image_url" : "file_url");
    if (text_equal(key, TEXT("file_data")) || text_equal(key, TEXT("file_id")))
        return !may_be_url(value) || add_tool(reading, "file_url");
    /* An MCP server's URL comes with the tool `mcp`. */
    if (text_ends(key, TEXT("_url")) && !text_equal(key, TEXT("server_url")))
        return is_data_url(value) ||
               add_tool(reading, text_equal(key, TEXT("image_url")) ? "image_url" : "file_url");
    /* The server of an earlier request is called once its call is approved. */
    return !text_equal(key, TEXT("type")) ||
           !text_equal(json_text(value), TEXT("mcp_approval_response")) || add_tool(reading, "mcp");
}

/* Where an object stands, which says whether some of its members are the client's own data. */
enum object_place {
    PLACE_REQUEST,
    PLACE_VARIABLES, /* of a stored prompt: the client names them, and each may be an image */
    PLACE_OTHER,
};

static bool is_client_data(const json_t *object, enum object_place place, struct text key,
                           const json_t *value)
{
    if (place == PLACE_VARIABLES)
        return false;
    if (text_equal(key, TEXT("input")))
        return place == PLACE_OTHER && json_is_object(value) &&
               text_ends(type_of(object), TEXT("tool_use"));
    return text_is_among(key, CLIENT_DATA_KEYS);
}

/* NOLINTNEXTLINE(misc-no-recursion): the depth is at most JSON_DEPTH_MAX. */
static bool visit(struct body_reading *reading, json_t *value, enum object_place place)
{
    for (size_t i = 0; i < json_array_size(value); i++) {
        if (!visit(reading, json_array_get(value, i), PLACE_OTHER))
            return false;
    }
    if (!strict_json_check_keys(reading, value, judged_keys))
        return false;
    const char *name;
    json_t *member;
    json_object_foreach (value, name, member) {
        struct text key = text_of(name);
        if (!is_set(member))
            continue;
        if (!read_member(reading, value, key, member))
            return false;
        if ((json_is_object(member) || json_is_array(member)) &&
            !is_client_data(value, place, key, member) &&
            !visit(reading, member,
                   text_equal(key, TEXT("variables")) ? PLACE_VARIABLES : PLACE_OTHER))
            return false;
    }
    return true;
}

bool inference_read(struct body_reading *reading, json_t *body)
{
    if (!json_is_object(body))
        return reading_refuse(reading, 400, "the body is not a JSON object");
    return visit(reading, body, PLACE_REQUEST) && read_settings(reading, body);
}

void inference_refuse(unsigned status, struct text message, const char *reason, struct buffer *out)
{
    const char *type = status == 403   ? "permission_error"
                       : status == 413 ? "request_too_large"
                       : status >= 500 ? "api_error"
                                       : "invalid_request_error";
    buffer_format(out, "{\"type\":\"error\",\"error\":{\"type\":\"%s\",\"message\":", type);
    buffer_add_json(out, message);
    buffer_format(out, ",\"param\":null,\"code\":\"%s\"}}\n", reason);
}
