#include "supervisor/control/request.h"

#include "supervisor/json_util.h"

#include <string.h>

void request_init(struct request *request, uint32_t body_max)
{
    *request = (struct request){.input = BUFFER(2 * MESSAGE_HEAD_MAX), .body = BUFFER(body_max)};
}

void request_free(struct request *request)
{
    buffer_wipe(&request->input);
    buffer_wipe(&request->body);
    message_free(&request->head);
    message_free(&request->framing.trailers);
}

static enum parse_result too_large(struct request *request)
{
    request->fault = (struct http_fault){413, "the request is too large"};
    return PARSE_BAD;
}

static enum parse_result read_head(struct request *request)
{
    size_t used = 0;
    message_free(&request->head);
    enum parse_result result = http1_parse_request(&request->scan, buffer_text(&request->input),
                                                   &request->head, &used, &request->fault);
    if (result != PARSE_DONE)
        return result;
    if (request->head.has_length && request->head.length > request->body.ceiling)
        return too_large(request);
    buffer_consume(&request->input, used);
    http1_body_start(&request->framing, &request->head);
    request->has_head = true;
    return PARSE_DONE;
}

static enum parse_result read_body(struct request *request)
{
    for (;;) {
        struct text input = buffer_text(&request->input);
        struct text content = {0};
        enum parse_result result =
            http1_body_read(&request->framing, &input, SIZE_MAX, &content, &request->fault);
        size_t used = buffer_length(&request->input) - input.length;
        if (content.length)
            buffer_add(&request->body, content);
        buffer_consume(&request->input, used);
        if (request->body.failed)
            return too_large(request);
        if (result != PARSE_MORE || used == 0)
            return result;
    }
}

enum parse_result request_advance(struct request *request)
{
    enum parse_result result = request->has_head ? PARSE_DONE : read_head(request);
    if (result == PARSE_DONE)
        result = read_body(request);
    return result == PARSE_MORE && !buffer_room(&request->input) ? too_large(request) : result;
}

#define SANDBOX_PREFIX "/v1/sandboxes/"
#define POLICY_MEMBERS "policy", "sources", "secrets"
#define GRANT_MEMBERS "rule", "rules", "presets", "publish"

static const struct route_spec {
    const char *method;
    bool of_sandbox; /* then `path` is what follows the name */
    const char *path;
    const char *members[12];
} routes[OPERATION_COUNT] = {
    [OPERATION_HEALTH] = {"GET", false, "/healthz", {NULL}},
    [OPERATION_METRICS] = {"GET", false, "/metrics", {NULL}},
    [OPERATION_STATUS] = {"GET", false, "/v1/status", {NULL}},
    [OPERATION_RELOAD_BASE] = {"POST", false, "/v1/reload", {"previous", "variables"}},
    [OPERATION_CUT_ALL] = {"POST", false, "/v1/cut", {"labels", "hold"}},
    [OPERATION_RESUME_ALL] = {"POST", false, "/v1/resume", {"labels"}},
    [OPERATION_REOPEN_LOG] = {"POST", false, "/v1/reopen-log", {NULL}},
    [OPERATION_LIST] = {"GET", false, "/v1/sandboxes", {NULL}},
    [OPERATION_ATTACH] = {"POST",
                          false,
                          "/v1/sandboxes",
                          {"name", "netns", "pid", "tap", "tap_user", "labels", "pod", "clone_of",
                           POLICY_MEMBERS}},
    [OPERATION_SHOW] = {"GET", true, "", {NULL}},
    [OPERATION_DETACH] = {"DELETE", true, "", {NULL}},
    [OPERATION_VERIFY] = {"GET", true, "/verify", {NULL}},
    [OPERATION_ASSIGN] = {"POST", true, "/assign", {"labels", POLICY_MEMBERS}},
    [OPERATION_RELOAD] = {"POST", true, "/reload", {"previous", "variables", POLICY_MEMBERS}},
    [OPERATION_GRANT] = {"POST", true, "/grant", {GRANT_MEMBERS, "seconds"}},
    [OPERATION_REVOKE] = {"POST", true, "/revoke", {GRANT_MEMBERS}},
    [OPERATION_QUESTIONS] = {"GET", false, "/v1/questions", {NULL}},
    [OPERATION_ANSWER] = {"POST", true, "/answer", {"question", "answer"}},
    [OPERATION_CUT] = {"POST", true, "/cut", {NULL}},
    [OPERATION_RESUME] = {"POST", true, "/resume", {NULL}},
    [OPERATION_RENEWER] = {"POST", true, "/renewer", {"id", "states"}},
};

enum member_type {
    MEMBER_STRING,
    MEMBER_BOOLEAN,
    MEMBER_INTEGER,
    MEMBER_POSITIVE,
    MEMBER_STRINGS,
    MEMBER_STRING_MAP,
    MEMBER_OBJECT,
};

static const char *const type_names[] = {
    [MEMBER_STRING] = "a string",
    [MEMBER_BOOLEAN] = "true or false",
    [MEMBER_INTEGER] = "a whole number from 1 to 2147483647",
    [MEMBER_POSITIVE] = "a number above 0, and at most 2147483647",
    [MEMBER_STRINGS] = "an array of strings",
    [MEMBER_STRING_MAP] = "an object whose values are strings",
    [MEMBER_OBJECT] = "an object",
};

