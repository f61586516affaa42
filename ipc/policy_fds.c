#include "ipc/policy_fds.h"

struct policy *policy_from_fds(const int *fds, size_t count, struct error *error)
{
    INVARIANT(count > 0);
    struct policy *policy = policy_map(fds[0], error);
    for (size_t i = 1; i < count && policy; i++) {
        CLEANUP(policy_cleanup) struct policy *below = policy;
        CLEANUP(policy_cleanup) struct policy *layer = policy_map(fds[i], error);
        policy = layer ? policy_layer(below, layer, error) : NULL;
    }
    return policy;
}
