#include "proxy/sandbox/quota.h"

#include "proxy/worker.h"

/* A sandbox may hold this many times the sockets that the worker still has free. */
#define SOCKET_SHARE 8

uint64_t quota_left(const struct sandbox *sandbox, enum direction direction)
{
    uint64_t limit = direction == UPLOAD ? sandbox->limits.upload : sandbox->limits.download;
    uint64_t used = direction == UPLOAD ? sandbox->ledger->bytes_out : sandbox->ledger->bytes_in;
    return used < limit ? limit - used : 0;
}

const char *quota_detail(enum direction direction)
{
    return direction == UPLOAD ? "limits.upload is used up" : "limits.download is used up";
}

struct objection quota_check(struct sandbox *sandbox)
{
    if (sandbox->cut)
        return (struct objection){true, REASON_CUT, NULL};
    if (!journal_is_open(&sandbox->worker->journal))
        return objection_limit("the log cannot be written");
    if (scribe_bytes_today(&sandbox->scribe) >= sandbox->limits.log)
        return objection_limit("limits.log is used up");
    if (quota_left(sandbox, UPLOAD) == 0)
        return objection_limit(quota_detail(UPLOAD));
    if (quota_left(sandbox, DOWNLOAD) == 0)
        return objection_limit(quota_detail(DOWNLOAD));
    return (struct objection){0};
}

struct objection quota_check_socket(const struct sandbox *sandbox)
{
    const struct worker *worker = sandbox->worker;
    size_t free_sockets = worker->sockets_max - size_min(worker->sockets.open, worker->sockets_max);
    if (sandbox->sockets.open >= SOCKET_SHARE * free_sockets)
        return objection_limit("the proxy is short of descriptors");
    return (struct objection){0};
}

struct objection quota_check_arrival(struct sandbox *sandbox)
{
    double rate = (double)sandbox->limits.connections_per_second;
    if (sandbox->ledger->flows_open > sandbox->limits.connections)
        return objection_limit("limits.connections is reached");
    if (!bucket_take(&sandbox->arrivals, rate, rate))
        return objection_limit("limits.connections_per_second is reached");
    return quota_check_socket(sandbox);
}
