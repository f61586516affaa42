#include "netns-setup/workload/environment.h"

#include "base/hashmap.h"
#include "netns-setup/workload/host_sockets.h"

#include <string.h>
#include <unistd.h>

/* A shorter secret turns up inside other values by chance, so only an equal value counts. */
#define SECRET_DISTINCTIVE_LENGTH 8

/* In either case, alone or after a tool's prefix, as in CARGO_HTTP_PROXY. */
static const char *const proxy_names[] = {
    "http_proxy",  "https_proxy", "ftp_proxy",  "all_proxy",        "no_proxy",
    "socks_proxy", "rsync_proxy", "grpc_proxy", "npm_config_proxy", "npm_config_noproxy",
    "pip_proxy",   "yarn_proxy",  NULL,
};

static const char *const basic_names[] = {
    "PATH", "HOME", "USER", "LOGNAME", "TERM", "LANG", "LC_ALL", "TZ", NULL,
};

struct composer {
    struct hashmap named;
    void (*add)(void *context, const char *entry);
    void *context;
    bool failed;
};

static struct text name_of(const char *entry)
{
    return (struct text){entry, strcspn(entry, "=")};
}

static bool listed(const char *const *list, struct text name)
{
    for (; list && *list; list++)
        if (text_equal(text_of(*list), name))
            return true;
    return false;
}

static bool names_proxy(struct text name)
{
    for (const char *const *known = proxy_names; *known; known++) {
        size_t prefix = name.length - size_min(name.length, strlen(*known));
        if (text_equal_nocase(text_skip(name, prefix), text_of(*known)) &&
            (prefix == 0 || name.data[prefix - 1] == '_'))
            return true;
    }
    return false;
}

bool environment_holds_secret(const struct workload_launch *launch, struct text value)
{
    for (const char *const *each = launch->secrets; each && *each; each++) {
        struct text secret = text_of(*each);
        if (secret.length < SECRET_DISTINCTIVE_LENGTH
                ? secret.length && text_equal(value, secret)
                : text_find_text(value, secret) < value.length)
            return true;
    }
    return false;
}

static bool inherited(const struct workload_launch *launch, const char *entry)
{
    struct text name = name_of(entry);
    struct text value = text_skip(text_of(entry), name.length + 1);
    if (listed(launch->withhold, name) || environment_holds_secret(launch, value))
        return false;
    if (listed(launch->keep, name))
        return true;
    if (!launch->clear_env)
        return !names_proxy(name);
    return listed(basic_names, name) || host_sockets_is_passed(launch->sockets, value);
}

/* The first offer of a name stands. */
static void offer(struct composer *composer, const char *entry)
{
    struct text name = name_of(entry);
    if (!entry[name.length] || hashmap_get(&composer->named, name))
        return;
    composer->failed |= !hashmap_put(&composer->named, name, composer);
    composer->add(composer->context, entry);
}

bool environment_compose(const struct workload_launch *launch, const struct identity *identity,
                         void (*add)(void *context, const char *entry), void *context)
{
    struct composer composer = {.add = add, .context = context};
    CLEANUP(paths_free) struct paths login = {0};
    if (identity->other_user) {
        paths_add(&login, "HOME=%s", identity->home);
        paths_add(&login, "USER=%s", identity->name);
        paths_add(&login, "LOGNAME=%s", identity->name);
    }
    for (const char *const *entry = launch->set; entry && *entry; entry++)
        offer(&composer, *entry);
    for (const char *const *entry = launch->keep; entry && *entry; entry++)
        offer(&composer, *entry);
    for (size_t i = 0; i < login.count; i++)
        if (!listed(launch->keep, name_of(login.items[i])))
            offer(&composer, login.items[i]);
    for (char **entry = environ; entry && *entry; entry++)
        if (inherited(launch, *entry))
            offer(&composer, *entry);
    hashmap_free(&composer.named, NULL);
    return !composer.failed && !login.failed;
}
