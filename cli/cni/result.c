#include "cli/cni/result.h"

#include "supervisor/json_util.h"

#include <string.h>

static json_t *network_fact(const json_t *sandbox, const char *key)
{
    return json_object_get(json_object_get(sandbox, "network"), key);
}

/* Takes `item`. If it cannot be added, releases *result and sets it to NULL. */
static void append(json_t **result, const char *key, json_t *item)
{
    if (!json_object_get(*result, key))
        json_put(result, key, json_array());
    if (json_array_append_new(json_object_get(*result, key), item) != 0)
        json_release(result);
}

json_t *result_make(const struct invocation *invocation, const json_t *sandbox)
{
    const json_t *earlier = json_object_get(invocation->configuration, "prevResult");
    json_t *result = earlier && !json_is_null(earlier) ? json_deep_copy(earlier) : json_object();
    json_t *gateway = network_fact(sandbox, "gateway");
    json_int_t index = (json_int_t)json_array_size(json_object_get(result, "interfaces"));
    /* Before 1.0, an address had to say which family it is of. */
    const char *family = strcmp(invocation->version, CNI_NEWEST_VERSION) == 0 ? NULL : "4";
    json_put(&result, "cniVersion", json_string(invocation->version));
    append(&result, "interfaces",
           json_pack("{ss ss}", "name", invocation->interface, "sandbox", invocation->netns));
    append(&result, "ips",
           json_pack("{ss* sO sO sI}", "version", family, "address",
                     network_fact(sandbox, "address"), "gateway", gateway, "interface", index));
    append(&result, "routes", json_pack("{ss sO}", "dst", "0.0.0.0/0", "gw", gateway));
    json_put(&result, "dns", json_pack("{s[O]}", "nameservers", network_fact(sandbox, "dns")));
    return result;
}

bool result_has_address(const json_t *result, const json_t *sandbox)
{
    const json_t *ips = json_object_get(result, "ips");
    for (size_t i = 0; i < json_array_size(ips); i++)
        if (json_equal(json_object_get(json_array_get(ips, i), "address"),
                       network_fact(sandbox, "address")))
            return true;
    return false;
}
