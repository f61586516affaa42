#include "supervisor/run/settings.h"

#include "base/duration.h"
#include "supervisor/sandbox/grant_key.h"

#include <stdlib.h>

static bool check_port_is_free(const struct run_settings *settings, uint16_t port,
                               struct error *error)
{
    for (size_t i = 0; i < settings->published_count; i++)
        if (settings->published[i].host_port == port || settings->published[i].port == port)
            return error_set(error,
                             "--host-port %u is one of Postern's own ports, since --publish "
                             "uses it; publish another",
                             port);
    return true;
}

bool run_settings_publish(struct run_settings *settings, const char *given, struct error *error)
{
    if (settings->published_count == PUBLISHED_MAX)
        return error_set(error, "more than %d ports are published; name fewer", PUBLISHED_MAX);
    return published_parse(text_of(given), &settings->published[settings->published_count++],
                           error);
}

bool run_settings_host_port(struct run_settings *settings, const char *given, struct error *error)
{
    uint16_t port;
    if (!port_parse(text_of(given), &port))
        return error_set(error, "--host-port %s is not a port; give one from 1 to 65535", given);
    if (!check_port_is_free(settings, port, error))
        return false;
    for (size_t i = 0; i < settings->host_port_count; i++)
        if (settings->host_ports[i] == port)
            return true;
    if (settings->host_port_count == HOST_PORTS_MAX)
        return error_set(error, "more than %d host ports; name fewer", HOST_PORTS_MAX);
    settings->host_ports[settings->host_port_count++] = port;
    return true;
}

/* Whether the host's port in `given` is published already. */
static bool is_published(const struct run_settings *settings, const char *given)
{
    struct published wanted;
    INVARIANT(run_key_parse_publish(text_of(given), &wanted.host_port, &wanted.port));
    for (size_t i = 0; i < settings->published_count; i++)
        if (settings->published[i].host_port == wanted.host_port)
            return true;
    return false;
}

static bool add_ports(struct run_settings *settings, const struct policy *policy,
                      struct error *error)
{
    const char *given;
    for (size_t i = 0; (given = policy_run_value(policy, RUN_PUBLISH, i)); i++)
        if (!is_published(settings, given) && !run_settings_publish(settings, given, error))
            return false;
    for (size_t i = 0; i < settings->host_port_count; i++)
        if (!check_port_is_free(settings, settings->host_ports[i], error))
            return false;
    for (size_t i = 0; (given = policy_run_value(policy, RUN_HOST_PORT, i)); i++)
        if (!run_settings_host_port(settings, given, error))
            return false;
    return true;
}

/* Appends them last first, since the first value of a variable is the one that counts. */
static bool add_strings(const char ***list, const struct policy *policy, enum run_key key,
                        struct error *error)
{
    size_t count = 0, added = 0;
    while ((*list)[count])
        count++;
    while (policy_run_value(policy, key, added))
        added++;
    const char **longer = reallocarray(*list, count + added + 1, sizeof *longer);
    if (!longer)
        return error_memory(error);
    while (added > 0)
        longer[count++] = policy_run_value(policy, key, --added);
    longer[count] = NULL;
    *list = longer;
    return true;
}

bool run_settings_add_policy(struct run_settings *settings, const struct policy *policy,
                             struct error *error)
{
    const char *timeout = policy_run_last(policy, RUN_TIMEOUT);
    if (timeout && settings->timeout == 0)
        INVARIANT(duration_parse(timeout, &settings->timeout));
    settings->clear_env |= policy_run_switch(policy, RUN_CLEAR_ENV);
    settings->allow_mounts |= policy_run_switch(policy, RUN_ALLOW_MOUNTS);
    return add_ports(settings, policy, error) &&
           add_strings(&settings->sockets, policy, RUN_SOCKET, error) &&
           add_strings(&settings->variables, policy, RUN_ENV, error);
}
