#include "supervisor/host/secrets.h"

#include "audit/state_dir.h"
#include "base/file.h"
#include "base/random.h"
#include "base/safe_open.h"
#include "base/utf8.h"
#include "rules/charset.h"
#include "supervisor/json_util.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <unistd.h>

/* A core file that goes to a pipe ignores the limit, so the filter leaves it no memory to hold. */
void secrets_forbid_core_files(void)
{
    CLEANUP(fd_close) int filter = open("/proc/self/coredump_filter", O_WRONLY | O_CLOEXEC);
    bool filtered UNUSED = filter >= 0 && file_write_fd(filter, TEXT("0"));
    (void)setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
}

bool secret_check_value(struct text value, struct error *error)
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

static bool is_quoted(struct text value)
{
    static const char *const quotes[][2] = {
        {"\"", "\""}, {"'", "'"}, {"\u201c", "\u201d"}, {"\u2018", "\u2019"}};
    for (size_t i = 0; i < ARRAY_LENGTH(quotes); i++)
        if (value.length > 1 && text_starts(value, text_of(quotes[i][0])) &&
            text_ends(value, text_of(quotes[i][1])))
            return true;
    return false;
}

/* Does a line read `[export] NAME=`, or `NAME:` as in YAML? */
static bool assigns_to(struct text value, const char *name)
{
    while (value.length) {
        struct text line = text_trim(text_split(&value, '\n'));
        if (text_starts(line, TEXT("export ")))
            line = text_trim(text_skip(line, strlen("export ")));
        struct text rest = text_trim(text_skip(line, strlen(name)));
        if (text_starts(line, text_of(name)) &&
            (text_starts(rest, TEXT("=")) || text_starts(rest, TEXT(": "))))
            return true;
    }
    return false;
}

/* `UPPER_CASE=text` with any name. A cookie can look like this too; Base64's padding cannot. */
static bool resembles_assignment(struct text value)
{
    if (text_starts(value, TEXT("export ")))
        value = text_skip(value, strlen("export "));
    struct text name = text_trim(text_split(&value, '='));
    for (size_t i = 0; i < name.length; i++)
        if (!(name.data[i] >= 'A' && name.data[i] <= 'Z') && !ascii_is_digit(name.data[i]) &&
            name.data[i] != '_')
            return false;
    return name.length && value.length && value.data[0] != '=';
}

/*
 * A file that is clearly not the bare value is refused. A doubtful case gets a warning, and so does
 * a variable, which is the way to send such a value on purpose. Messages never quote the value.
 */
static bool check_bare(struct text value, const char *name, const char *location, bool from_file,
                       struct error *error)
{
    bool certain = is_quoted(value) || (name && assigns_to(value, name));
    const char *form = is_quoted(value) ? "is in quotes" : "has the form NAME=value";
    if (certain && from_file)
        return error_set(error, "it %s; the file must hold only the value", form);
    if (certain || resembles_assignment(value))
        warn_user("the secret in %s%s %s, and all of that is used as its value",
                  from_file ? "" : "$", location, form);
    return true;
}

static json_t *value_make(struct text raw, const char *name, const char *location, bool from_file,
                          struct error *error)
{
    /* Reserved ahead, so that growing leaves no copy. UTF-8 takes at most 1.5 times the bytes. */
    CLEANUP(buffer_wipe) struct buffer utf8 = BUFFER(UINT32_MAX);
    if (!buffer_reserve(&utf8, 2 * raw.length)) {
        error_memory(error);
        return NULL;
    }
    if (!charset_to_utf8(raw, &utf8, error))
        return NULL;
    if (text_has(raw, '\0') && !text_has(buffer_text(&utf8), '\0'))
        warn_user("the secret in %s is UTF-16 text, and is used as UTF-8", location);
    struct text value = text_trim(buffer_text(&utf8));
    if (!check_bare(value, name, location, from_file, error) || !secret_check_value(value, error))
        return NULL;
    json_t *string = json_stringn(value.data, value.length);
    if (!string && utf8_valid(value))
        error_memory(error);
    else if (!string)
        error_set(error, "it is not UTF-8 text; save it as UTF-8");
    return string;
}

static bool read_file(const char *path, struct buffer *content, struct error *error)
{
    CLEANUP(fd_close) int fd = safe_open(path, O_RDONLY, 0, error);
    return fd >= 0 && (file_read_fd(fd, content, error) || error_prefix(error, "%s", path));
}

json_t *secret_read_named(const char *name, enum secret_source source, const char *location,
                          struct error *error)
{
    secrets_forbid_core_files();
    CLEANUP(buffer_wipe) struct buffer content = BUFFER(4 * SECRET_VALUE_MAX);
    bool from_file = source == SECRET_FROM_FILE;
    if (from_file && !read_file(location, &content, error))
        return NULL;
    const char *variable = from_file ? NULL : getenv(location);
    if (!from_file && !variable) {
        error_set(error, "the variable %s is not set; export it (sudo needs --preserve-env=%s)",
                  location, location);
        return NULL;
    }
    json_t *value = value_make(from_file ? buffer_text(&content) : text_of(variable), name,
                               location, from_file, error);
    if (!value)
        error_prefix(error, "%s%s", from_file ? "" : "$", location);
    return value;
}

json_t *secret_read(enum secret_source source, const char *location, struct error *error)
{
    return secret_read_named(NULL, source, location, error);
}

json_t *secret_from_output(struct text output, struct error *error)
{
    json_t *value = NULL;
    if (is_quoted(output))
        error_set(error, "it is in quotes; print the value alone, as `jq -r` does");
    else if (secret_check_value(output, error) &&
             !(value = json_stringn(output.data, output.length)))
        error_set(error, "it is not UTF-8 text");
    if (!value)
        error_prefix(error, "the command's output");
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

json_t *secrets_read(const struct policy *policy, const json_t *given, bool pass_over,
                     struct error *error)
{
    CLEANUP(json_release) json_t *values = json_object();
    for (size_t i = 0; i < policy_secret_count(policy); i++) {
        struct secret secret = policy_secret(policy, i);
        json_t *value = json_incref(json_object_get(given, secret.name));
        if (value ||
            (value = secret_read_named(secret.name, secret.source, secret.location, error))) {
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
        if (!secret_check_value(text_of(value), error)) {
            error_prefix(error, "the secret %s", name);
            return NULL;
        }
        json_put(&values, name, json_string(value));
    }
    return check_total(json_incref(values), error);
}

/* Reads the key in `dir`, or stores *key there. The lock keeps two first runs from disagreeing. */
static bool keep_key(const char *dir, struct digest *key)
{
    const ssize_t size = sizeof key->hex - 1;
    struct digest stored = {""};
    struct path path;
    struct error error;
    if (!dir_make(dir, 0700, &error) ||
        !path_format(&path, &error, "%s/" STATE_PLACEHOLDER_KEY, dir))
        return false;
    CLEANUP(fd_close) int fd = open(path.text, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0 || !file_lock(fd, LOCK_EX))
        return false;
    if (pread(fd, stored.hex, size, 0) != size || strlen(stored.hex) != (size_t)size)
        return pwrite(fd, key->hex, size, 0) == size;
    *key = stored;
    return true;
}

struct digest secrets_placeholder_key(const char *other_dir)
{
    struct digest key;
    struct path own;
    random_hex(key.hex, sizeof key.hex);
    if (!(state_dir_path(own.text, &(struct error){0}) && keep_key(own.text, &key)) && other_dir)
        keep_key(other_dir, &key);
    return key;
}
