/* All the workers, and the messages that every one of them must have had. */
#pragma once

#include "supervisor/workers/worker_handle.h"

#define WORKERS_MAX 256
#define BRIEFING_FDS_MAX 2

/* In the order in which a new process gets them. */
enum briefing {
    BRIEFING_LOG,
    BRIEFING_NETWORK,
    BRIEFING_PARENT,
    BRIEFING_TRUST,
    BRIEFING_COUNT,
};

/* A zeroed pool is empty. */
struct pool {
    struct pool_member {
        struct keeper *keeper;
        size_t load;
    } members[WORKERS_MAX];
    size_t count;
    struct briefing_message {
        json_t *body;
        int fds[BRIEFING_FDS_MAX];
        size_t fd_count;
    } briefings[BRIEFING_COUNT];
};

/* Takes over `process`. Call it before any briefing. */
MUST_USE bool pool_add(struct pool *pool, struct ev_loop *loop, struct worker_process *process,
                       const struct keeper_handlers *handlers, void *owner, struct error *error);
void pool_dismiss(struct pool *pool);
void pool_free(struct pool *pool);

/* Sends it to every worker, and keeps it for their successors. Takes `body`, borrows `fds`. */
MUST_USE bool pool_brief(struct pool *pool, enum briefing which, json_t *body, const int *fds,
                         size_t fd_count, struct error *error);
/* Tells a restarted worker all that the others know. */
void pool_rebrief(const struct pool *pool, struct keeper *keeper);
void pool_sync(const struct pool *pool, struct waitgroup *job);
/* The member with the fewest sandboxes. The caller keeps its `load`. */
struct pool_member *pool_choose(struct pool *pool);

struct pool_status {
    size_t running;
    uint64_t restarts;
    bool log_blocked; /* for any of them */
};

struct pool_status pool_status(const struct pool *pool);