/* A member has the same type in every request. Members that are not listed are strings. */
static const struct {
    const char *name;
    enum member_type type;
} member_types[] = {
    {"previous", MEMBER_BOOLEAN},  {"rules", MEMBER_STRINGS},        {"presets", MEMBER_STRINGS},
    {"publish", MEMBER_STRINGS},   {"pid", MEMBER_INTEGER},          {"seconds", MEMBER_POSITIVE},
    {"labels", MEMBER_STRING_MAP}, {"secrets", MEMBER_STRING_MAP},   {"sources", MEMBER_OBJECT},
    {"allow", MEMBER_STRINGS},     {"deny", MEMBER_STRINGS},         {"allow-file", MEMBER_STRINGS},
    {"preset", MEMBER_STRINGS},    {"internal", MEMBER_STRINGS},     {"secret", MEMBER_STRINGS},
    {"pod", MEMBER_STRING_MAP},    {"audit", MEMBER_BOOLEAN},        {"inspect", MEMBER_BOOLEAN},
    {"tap_user", MEMBER_INTEGER},  {"variables", MEMBER_STRING_MAP}, {"hold", MEMBER_BOOLEAN},
    {"states", MEMBER_OBJECT},     {"ask", MEMBER_BOOLEAN},
};

static enum member_type type_of(const char *name)
{
    for (size_t i = 0; i < ARRAY_LENGTH(member_types); i++)
        if (strcmp(member_types[i].name, name) == 0)
            return member_types[i].type;
    return MEMBER_STRING;
}

static bool holds_only_strings(json_t *container)
{
    for (size_t i = 0; i < json_array_size(container); i++)
        if (!json_is_string(json_array_get(container, i)))
            return false;
    const char *key;
    json_t *value;
    json_object_foreach (container, key, value)
        if (!json_is_string(value))
            return false;
    return true;
}

static bool has_type(json_t *value, enum member_type type)
{
    bool positive = json_number_value(value) > 0 && json_number_value(value) <= INT32_MAX;
    switch (type) {
    case MEMBER_STRING:
        return json_is_string(value);
    case MEMBER_BOOLEAN:
        return json_is_boolean(value);
    case MEMBER_INTEGER:
        return json_is_integer(value) && positive;
    case MEMBER_POSITIVE:
        return positive;
    case MEMBER_STRINGS:
        return json_is_array(value) && holds_only_strings(value);
    case MEMBER_STRING_MAP:
        return json_is_object(value) && holds_only_strings(value);
    case MEMBER_OBJECT:
        return json_is_object(value);
    }
    return false;
}

/* Unknown members are errors: ignoring a misspelt `deny` would allow what it should refuse. */
static bool check_members(json_t *object, const char *const *known, struct error *error)
{
    const char *key;
    json_t *value;
    json_object_foreach (object, key, value) {
        const char *const *name = known;
        while (*name && strcmp(*name, key) != 0)
            name++;
        if (!*name)
            return error_set(error, "this request has no member '%.64s'; see openapi.yaml", key);
        if (!has_type(value, type_of(key)))
            return error_set(error, "'%s' must be %s", key, type_names[type_of(key)]);
    }
    return true;
}

bool route_read_body(struct route *route, struct text body, struct error *error)
{
    const struct route_spec *spec = &routes[route->operation];
    static const char *const source_members[] = {"policy",  "allow-file", "allow",  "deny",
                                                 "preset",  "internal",   "secret", "audit",
                                                 "inspect", "ask",        NULL};
    route->body = json_parse_object(text_trim(body).length ? body : TEXT("{}"), error);
    if (route->body && check_members(route->body, spec->members, error) &&
        check_members(json_object_get(route->body, "sources"), source_members, error))
        return true;
    json_release(&route->body);
    return error_prefix(error, "the request's body");
}

unsigned route_find(const struct message *head, struct route *route, struct error *error)
{
    *route = (struct route){0};
    struct text path = message_path(head);
    bool of_sandbox = text_starts(path, TEXT(SANDBOX_PREFIX));
    if (of_sandbox) {
        path = text_skip(path, strlen(SANDBOX_PREFIX));
        route->name = text_head(path, text_find(path, '/'));
        path = text_skip(path, route->name.length);
    }
    const char *other_method = NULL;
    for (enum operation operation = 0; operation < OPERATION_COUNT; operation++) {
        const struct route_spec *spec = &routes[operation];
        if (spec->of_sandbox != of_sandbox || !text_equal(path, text_of(spec->path)) ||
            (of_sandbox && route->name.length == 0))
            continue;
        route->operation = operation;
        if (text_equal(head->method, text_of(spec->method)))
            return 0;
        other_method = spec->method;
    }
    if (other_method)
        error_set(error, "that path does not take this method; try %s", other_method);
    else
        error_set(error, "there is no such path; see openapi.yaml");
    return other_method ? 405 : 404;
}
