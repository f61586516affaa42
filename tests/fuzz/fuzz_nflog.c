/* The input as a whole NFLOG datagram, and then as the packet inside a well-formed one. */
#include "netns-setup/gateway/netlink.h"
#include "wire/nflog.h"

#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_log.h>
#include <netinet/in.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check(struct text datagram)
{
    struct nflog_entry entry;
    if (!nflog_parse(datagram, &entry))
        return;
    const struct refused_packet *refusal = &entry.refusal;
    struct text address = {(const char *)refusal->to.address.bytes,
                           address_size(&refusal->to.address)};
    INVARIANT(text_find_text(datagram, address) < datagram.length);
    INVARIANT(refusal->to.port == 0 || refusal->protocol == IPPROTO_TCP ||
              refusal->protocol == IPPROTO_UDP);
    INVARIANT(refusal->count == 1 && refusal->set < REFUSAL_SET_COUNT);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check((struct text){(const char *)data, size});

    struct netlink_request space;
    struct nfgenmsg header = {0};
    struct nlmsghdr *message =
        netlink_begin(&space, NFNL_SUBSYS_ULOG << 8 | NFULNL_MSG_PACKET, 0, &header, sizeof header);
    mnl_attr_put_u32(message, NFULA_SEQ, 0);
    if (mnl_attr_put_check(message, sizeof space.bytes, NFULA_PAYLOAD, size, data))
        check((struct text){space.bytes, message->nlmsg_len});
    return 0;
}
