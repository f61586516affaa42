/*
 * Holds back a proxy's request while the process behind it is searched for. The client gets no
 * answer meanwhile, so even one that exits at the first refusal is still there to be found.
 * Requests about the same flow keep their order. Others, such as for allowed traffic, go ahead.
 */
#pragma once

#include "base/task.h"
#include "ipc/proxy_request.h"

struct monitor_sandbox;

/* Returns false if the proxy may not make the request. */
typedef bool request_server(struct monitor_sandbox *sandbox, struct proxy_request *request);

struct held_requests {
    struct list queue;
    size_t count, bytes;
    uint64_t cut_us;     /* if a held denial cuts the sandbox: when all waiting ends */
    struct task release; /* schedule it when a search is answered */
    struct deadline deadline;
    request_server *serve;
};

void held_requests_init(struct monitor_sandbox *sandbox, request_server *serve);
/* Serves `request`, which was decoded from `bytes`, now or later. False as for `serve`. */
MUST_USE bool held_requests_submit(struct monitor_sandbox *sandbox, struct proxy_request *request,
                                   struct text bytes);
/* Serves all that are held, with no more waiting. */
void held_requests_flush(struct monitor_sandbox *sandbox);
