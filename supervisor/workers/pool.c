#include "supervisor/workers/pool.h"

#include "supervisor/json_util.h"

#include <fcntl.h>

bool pool_add(struct pool *pool, struct ev_loop *loop, struct worker_process *process,
              const struct keeper_handlers *handlers, void *owner, struct error *error)
{
    INVARIANT(pool->count < WORKERS_MAX);
    struct keeper *keeper = keeper_new(loop, process, handlers, owner);
    if (!keeper)
        return error_memory(error);
    pool->members[pool->count++] = (struct pool_member){.keeper = keeper};
    return true;
}

static void briefing_clear(struct briefing_message *message)
{
    json_release(&message->body);
    while (message->fd_count)
        fd_close(&message->fds[--message->fd_count]);
}

void pool_dismiss(struct pool *pool)
{
    for (size_t i = 0; i < pool->count; i++)
        keeper_dismiss(pool->members[i].keeper);
}

void pool_free(struct pool *pool)
{
    pool_dismiss(pool);
    while (pool->count)
        keeper_free(pool->members[--pool->count].keeper);
    for (size_t i = 0; i < BRIEFING_COUNT; i++)
        briefing_clear(&pool->briefings[i]);
}

static void briefing_send(const struct briefing_message *message, struct keeper *keeper)
{
    keeper_send(keeper, (struct order){json_copy(message->body), message->fds, message->fd_count,
                                       .answer = ANSWER_OBEY});
}

bool pool_brief(struct pool *pool, enum briefing which, json_t *body, const int *fds,
                size_t fd_count, struct error *error)
{
    INVARIANT(fd_count <= BRIEFING_FDS_MAX);
    if (!body)
        return error_memory(error);
    struct briefing_message message = {.body = body};
    for (; message.fd_count < fd_count; message.fd_count++) {
        message.fds[message.fd_count] = fcntl(fds[message.fd_count], F_DUPFD_CLOEXEC, 3);
        if (message.fds[message.fd_count] < 0) {
            error_system(error, "cannot keep a descriptor for the workers");
            briefing_clear(&message);
            return false;
        }
    }
    briefing_clear(&pool->briefings[which]);
    pool->briefings[which] = message;
    for (size_t i = 0; i < pool->count; i++)
        briefing_send(&message, pool->members[i].keeper);
    return true;
}

void pool_rebrief(const struct pool *pool, struct keeper *keeper)
{
    for (size_t i = 0; i < BRIEFING_COUNT; i++)
        if (pool->briefings[i].body)
            briefing_send(&pool->briefings[i], keeper);
}

void pool_sync(const struct pool *pool, struct waitgroup *job)
{
    for (size_t i = 0; i < pool->count; i++)
        keeper_sync(pool->members[i].keeper, job);
}

struct pool_member *pool_choose(struct pool *pool)
{
    INVARIANT(pool->count > 0);
    struct pool_member *chosen = &pool->members[0];
    for (size_t i = 1; i < pool->count; i++)
        if (pool->members[i].load < chosen->load)
            chosen = &pool->members[i];
    return chosen;
}

struct pool_status pool_status(const struct pool *pool)
{
    struct pool_status all = {0};
    for (size_t i = 0; i < pool->count; i++) {
        struct keeper_status one = keeper_status(pool->members[i].keeper);
        all.running += one.pid != 0;
        all.restarts += one.restarts;
        all.log_blocked |= one.log_blocked;
    }
    return all;
}
