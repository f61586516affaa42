#include "supervisor/host/secrets.h"

#include "base/file.h"
#include "base/safe_open.h"
#include "supervisor/json_util.h"

#include <fcntl.h>
#include <stdlib.h>

static bool check_value(struct text value, struct error *error)
{
    if (value.length == 0)
        return error_set(error, "it is empty; give it a value");
    if (value.length > SECRET_VALUE_MAX)
        return error_set(error, "it is longer than the limit of %d bytes", SECRET_VALUE_MAX);
    for (size_t i = 0; i < value.length; i++)
        if ((unsigned char)value.data[i] < ' ' || value.data[i] == 0x7f)
            return error_set(error, "it holds a line break or another control character, which no "
                                    "header can carry; give it on one line");
    return true;
}

static json_t *value_make(struct text value, struct error *error)
{
    if (text_starts(value, TEXT("\xef\xbb\xbf")))
        value = text_skip(value, 3);
    value = text_trim(value);
    if (!check_value(value, error))
        return NULL;
    json_t *string = json_stringn(value.data, value.length);
    if (!string)
        error_set(error, "it is not UTF-8 text");
    return string;
}

static bool read_file(const char *path, struct buffer *content, struct error *error)
{
    CLEANUP(fd_close) int fd = safe_open(path, O_RDONLY, 0, error);
    return fd >= 0 && (file_read_fd(fd, content, error) || error_prefix(error, "%s", path));
}

json_t *secret_read(enum secret_source source, const char *location, struct error *error)
{
    CLEANUP(buffer_wipe) struct buffer content = BUFFER(2 * SECRET_VALUE_MAX);
    bool from_file = source == SECRET_FROM_FILE;
    if (from_file && !read_file(location, &content, error))
        return NULL;
    const char *variable = from_file ? NULL : getenv(location);
    if (!from_file && !variable) {
        error_set(error, "the variable %s is not set; export it (sudo needs --preserve-env=%s)",
                  location, location);
        return NULL;
    }
    json_t *value = value_make(from_file ? buffer_text(&content) : text_of(variable), error);
    if (!value)
        error_prefix(error, "%s%s", from_file ? "" : "$", location);
    return value;
}

/* Takes `values`, which is NULL if memory ran out. */
static json_t *check_total(json_t *values, struct error *error)
{
    if (!values) {
        error_memory(error);
    } else if (json_dumpb(values, NULL, 0, JSON_COMPACT) > SECRET_VALUES_MAX) {
        error_set(error, "the secrets take more than the limit of %d bytes together; use fewer",
                  SECRET_VALUES_MAX);
        json_release(&values);
    }
    return values;
}

json_t *secrets_read(const struct policy *policy, bool pass_over, struct error *error)
{
    CLEANUP(json_release) json_t *values = json_object();
    for (size_t i = 0; i < policy_secret_count(policy); i++) {
        struct secret secret = policy_secret(policy, i);
        json_t *value = secret_read(secret.source, secret.location, error);
        if (value) {
            json_put(&values, secret.name, value);
        } else if (!pass_over || secret.source == SECRET_FROM_FILE || getenv(secret.location)) {
            error_prefix(error, "cannot read the secret %s", secret.name);
            return NULL;
        }
    }
    return check_total(json_incref(values), error);
}

json_t *secrets_choose(const struct policy *policy, const json_t *given, const json_t *earlier,
                       struct error *error)
{
    CLEANUP(json_release) json_t *values = json_object();
    for (size_t i = 0; i < policy_secret_count(policy); i++) {
        const char *name = policy_secret(policy, i).name;
        const char *value =
            json_member_string(json_object_get(given, name) ? given : earlier, name);
        if (!value) {
            error_set(error,
                      "no value came for the secret %s; the client must read it, since the "
                      "daemon never reads a sandbox's secrets",
                      name);
            return NULL;
        }
        if (!check_value(text_of(value), error)) {
            error_prefix(error, "the secret %s", name);
            return NULL;
        }
        json_put(&values, name, json_string(value));
    }
    return check_total(json_incref(values), error);
}
