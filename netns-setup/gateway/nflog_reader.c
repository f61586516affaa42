#include "netns-setup/gateway/nflog_reader.h"

#include "netns-setup/diagnose.h"
#include "netns-setup/gateway/netlink.h"

#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_log.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>

#define PACKET_BYTES_COPIED 256
#define QUEUE_BYTES (1024 * 1024) /* net.core.rmem_max may hold it lower */
#define DATAGRAM_MAX 2048
#define DATAGRAMS_PER_READ 256

bool nflog_subscribe(struct nflog_reader *log, uint16_t group, struct error *error)
{
    struct netlink_request request;
    struct nfgenmsg header = {.res_id = htons(group)};
    struct nlmsghdr *message = netlink_begin(&request, NFNL_SUBSYS_ULOG << 8 | NFULNL_MSG_CONFIG, 0,
                                             &header, sizeof header);
    struct nfulnl_msg_config_cmd bind = {NFULNL_CFG_CMD_BIND};
    struct nfulnl_msg_config_mode mode = {.copy_range = htonl(PACKET_BYTES_COPIED),
                                          .copy_mode = NFULNL_COPY_PACKET};
    mnl_attr_put(message, NFULA_CFG_CMD, sizeof bind, &bind);
    mnl_attr_put(message, NFULA_CFG_MODE, sizeof mode, &mode);
    mnl_attr_put_u16(message, NFULA_CFG_FLAGS, htons(NFULNL_CFG_F_SEQ));
    /* One packet to a datagram, sent at once. By default they are held for up to a second. */
    mnl_attr_put_u32(message, NFULA_CFG_QTHRESH, htonl(1));

    int fd = mnl_socket_get_fd(log->socket);
    if (setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &(int){QUEUE_BYTES}, sizeof(int)) == 0 &&
        mnl_socket_setsockopt(log->socket, NETLINK_NO_ENOBUFS, &(int){1}, sizeof(int)) == 0 &&
        netlink_command(log->socket, message))
        return true;
    error_system(error, "cannot subscribe to the gateway's packet log");
    return diagnose_modules(error, "nfnetlink_log");
}

static uint32_t dropped_by_socket(const struct nflog_reader *log)
{
    uint32_t memory[SK_MEMINFO_VARS] = {0};
    socklen_t size = sizeof memory;
    (void)getsockopt(mnl_socket_get_fd(log->socket), SOL_SOCKET, SO_MEMINFO, memory, &size);
    return memory[SK_MEMINFO_DROPS];
}

/* Returns how far a count of all losses so far is ahead of what has been reported. */
static uint32_t report_up_to(struct nflog_reader *log, uint32_t total)
{
    uint32_t ahead = total - log->reported;
    if (ahead > INT32_MAX)
        return 0;
    log->reported = total;
    return ahead;
}

void refusal_batch_add(struct refusal_batch *batch, const struct refused_packet *refusal)
{
    for (size_t i = 0; i < batch->count && !refusal->is_held; i++) {
        struct refused_packet *item = &batch->items[i];
        if (!item->is_held && item->to.port == refusal->to.port &&
            item->protocol == refusal->protocol && item->set == refusal->set &&
            address_equal(&item->to.address, &refusal->to.address)) {
            item->count += refusal->count;
            return;
        }
    }
    INVARIANT(batch->count < REFUSAL_BATCH_MAX);
    batch->items[batch->count++] = *refusal;
}

bool nflog_read(struct nflog_reader *log, struct refusal_batch *batch)
{
    char datagram[DATAGRAM_MAX];
    ssize_t size = 0;
    for (int i = 0; i < DATAGRAMS_PER_READ && batch->count < REFUSAL_BATCH_MAX; i++) {
        size = recv(mnl_socket_get_fd(log->socket), datagram, sizeof datagram, 0);
        if (size < 0)
            break;
        struct nflog_entry entry;
        if (!nflog_parse((struct text){datagram, (size_t)size}, &entry))
            continue;
        log->skipped += entry.sequence - log->next_sequence;
        log->next_sequence = entry.sequence + 1;
        refusal_batch_add(batch, &entry.refusal);
    }
    /* A gap in the sequence shows only when a later packet arrives; the socket counts at once. */
    batch->lost += report_up_to(log, log->skipped);
    batch->lost += report_up_to(log, dropped_by_socket(log));
    return size >= 0;
}
