#include "proxy/flow/monitor_link.h"

#include <stdlib.h>
#include <string.h>

#define QUEUE_MAX (8 * 1024 * 1024)
#define FLUSH_SECONDS 0.01
#define CLOSE_WAIT_MS 1000

static struct text id_key(const uint32_t *id)
{
    return (struct text){(const char *)id, sizeof *id};
}

/* Error codes outlive a call, in a flow's or a response's last record. */
static const char *constant_error(const char *error)
{
    static const char *const codes[] = {"not-found",     "refused",       "timeout",
                                        "unreachable",   "parent-failed", "parent-auth",
                                        "parent-refused"};
    for (size_t i = 0; error && i < ARRAY_LENGTH(codes); i++)
        if (strcmp(error, codes[i]) == 0)
            return codes[i];
    return error ? "failed" : NULL;
}

static void answer_with_limit(struct monitor_call *call, const char *detail)
{
    call->reply.verdict = verdict_deny(REASON_LIMIT);
    call->reply.error = NULL;
    call->reply.detail = detail;
    call->reply.records = (struct text){0};
}

static void take_reply(struct monitor_call *call, const struct monitor_reply *reply,
                       struct channel_message *message)
{
    size_t detail_size = reply->detail ? strlen(reply->detail) + 1 : 0;
    size_t size = reply->records.length + detail_size;
    call->reply = *reply;
    call->reply.error = constant_error(reply->error);
    bool has_text = reply->records.length || detail_size;
    call->storage = has_text ? malloc(size) : NULL;
    if (has_text && !call->storage) {
        answer_with_limit(call, "the proxy is out of memory");
        return;
    }
    if (reply->records.length)
        call->reply.records.data =
            memcpy(call->storage, reply->records.data, reply->records.length);
    if (detail_size)
        call->reply.detail =
            memcpy(call->storage + reply->records.length, reply->detail, detail_size);
    if ((call->has_socket = message->fd_count > 0))
        call->socket = fd_take(&message->fds[0]);
    if (message->fds_lost)
        answer_with_limit(call, OUT_OF_DESCRIPTORS);
}

static bool on_reply(void *owner, struct channel_message *message)
{
    struct monitor_link *link = owner;
    struct monitor_reply reply;
    if (!monitor_reply_decode(message->bytes, &reply))
        return false;
    if (reply.id == 0) {
        link->on_stop(link, true);
        return true;
    }
    link->replies_owed--;
    struct monitor_call *call = hashmap_remove(&link->calls, id_key(&reply.id));
    if (call) {
        take_reply(call, &reply, message);
        call->state = CALL_ANSWERED;
        task_schedule(call->owner);
    }
    return true;
}

static void on_closed(void *owner, const char *fault UNUSED)
{
    struct monitor_link *link = owner;
    link->on_stop(link, false);
}

static void on_flush(struct ev_loop *loop, ev_timer *timer, int events UNUSED)
{
    ev_timer_stop(loop, timer);
    channel_flush(CONTAINER_OF(timer, struct monitor_link, flush)->channel);
}

bool monitor_link_open(struct monitor_link *link, struct ev_loop *loop, int fd,
                       void (*on_stop)(struct monitor_link *, bool))
{
    static const struct channel_options options = {on_reply, on_closed, QUEUE_MAX, true};
    *link = (struct monitor_link){
        .channel = channel_new(loop, fd, &options, link), .loop = loop, .on_stop = on_stop};
    ev_timer_init(&link->flush, on_flush, 0, FLUSH_SECONDS);
    return link->channel != NULL;
}

void monitor_link_flush(struct monitor_link *link)
{
    if (link->is_urgent)
        channel_flush(link->channel);
    link->is_urgent = false;
}

void monitor_link_close(struct monitor_link *link)
{
    ev_timer_stop(link->loop, &link->flush);
    channel_finish(link->channel, CLOSE_WAIT_MS);
    channel_free(link->channel);
    hashmap_free(&link->calls, NULL);
}

bool monitor_send(struct monitor_link *link, struct proxy_request *request)
{
    if (request->type != REQUEST_CLOSE && request->type != REQUEST_RESPONSE)
        link->is_urgent = true;
    else if (!ev_is_active(&link->flush))
        ev_timer_again(link->loop, &link->flush);
    return proxy_request_send(link->channel, request);
}

bool monitor_call(struct monitor_link *link, struct monitor_call *call,
                  struct proxy_request *request)
{
    monitor_call_end(call);
    while (!request->id)
        request->id = ++link->last_id;
    *call = (struct monitor_call){call->owner, CALL_PENDING, {.id = request->id}, .link = link};
    bool has_room = link->replies_owed < CALLS_MAX;
    if (has_room && hashmap_put(&link->calls, id_key(&call->reply.id), call) &&
        monitor_send(link, request)) {
        link->replies_owed++;
        return true;
    }
    hashmap_remove(&link->calls, id_key(&call->reply.id));
    call->state = CALL_ANSWERED;
    answer_with_limit(call, has_room ? "the proxy is out of memory"
                                     : "too many requests are waiting for the monitor");
    task_schedule(call->owner);
    return false;
}

void monitor_call_end(struct monitor_call *call)
{
    if (call->state == CALL_PENDING)
        hashmap_remove(&call->link->calls, id_key(&call->reply.id));
    if (call->has_socket)
        fd_close(&call->socket);
    free(call->storage);
    *call = (struct monitor_call){.owner = call->owner};
}
