#include "supervisor/control/server.h"

#include "base/json.h"
#include "base/list.h"
#include "supervisor/host/listener.h"
#include "supervisor/json_util.h"
#include "supervisor/warn_nonblock.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define READ_SIZE (32 * 1024)

struct server {
    struct ev_loop *loop;
    struct acceptor acceptor;
    const struct server_spec *spec;
    void *owner;
    struct list clients;
    unsigned client_count, waiting; /* `client_count` includes the waiting clients */
};

/* A connection. It is read, then waits for its job with no active watcher, then is written to. */
struct server_client {
    struct list link;
    struct server *server;
    ev_io io;
    ev_timer deadline;
    struct call call;
    struct buffer head;
};

static void client_unwatch(struct server_client *client)
{
    ev_io_stop(client->server->loop, &client->io);
    ev_timer_stop(client->server->loop, &client->deadline);
}

static void client_free(struct server_client *client)
{
    INVARIANT(client->call.job.holds == 0);
    client_unwatch(client);
    fd_close(&client->io.fd);
    request_free(&client->call.request);
    buffer_free(&client->call.reply);
    buffer_free(&client->head);
    list_remove(&client->link);
    client->server->client_count--;
    free(client);
}

static void on_deadline(struct ev_loop *loop UNUSED, ev_timer *timer, int events UNUSED)
{
    client_free(CONTAINER_OF(timer, struct server_client, deadline));
}

