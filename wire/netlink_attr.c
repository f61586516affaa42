#include "wire/netlink_attr.h"

#include "base/cursor.h"

#include <linux/netlink.h>
#include <string.h>

struct text netlink_find(struct text attributes, uint16_t type)
{
    struct cursor cursor = cursor_over(attributes);
    struct nlattr header;
    struct text bytes;
    while (cursor_bytes(&cursor, sizeof header, &bytes)) {
        memcpy(&header, bytes.data, sizeof header);
        if (header.nla_len < sizeof header ||
            !cursor_bytes(&cursor, header.nla_len - sizeof header, &bytes))
            break;
        if ((header.nla_type & NLA_TYPE_MASK) == type)
            return bytes;
        if (!cursor_skip(&cursor, NLA_ALIGN(bytes.length) - bytes.length))
            break;
    }
    return (struct text){0};
}

uint32_t netlink_find_u32(struct text attributes, uint16_t type)
{
    struct text value = netlink_find(attributes, type);
    uint32_t number = 0;
    if (value.length == sizeof number)
        memcpy(&number, value.data, sizeof number);
    return number;
}

struct address netlink_find_address(struct text attributes, uint16_t type)
{
    struct text value = netlink_find(attributes, type);
    if (value.length != 4 && value.length != 16)
        return (struct address){0};
    return address_from_bytes(value.length == 4 ? AF_INET : AF_INET6, value.data);
}

struct text netlink_find_string(struct text attributes, uint16_t type)
{
    struct text value = netlink_find(attributes, type);
    return text_split(&value, '\0');
}
