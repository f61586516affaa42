#include "base/subnet.h"

bool subnet_parse(struct text text, struct subnet *plan)
{
    if (!range_parse(text, &plan->whole) || plan->whole.first.version != 4 ||
        plan->whole.prefix != 15)
        return false;
    uint32_t first = address_to_u32(&plan->whole.first);
    plan->gateway = address_from_u32(first + 1);
    plan->sandbox = address_from_u32(first + 2);
    plan->stand_ins = (struct address_range){address_from_u32(first + 0x10000), 16};
    return true;
}
