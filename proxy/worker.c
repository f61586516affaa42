#include "proxy/worker.h"

#include "proxy/dispatch.h"
#include "proxy/protocol.h"
#include "proxy/sandbox/sandbox.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

/* Descriptors that are not links: the log, pipes, DNS, and those that arrive with a message. */
#define DESCRIPTORS_KEPT (2 * PIPES_MAX + 64)
/* Buffers come and go with every read: keep that much freed memory rather than ask for it again. */
#define HEAP_KEPT (4 * 1024 * 1024)

void worker_give_up(struct worker *worker, const char *why)
{
    if (!worker->failed)
        warn_user("the proxy cannot go on: %s", why);
    worker->failed = true;
    ev_break(worker->turn.loop, EVBREAK_ALL);
}

void worker_tell(struct worker *worker, json_t *body)
{
    if (!worker->channel)
        json_decref(body);
    /* The supervisor may be waiting for this. If it has gone, on_closed follows. */
    else if (!channel_send(worker->channel, body, NULL, 0) && !channel_is_broken(worker->channel))
        worker_give_up(worker, "it has no memory for a message to its supervisor");
}

/* JSON has no place for bytes that are not UTF-8, and a message may have been cut anywhere. */
static json_t *json_printable(const char *text)
{
    CLEANUP(buffer_free) struct buffer printable = BUFFER(8 * 1024);
    buffer_add_printable(&printable, text_of(text));
    return text ? json_string(buffer_string(&printable)) : NULL;
}

void worker_done(struct worker *worker, json_int_t ticket, const char *error)
{
    json_t *why = json_printable(error);
    worker_tell(worker, error && !why ? NULL
                                      : json_pack("{ss sI so*}", "type", "done", "ticket", ticket,
                                                  "error", why));
}

static void on_log_changed(struct journal *journal, int error)
{
    const char *why = error == EAGAIN ? "its reader has stalled" : error ? strerror(error) : NULL;
    worker_tell(CONTAINER_OF(journal, struct worker, journal),
                json_pack("{ss ss*}", "type", "log-state", "error", why));
}

static void after_round(struct turn *turn)
{
    journal_round(&CONTAINER_OF(turn, struct worker, turn)->journal);
}

static void on_message(void *worker, struct channel_message *message)
{
    orders_obey(worker, message);
}

static void on_closed(void *owner, const char *why)
{
    struct worker *worker = owner;
    if (strcmp(why, CHANNEL_CLOSED) != 0)
        worker_give_up(worker, "it has no memory for a message from its supervisor");
    ev_break(worker->turn.loop, EVBREAK_ALL);
}

static size_t sockets_allowed(void)
{
    struct rlimit limit = {.rlim_cur = 1024};
    (void)getrlimit(RLIMIT_NOFILE, &limit);
    size_t most = size_min(limit.rlim_cur, INT32_MAX);
    return most - size_min(DESCRIPTORS_KEPT, most / 4);
}

static void release_sandbox(void *sandbox)
{
    sandbox_free(sandbox);
}

static void worker_finish(struct worker *worker)
{
    channel_free(worker->channel);
    worker->channel = NULL;
    hashmap_free(&worker->sandboxes, release_sandbox);
    hashmap_free(&worker->layers, NULL);
    journal_settle(&worker->journal);
    journal_close(&worker->journal);
    network_free(&worker->network);
    worker_trust_free(&worker->trust);
    pipes_free(&worker->pipes);
    fd_close(&worker->spare_fd);
    ev_loop_destroy(worker->turn.loop);
}

int worker_main(int channel_fd)
{
    static const struct channel_handlers handlers = {on_message, on_closed};
    struct ev_loop *loop = ev_loop_new(EVFLAG_NOENV | EVFLAG_NOTIMERFD | EVBACKEND_EPOLL);
    if (!loop)
        return EXIT_FAILURE;
    (void)mallopt(M_TRIM_THRESHOLD, HEAP_KEPT);
    (void)mallopt(M_MMAP_THRESHOLD, HEAP_KEPT / 4);
    struct worker worker = {.sockets_max = sockets_allowed(), .trust = WORKER_TRUST_NONE};
    turn_start(&worker.turn, loop, after_round);
    journal_init(&worker.journal, loop, on_log_changed);
    worker.network.loop = loop;
    worker.spare_fd = fcntl(channel_fd, F_DUPFD_CLOEXEC, 3);
    worker.channel = channel_new(loop, channel_fd, &handlers, &worker);
    if (worker.channel)
        ev_run(loop, 0);
    else
        worker_give_up(&worker, "it is out of memory");
    worker_finish(&worker);
    return worker.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
