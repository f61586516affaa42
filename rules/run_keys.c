#include "rules/run_keys.h"

#include "base/duration.h"
#include "base/utf8.h"
#include "rules/layer.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

const char *const run_key_names[RUN_KEY_COUNT] = {
    "write",     "read",   "hide", "home",      "name",         "private_home", "publish",
    "host_port", "socket", "env",  "clear_env", "allow_mounts", "timeout",      "setup",
};

bool run_key_is_switch(enum run_key key)
{
    return key == RUN_CLEAR_ENV || key == RUN_ALLOW_MOUNTS;
}

bool run_key_is_list(enum run_key key)
{
    return !run_key_is_switch(key) && key != RUN_HOME && key != RUN_NAME &&
           key != RUN_PRIVATE_HOME && key != RUN_TIMEOUT;
}

bool run_key_parse_publish(struct text value, uint16_t *host_port, uint16_t *port)
{
    struct text outside = text_has(value, ':') ? text_split(&value, ':') : value;
    return port_parse(outside, host_port) && port_parse(value, port);
}

/* Letters, digits and, after the first byte, `punctuation`. */
static bool is_name(struct text name, const char *punctuation)
{
    for (size_t i = 0; i < name.length; i++)
        if (!ascii_is_letter(name.data[i]) && !ascii_is_digit(name.data[i]) &&
            !(i > 0 && text_has(text_of(punctuation), name.data[i])))
            return false;
    return name.length <= RUN_NAME_MAX;
}

static bool is_variable(struct text value)
{
    struct text name = text_split(&value, '=');
    return name.length && !text_has(name, ' ') && !text_has(name, '$') && !text_has(name, ':');
}

static bool is_duration(struct text value)
{
    char copy[64];
    double seconds;
    return (size_t)snprintf(copy, sizeof copy, "%.*s", TEXT_ARGUMENTS(value)) < sizeof copy &&
           duration_parse(copy, &seconds);
}

/* Returns NULL if the value is valid, or else what it should be. */
static const char *expected_form(enum run_key key, struct text *value)
{
    uint16_t port;
    bool truth;
    switch (key) {
    case RUN_NAME:
    case RUN_PRIVATE_HOME:
        return is_name(*value, "._-") ? NULL
                                      : "a name; write up to 64 letters, digits, '.', '_' and '-', "
                                        "starting with a letter or digit";
    case RUN_PUBLISH:
        return run_key_parse_publish(*value, &port, &port) ? NULL
                                                           : "a port; write PORT or HOST_PORT:PORT";
    case RUN_HOST_PORT:
        return port_parse(*value, &port) ? NULL : "a port; write one from 1 to 65535";
    case RUN_ENV:
        return is_variable(*value) ? NULL : "a variable; write NAME or NAME=VALUE, with no $";
    case RUN_CLEAR_ENV:
    case RUN_ALLOW_MOUNTS:
        if (!options_parse_bool(*value, &truth))
            return "true or false; write one of them";
        *value = truth ? TEXT("true") : TEXT("false");
        return NULL;
    case RUN_TIMEOUT:
        return is_duration(*value) ? NULL : DURATION_FORM;
    case RUN_SETUP:
        return NULL;
    default:
        return value->length < PATH_MAX ? NULL : "a path, since it is too long";
    }
}

bool run_key_check(enum run_key key, struct text *value, struct error *error)
{
    if (!value->length || value->length > RUN_VALUE_LENGTH_MAX || text_has(*value, '\0') ||
        !utf8_valid(*value))
        return error_set(error, "the value of %s is empty, longer than %d bytes or not UTF-8",
                         run_key_names[key], RUN_VALUE_LENGTH_MAX);
    const char *expected = expected_form(key, value);
    return !expected || error_set(error, "the value of %s is not %s", run_key_names[key], expected);
}

const char *policy_run_value(const struct policy *policy, enum run_key key, size_t index)
{
    for (size_t i = 0; i < policy->layer_count; i++) {
        const char *value = image_follow(&policy->layers[i]->image->run_values[key]);
        for (; value && *value; value += strlen(value) + 1)
            if (index-- == 0)
                return value;
    }
    return NULL;
}

const char *policy_run_last(const struct policy *policy, enum run_key key)
{
    const char *last = NULL, *value;
    for (size_t i = 0; (value = policy_run_value(policy, key, i)); i++)
        last = value;
    return last;
}

bool policy_run_switch(const struct policy *policy, enum run_key key)
{
    return text_equal(text_of(policy_run_last(policy, key)), TEXT("true"));
}
