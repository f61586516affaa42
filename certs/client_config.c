#include "certs/client_config.h"

#include "base/file.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#define CONFIG_SIZE_MAX (1024 * 1024)

/* A place may start with one variable. The settings of all sections count. */
static const struct ca_setting {
    const char *variable, *key, *places[9];
} settings[] = {
    {"GIT_SSL_CAINFO",
     "sslCAInfo",
     {"/etc/gitconfig", "$HOME/.gitconfig", "$HOME/.config/git/config",
      "$XDG_CONFIG_HOME/git/config", "$GIT_CONFIG_SYSTEM", "$GIT_CONFIG_GLOBAL"}},
    {"PIP_CERT",
     "cert",
     {"/etc/pip.conf", "/etc/xdg/pip/pip.conf", "$HOME/.pip/pip.conf", "$HOME/.config/pip/pip.conf",
      "$XDG_CONFIG_HOME/pip/pip.conf", "$VIRTUAL_ENV/pip.conf", "$CONDA_PREFIX/pip.conf",
      "$PIP_CONFIG_FILE"}},
    {"CARGO_HTTP_CAINFO", "cainfo", {"$HOME/.cargo/config.toml", "$CARGO_HOME/config.toml"}},
    {"AWS_CA_BUNDLE", "ca_bundle", {"$HOME/.aws/config", "$AWS_CONFIG_FILE"}},
    {"CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE",
     "custom_ca_certs_file",
     {"$HOME/.config/gcloud/configurations/config_default"}},
};

static bool join_path(char path[PATH_MAX], const char *folder, struct text rest)
{
    return folder && folder[0] &&
           snprintf(path, PATH_MAX, "%s%.*s", folder, TEXT_ARGUMENTS(rest)) < PATH_MAX;
}

static bool expand_place(struct text place, char path[PATH_MAX])
{
    if (!text_starts(place, TEXT("$")))
        return join_path(path, "/", text_skip(place, 1));
    struct text variable = text_head(place, text_find(place, '/'));
    (void)snprintf(path, PATH_MAX, "%.*s", TEXT_ARGUMENTS(text_skip(variable, 1)));
    return join_path(path, getenv(path), text_skip(place, variable.length));
}

/* A relative path is skipped: it would depend on where the tool runs. */
static bool expand_value(struct text value, char path[PATH_MAX])
{
    if (text_starts(value, TEXT("~/")))
        return join_path(path, getenv("HOME"), text_skip(value, 1));
    return text_starts(value, TEXT("/")) && join_path(path, "/", text_skip(value, 1));
}

/* The value, if `line` is `key = value` or `key: value`, without quotes or a comment. */
static struct text value_of(struct text line, const char *key)
{
    line = text_trim(line);
    if (text_starts(line, TEXT("["))) /* git allows a setting after a section's heading */
        line = text_trim(text_skip(line, text_find(line, ']') + 1));
    size_t separator = size_min(text_find(line, '='), text_find(line, ':'));
    if (!text_equal_nocase(text_trim(text_head(line, separator)), text_of(key)))
        return TEXT("");
    struct text value = text_trim(text_skip(line, separator + 1));
    if (text_starts(value, TEXT("\"")) || text_starts(value, TEXT("'"))) {
        struct text quoted = text_skip(value, 1);
        return text_split(&quoted, value.data[0]);
    }
    return text_trim(text_head(value, size_min(text_find(value, '#'), text_find(value, ';'))));
}

static bool search_place(const struct ca_setting *setting, const char *place,
                         client_config_fn *found, void *context)
{
    CLEANUP(buffer_wipe) struct buffer content = BUFFER(CONFIG_SIZE_MAX); /* it may hold tokens */
    char path[PATH_MAX];
    struct stat status;
    struct error error;
    if (!expand_place(text_of(place), path) || stat(path, &status) != 0 ||
        !S_ISREG(status.st_mode) || status.st_size == 0)
        return true;
    if (!file_read(path, &content, &error))
        return error.number != ENOMEM;
    for (struct text rest = buffer_text(&content); rest.length;)
        if (expand_value(value_of(text_split(&rest, '\n'), setting->key), path))
            found(context, setting->variable, path);
    return true;
}

bool client_config_find_ca_files(client_config_fn *found, void *context)
{
    for (size_t i = 0; i < ARRAY_LENGTH(settings); i++)
        for (const char *const *place = settings[i].places; *place; place++)
            if (!search_place(&settings[i], *place, found, context))
                return false;
    return true;
}
