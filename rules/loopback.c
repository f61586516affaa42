#include "rules/loopback.h"

#include "rules/eval.h"

bool host_is_loopback(const struct host *host)
{
    struct text name = host_text(host);
    if (host->address.version)
        return address_is_loopback(&host->address);
    return text_equal(name, TEXT("localhost")) || text_ends(name, TEXT(".localhost"));
}

bool policy_opens_loopback(const struct policy *policy, const struct host *name,
                           const struct address *address)
{
    struct destination to = {.host = *name};
    return verdict_passes(policy_judge_name(policy, name)) &&
           verdict_passes(policy_judge_address(policy, &to, address, true));
}
