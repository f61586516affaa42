/* Finding attributes in a netlink message's payload, without trusting their lengths. */
#pragma once

#include "base/address.h"

/* The value of the first attribute of that type, which may nest others. `data` is NULL if none. */
struct text netlink_find(struct text attributes, uint16_t type);
/* For an attribute that is absent or has the wrong size: 0, an address of version 0, empty text. */
uint32_t netlink_find_u32(struct text attributes, uint16_t type);
struct address netlink_find_address(struct text attributes, uint16_t type);
struct text netlink_find_string(struct text attributes, uint16_t type);
