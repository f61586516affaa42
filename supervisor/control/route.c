#include "supervisor/control/route.h"

#include "supervisor/json_util.h"

#include <string.h>

#define SANDBOX_PREFIX "/v1/sandboxes/"
#define POLICY_MEMBERS "policy", "sources", "secrets"

static const struct entry {
    const char *method;
    bool of_sandbox; /* then `path` is what follows the name */
    const char *path;
    const char *members[11];
} entries[OPERATION_COUNT] = {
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
                          {"name", "netns", "pid", "tap", "tap_user", "labels", "pod",
                           POLICY_MEMBERS}},
    [OPERATION_SHOW] = {"GET", true, "", {NULL}},
    [OPERATION_DETACH] = {"DELETE", true, "", {NULL}},
    [OPERATION_VERIFY] = {"GET", true, "/verify", {NULL}},
    [OPERATION_ASSIGN] = {"POST", true, "/assign", {"labels", POLICY_MEMBERS}},
    [OPERATION_RELOAD] = {"POST", true, "/reload", {"previous", "variables", POLICY_MEMBERS}},
    [OPERATION_GRANT] = {"POST", true, "/grant", {"rule", "seconds"}},
    [OPERATION_CUT] = {"POST", true, "/cut", {NULL}},
    [OPERATION_RESUME] = {"POST", true, "/resume", {NULL}},
};

enum shape {
    SHAPE_STRING,
    SHAPE_FLAG,
    SHAPE_WHOLE,
    SHAPE_POSITIVE,
    SHAPE_STRINGS,
    SHAPE_STRING_MAP,
    SHAPE_SOURCES,
};

static const char *const shape_names[] = {
    [SHAPE_STRING] = "a string",
    [SHAPE_FLAG] = "true or false",
    [SHAPE_WHOLE] = "a whole number from 1 to 2147483647",
    [SHAPE_POSITIVE] = "a number above 0, and at most 2147483647",
    [SHAPE_STRINGS] = "an array of strings",
    [SHAPE_STRING_MAP] = "an object whose values are strings",
    [SHAPE_SOURCES] = "an object",
};

/* A name has one shape wherever it appears. Those that are not listed are strings. */
static const struct {
    const char *name;
    enum shape shape;
} shapes[] = {
    {"previous", SHAPE_FLAG},        {"pid", SHAPE_WHOLE},
    {"seconds", SHAPE_POSITIVE},     {"labels", SHAPE_STRING_MAP},
    {"secrets", SHAPE_STRING_MAP},   {"sources", SHAPE_SOURCES},
    {"allow", SHAPE_STRINGS},        {"deny", SHAPE_STRINGS},
    {"allow-file", SHAPE_STRINGS},   {"preset", SHAPE_STRINGS},
    {"internal", SHAPE_STRINGS},     {"secret", SHAPE_STRINGS},
    {"pod", SHAPE_STRING_MAP},       {"audit", SHAPE_FLAG},
    {"inspect", SHAPE_FLAG},         {"tap_user", SHAPE_WHOLE},
    {"variables", SHAPE_STRING_MAP}, {"hold", SHAPE_FLAG},
};

static enum shape shape_of(const char *name)
{
    for (size_t i = 0; i < ARRAY_LENGTH(shapes); i++)
        if (strcmp(shapes[i].name, name) == 0)
            return shapes[i].shape;
    return SHAPE_STRING;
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

static bool has_shape(json_t *value, enum shape shape)
{
    bool positive = json_number_value(value) > 0 && json_number_value(value) <= INT32_MAX;
    switch (shape) {
    case SHAPE_STRING:
        return json_is_string(value);
    case SHAPE_FLAG:
        return json_is_boolean(value);
    case SHAPE_WHOLE:
        return json_is_integer(value) && positive;
    case SHAPE_POSITIVE:
        return positive;
    case SHAPE_STRINGS:
        return json_is_array(value) && holds_only_strings(value);
    case SHAPE_STRING_MAP:
        return json_is_object(value) && holds_only_strings(value);
    case SHAPE_SOURCES:
        return json_is_object(value);
    }
    return false;
}

/* A misspelt `deny` that was passed over would allow what it was meant to refuse. */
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
        if (!has_shape(value, shape_of(key)))
            return error_set(error, "'%s' must be %s", key, shape_names[shape_of(key)]);
    }
    return true;
}

bool route_read_body(struct route *route, struct text body, struct error *error)
{
    const struct entry *entry = &entries[route->operation];
    static const char *const source_members[] = {"policy",  "allow-file", "allow",  "deny",
                                                 "preset",  "internal",   "secret", "audit",
                                                 "inspect", NULL};
    route->body = json_parse_object(text_trim(body).length ? body : TEXT("{}"), error);
    if (route->body && check_members(route->body, entry->members, error) &&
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
        const struct entry *entry = &entries[operation];
        if (entry->of_sandbox != of_sandbox || !text_equal(path, text_of(entry->path)) ||
            (of_sandbox && route->name.length == 0))
            continue;
        route->operation = operation;
        if (text_equal(head->method, text_of(entry->method)))
            return 0;
        other_method = entry->method;
    }
    if (other_method)
        error_set(error, "that path does not take this method; try %s", other_method);
    else
        error_set(error, "there is no such path; see openapi.yaml");
    return other_method ? 405 : 404;
}
