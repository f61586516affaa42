#include "netns-setup/gateway/reject_event.h"

#include <netinet/in.h>
#include <stdio.h>

const char *refusal_set_name(enum refusal_set set)
{
    static const char *const names[] = {
        [REFUSAL_OTHER] = "other",
        [REFUSAL_METADATA] = "metadata",
        [REFUSAL_INTERNAL] = "internal",
        [REFUSAL_PORT] = "port",
    };
    return names[set];
}

struct protocol_string refusal_protocol_name(const struct refusal *refusal)
{
    uint8_t icmp = refusal->to.address.version == 4 ? IPPROTO_ICMP : IPPROTO_ICMPV6;
    if (refusal->protocol == IPPROTO_TCP)
        return (struct protocol_string){"tcp"};
    if (refusal->protocol == IPPROTO_UDP)
        return (struct protocol_string){"udp"};
    if (refusal->protocol == icmp)
        return (struct protocol_string){"icmp"};
    struct protocol_string number;
    (void)snprintf(number.text, sizeof number.text, "%u", refusal->protocol);
    return number;
}

void refusal_batch_add(struct refusal_batch *batch, const struct refusal *refusal)
{
    for (size_t i = 0; i < batch->count; i++) {
        struct refusal *item = &batch->items[i];
        if (item->to.port == refusal->to.port && item->protocol == refusal->protocol &&
            item->set == refusal->set && address_equal(&item->to.address, &refusal->to.address)) {
            item->count += refusal->count;
            return;
        }
    }
    INVARIANT(batch->count < REFUSAL_BATCH_MAX);
    batch->items[batch->count++] = *refusal;
}
