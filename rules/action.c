#include "rules/action.h"

#include "base/utf8.h"

static const char *const api_names[API_COUNT] = {
    [API_GIT] = "git",
    [API_MCP] = "mcp",
    [API_INFERENCE] = "inference",
};

/* The tasks/ methods only follow up a call that was allowed. */
#define HOUSEKEEPING_METHODS \
    "initialize ping tools/list logging/setLevel server/discover subscriptions/listen " \
    "notifications/initialized notifications/cancelled notifications/progress " \
    "notifications/roots/list_changed notifications/tasks/status " \
    "tasks/get tasks/result tasks/list tasks/cancel"
#define OTHER_STANDARD_METHODS \
    "resources/list resources/templates/list resources/read resources/subscribe " \
    "resources/unsubscribe prompts/list prompts/get completion/complete"

const char *api_name(enum request_api api)
{
    INVARIANT(api < API_COUNT);
    return api_names[api];
}

enum request_api api_parse(struct text name)
{
    for (enum request_api api = API_GIT; api < API_COUNT; api++) {
        if (text_equal(name, text_of(api_names[api])))
            return api;
    }
    return API_NONE;
}

static bool ref_is_valid(struct text ref)
{
    if (ref.length > ACTION_REF_MAX || !text_starts(ref, TEXT("refs/")) || !utf8_valid(ref) ||
        text_ends(ref, TEXT("/")) || text_ends(ref, TEXT(".")) ||
        text_find_text(ref, TEXT("..")) < ref.length ||
        text_find_text(ref, TEXT("@{")) < ref.length)
        return false;
    for (size_t i = 0; i < ref.length; i++) {
        if ((uint8_t)ref.data[i] <= ' ' || text_has(TEXT("~^:?*[\\\x7f"), ref.data[i]))
            return false;
    }
    while (ref.length > 0) {
        struct text part = text_split(&ref, '/');
        if (part.length == 0 || part.data[0] == '.' || text_ends(part, TEXT(".lock")))
            return false;
    }
    return true;
}

bool action_is_valid(struct action action)
{
    if (action_is_ref(action))
        return ref_is_valid(action.name);
    for (size_t i = 0; i < action.name.length; i++) {
        uint8_t byte = (uint8_t)action.name.data[i];
        if (byte <= ' ' || byte >= 0x7f)
            return false;
    }
    return action.name.length > 0 && action.name.length <= ACTION_NAME_MAX;
}

bool action_is_housekeeping(struct action action)
{
    return action.kind == ACTION_METHOD && text_is_among(action.name, HOUSEKEEPING_METHODS);
}

bool action_is_standard_method(struct action action)
{
    return action_is_housekeeping(action) ||
           (action.kind == ACTION_METHOD && text_is_among(action.name, OTHER_STANDARD_METHODS));
}

struct text hosted_tool_family(struct text type)
{
    size_t end = type.length, digits = 0;
    while (end > 0 && digits < 8 &&
           (ascii_is_digit(type.data[end - 1]) || type.data[end - 1] == '_'))
        digits += type.data[--end] != '_';
    return digits == 8 && end > 1 && type.data[end - 1] == '_' ? text_head(type, end - 1) : type;
}

struct text git_repository_path(struct text path)
{
    while (text_ends(path, TEXT("/")) || text_ends(path, TEXT(".git")))
        path.length -= text_ends(path, TEXT("/")) ? 1 : sizeof ".git" - 1;
    return path;
}
