#include "supervisor/sandbox/sandbox_net.h"

#include "rules/host.h"
#include "supervisor/json_util.h"
#include "supervisor/sandbox/secret_bindings.h"

#include <stdio.h>

bool sandbox_net_open(struct sandbox *sandbox, int namespace, struct gateway_options options,
                      struct error *error)
{
    options.plan = sandbox->plan;
    options.policy = sandbox->stack.policy;
    struct gateway *gateway;
    {
        BLOCKING_SCOPE; /* only jobs of the same queue change a NEW sandbox's policy */
        gateway = gateway_open(namespace, &options, error);
    }
    sandbox->gateway = gateway;
    struct gateway_socket sockets[GATEWAY_SOCKETS_MAX];
    for (size_t i = 0, count = gateway ? gateway_sockets(gateway, sockets) : 0; i < count; i++)
        if (!proxy_handle_add_listener(sandbox, sockets[i].is_dns ? LISTENER_DNS : LISTENER_GATEWAY,
                                       sockets[i].fd, true, error))
            return false;
    return gateway != NULL;
}

bool sandbox_net_set_policy(struct sandbox *sandbox, const struct policy *policy,
                            struct error *error)
{
    return !sandbox->gateway || gateway_set_policy(sandbox->gateway, policy, error);
}

void sandbox_net_files(const struct subnet *plan, const char *host_name,
                       struct network_file files[NETWORK_FILE_COUNT])
{
    files[0] = (struct network_file){"resolv.conf", {"/etc/resolv.conf"}, ""};
    (void)snprintf(files[0].content, sizeof files[0].content,
                   "nameserver %s\nsearch " GATEWAY_SEARCH_DOMAIN "\n",
                   address_format(&plan->gateway).text);

    struct host own;
    bool named = host_name && host_parse(text_of(host_name), &own) && !own.address.version;
    files[1] = (struct network_file){"hosts", {"/etc/hosts"}, ""};
    (void)snprintf(files[1].content, sizeof files[1].content,
                   "127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n%s%s%s",
                   named ? "127.0.0.1 " : "", named ? own.text : "", named ? "\n" : "");

    files[2] = (struct network_file){
        "nsswitch.conf",
        {"/etc/nsswitch.conf"},
        "passwd: files\ngroup: files\nshadow: files\nhosts: files dns\nnetworks: files\n"
        "protocols: files\nservices: files\n",
    };
}

json_t *sandbox_net_variables(struct sandbox *sandbox, const struct trust *trust,
                              const char *folder, bool covered)
{
    CLEANUP(json_release) json_t *secrets = sandbox_secrets(sandbox);
    CLEANUP(trust_environment_free) struct trust_environment environment = {0};
    if (!secrets || (trust && !trust_environment_make(&environment, trust, folder, covered)))
        return NULL;
    json_t *variables = json_array();
    for (char **entry = environment.entries; *entry; entry++)
        json_collect(&variables, json_lenient_string(text_of(*entry)));
    for (size_t i = 0; i < json_array_size(secrets); i++) {
        const json_t *secret = json_array_get(secrets, i);
        json_collect(&variables, json_sprintf("%s=%s", json_member_string(secret, "name"),
                                              json_member_string(secret, "placeholder")));
    }
    return variables;
}