static void on_writable(struct ev_loop *loop UNUSED, ev_io *watcher, int events UNUSED)
{
    struct server_client *client = CONTAINER_OF(watcher, struct server_client, io);
    struct text head = buffer_text(&client->head);
    struct text body = buffer_text(&client->call.reply);
    struct iovec pieces[] = {{(void *)head.data, head.length}, {(void *)body.data, body.length}};
    ssize_t sent =
        sendmsg(watcher->fd, &(struct msghdr){.msg_iov = pieces, .msg_iovlen = 2}, MSG_NOSIGNAL);
    if (sent < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    /* The client exits early if this process was stopped, so report its failure on stderr. */
    if (sent < 0 && client->call.job.failed && client->server->spec->admit)
        warn_nonblock("a command that did not wait for its answer failed: %s",
                      client->call.job.error.message);
    if (sent < 0 || (size_t)sent == head.length + body.length) {
        client_free(client);
        return;
    }
    size_t of_head = size_min((size_t)sent, head.length);
    buffer_consume(&client->head, of_head);
    buffer_consume(&client->call.reply, (size_t)sent - of_head);
}

static void client_watch(struct server_client *client,
                         void (*ready)(struct ev_loop *, ev_io *, int), int fd, int events)
{
    struct ev_loop *loop = client->server->loop;
    ev_io_init(&client->io, ready, fd, events);
    ev_io_start(loop, &client->io);
    ev_now_update(loop);
    ev_timer_init(&client->deadline, on_deadline, SERVER_DEADLINE_SECONDS, 0);
    /* If the loop was delayed, the client's input is handled before its timeout. */
    ev_set_priority(&client->deadline, EV_MINPRI);
    ev_timer_start(loop, &client->deadline);
    ready(loop, &client->io, events);
}

static void reply_with_error(struct call *call)
{
    call->status = call->status < 400 ? 500 : call->status;
    call->content_type = "application/json";
    buffer_free(&call->reply);
    buffer_add(&call->reply, TEXT("{\"error\":"));
    buffer_add_json(&call->reply, text_of(call->job.error.message));
    buffer_add(&call->reply, TEXT("}\n"));
}

static void on_finished(struct waitgroup *job)
{
    struct server_client *client = CONTAINER_OF(job, struct server_client, call.job);
    struct call *call = &client->call;
    client->server->waiting--;
    if (call->conclude)
        call->conclude(call);
    if (call->reply.failed)
        call_reply(call, NULL);
    if (job->failed)
        reply_with_error(call);
    buffer_format(&client->head,
                  "HTTP/1.1 %u %s\r\nContent-Type: %s\r\nContent-Length: %zu\r\n"
                  "Connection: close\r\n\r\n",
                  call->status, call->status < 400 ? "OK" : "Failed", call->content_type,
                  buffer_length(&call->reply));
    if (text_equal(call->request.head.method, TEXT("HEAD")))
        buffer_free(&call->reply);
    if (client->head.failed || client->io.fd < 0)
        client_free(client);
    else
        client_watch(client, on_writable, client->io.fd, EV_WRITE);
}

/* `refusal` is NULL for a request that is to be handled. */
static void client_answer(struct server_client *client, unsigned status,
                          const struct error *refusal)
{
    client_unwatch(client);
    client->call.waiting_before = client->server->waiting++;
    waitgroup_begin(&client->call.job, on_finished);
    if (refusal)
        call_fail(&client->call, status, refusal);
    else
        client->server->spec->handle(client->server->owner, &client->call);
    waitgroup_done(&client->call.job);
}

static void on_readable(struct ev_loop *loop UNUSED, ev_io *watcher, int events UNUSED)
{
    struct server_client *client = CONTAINER_OF(watcher, struct server_client, io);
    struct request *request = &client->call.request;
    size_t room = size_min(READ_SIZE, buffer_room(&request->input));
    char *space = buffer_reserve(&request->input, room);
    ssize_t got = space ? read(watcher->fd, space, room) : 0;
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (got <= 0) {
        client_free(client);
        return;
    }
    buffer_commit(&request->input, (size_t)got);
    enum parse_result result = request_advance(request);
    struct error error;
    if (result == PARSE_BAD)
        error_set(&error, "%s", request->fault.detail);
    if (result != PARSE_MORE)
        client_answer(client, request->fault.status, result == PARSE_BAD ? &error : NULL);
}

static void on_accepted(struct acceptor *acceptor, int fd)
{
    struct server *server = CONTAINER_OF(acceptor, struct server, acceptor);
    struct server_client *client = malloc(sizeof *client);
    if (!client) {
        fd_close(&fd);
        return;
    }
    *client = (struct server_client){
        .server = server,
        .io.fd = fd,
        .call = {.status = 200, .content_type = "application/json", .reply = BUFFER(REPLY_MAX)},
        .head = BUFFER(512),
    };
    request_init(&client->call.request, server->spec->body_max);
    list_append(&server->clients, &client->link);
    server->client_count++;
    struct error error;
    if (server->spec->admit && !server->spec->admit(fd, &client->call.uid, &error))
        client_answer(client, 403, &error);
    else
        client_watch(client, on_readable, fd, EV_READ);
}

static bool has_room(const struct acceptor *acceptor)
{
    /*
     * Calls that wait for their job do not count towards the limit, so that a `cut` is always
     * accepted.
     */
    const struct server *server = CONTAINER_OF(acceptor, struct server, acceptor);
    return server->client_count - server->waiting < SERVER_CLIENTS_MAX;
}

struct server *server_new(struct ev_loop *loop, int listener, const struct server_spec *spec,
                          void *owner, struct error *error)
{
    struct server *server = malloc(sizeof *server);
    if (!server) {
        fd_close(&listener);
        error_memory(error);
        return NULL;
    }
    *server = (struct server){.loop = loop, .spec = spec, .owner = owner};
    list_init(&server->clients);
    acceptor_start(&server->acceptor, loop, listener, has_room, on_accepted);
    return server;
}

void server_free(struct server *server)
{
    if (!server)
        return;
    acceptor_stop(&server->acceptor);
    while (server->waiting)
        ev_run(server->loop, EVRUN_ONCE);
    LIST_EACH (link, &server->clients)
        client_free(CONTAINER_OF(link, struct server_client, link));
    free(server);
}

int call_take_connection(struct call *call)
{
    return fd_take(&CONTAINER_OF(call, struct server_client, call)->io.fd);
}

void call_reply(struct call *call, json_t *value)
{
    CLEANUP(pointer_free) char *text = value ? json_to_text(value, JSON_COMPACT) : NULL;
    json_decref(value);
    buffer_add(&call->reply, text_of(text));
    buffer_add_byte(&call->reply, '\n');
    if (!text) {
        struct error error;
        error_memory(&error);
        call_fail(call, 500, &error);
    }
}

void call_fail(struct call *call, unsigned status, const struct error *error)
{
    call->status = status;
    waitgroup_fail(&call->job, error);
}
