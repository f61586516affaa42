#include "proxy/flow/proxy.h"

#define QUIET_SECONDS 1
/* After cut_on, time for the client to be told of the denial that caused it. */
#define CUT_SECONDS 0.02

uint64_t proxy_bytes_left(const struct proxy *proxy, enum direction direction)
{
    uint64_t limit = direction == UPLOAD ? proxy->limits.upload : proxy->limits.download;
    uint64_t used = direction == UPLOAD ? proxy->traffic->bytes_out : proxy->traffic->bytes_in;
    return used < limit ? limit - used : 0;
}

const char *proxy_bytes_detail(enum direction direction)
{
    return direction == UPLOAD ? "limits.upload is used up" : "limits.download is used up";
}

struct verdict proxy_admit(struct proxy *proxy, struct verdict verdict, const char **detail)
{
    if (!verdict_passes(verdict))
        return verdict;
    if (proxy->cut)
        return verdict_deny(REASON_CUT);
    if (proxy_bytes_left(proxy, UPLOAD) == 0)
        *detail = proxy_bytes_detail(UPLOAD);
    else if (proxy_bytes_left(proxy, DOWNLOAD) == 0)
        *detail = proxy_bytes_detail(DOWNLOAD);
    else if (!memory_has_room(&proxy->memory, 0))
        *detail = MEMORY_USED_UP;
    else
        return verdict;
    return verdict_deny(REASON_LIMIT);
}

const char *proxy_arrival_limit(struct proxy *proxy)
{
    double rate = (double)proxy->limits.connections_per_second;
    if (proxy->traffic->flows_open > proxy->limits.connections)
        return "limits.connections is reached";
    if (!token_bucket_take(&proxy->arrivals, rate, rate))
        return "limits.connections_per_second is reached";
    return memory_has_room(&proxy->memory, 0) ? NULL : MEMORY_USED_UP;
}

void proxy_log(struct proxy *proxy, const struct log_decision *decision, struct monitor_call *call)
{
    struct proxy_request request = {.type = REQUEST_DECISION, .decision = *decision};
    if (!(call ? monitor_call(&proxy->monitor, call, &request)
               : monitor_send(&proxy->monitor, &request)))
        proxy->traffic->lost++;
    /* The monitor does the same, but may be waiting for a disk. */
    if (!verdict_passes(decision->verdict) &&
        policy_cuts_on(proxy->policy, decision->verdict.reason))
        proxy_cut(proxy);
}

void proxy_warn(struct proxy *proxy, const char *key, const char *text)
{
    struct proxy_request request = {.type = REQUEST_WARNING, .warning = {key, text}};
    bool sent UNUSED = monitor_send(&proxy->monitor, &request);
}

void proxy_cut(struct proxy *proxy)
{
    if (!proxy->cut)
        deadline_set(&proxy->stop, CUT_SECONDS);
    proxy->cut = true;
}

void proxy_note_traffic(struct proxy *proxy)
{
    proxy->is_quiet = false;
    deadline_set(&proxy->quiet, QUIET_SECONDS);
}
