#include "rules/layer.h"

bool policy_next_ports(const struct policy *policy, size_t *position, struct port_range *ports)
{
    /* Each rule has two positions, since one that names no port allows two. */
    size_t index = *position / 2;
    for (size_t i = 0; i < policy->layer_count; i++) {
        const struct rule_set *set = policy->lists[LIST_ALLOW][i];
        if (index < set->count) {
            uint16_t port = set->rules[index]->port;
            ports->first = ports->last = port ? port : *position % 2 ? PORT_HTTPS : PORT_HTTP;
            *position += port ? 2 : 1;
            return true;
        }
        index -= set->count;
    }
    return false;
}
