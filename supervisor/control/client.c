#include "supervisor/control/client.h"

#include "base/json.h"
#include "supervisor/control/server.h"
#include "supervisor/control/socket.h"
#include "supervisor/json_util.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#define STOPPED_CHECK_MS 100
#define READ_SIZE (64 * 1024)

static bool compose(const struct control_call *call, struct buffer *out)
{
    CLEANUP(pointer_free) char *body = call->body ? json_to_text(call->body, JSON_COMPACT) : NULL;
    buffer_format(out,
                  "%s /v1%s%s%s HTTP/1.1\r\nHost: postern\r\nContent-Type: application/json\r\n"
                  "Content-Length: %zu\r\n\r\n",
                  call->method, call->name ? "/sandboxes/" : "", call->name ? call->name : "",
                  call->path, text_of(body).length);
    buffer_add(out, text_of(body));
    return !out->failed && (body || !call->body);
}

/* A refusal may come, and the connection close, before all is sent or read. The reply decides.
 * False if there will be none for now, because the other process is stopped. */
static bool exchange(int fd, struct text request, struct buffer *reply)
{
    ssize_t done;
    while (request.length && (done = send(fd, request.data, request.length, MSG_NOSIGNAL)) > 0)
        request = text_skip(request, (size_t)done);
    struct pollfd answer = {.fd = fd, .events = POLLIN};
    if (poll(&answer, 1, STOPPED_CHECK_MS) == 0 && control_socket_peer_stopped(fd))
        return false;
    char *space;
    while ((space = buffer_reserve(reply, READ_SIZE)) && (done = read(fd, space, READ_SIZE)) > 0)
        buffer_commit(reply, (size_t)done);
    return true;
}

static json_t *parse_reply(struct text reply, unsigned *status, struct error *error)
{
    CLEANUP(message_free) struct message head = {0};
    struct http1_scan scan = {0};
    struct http_fault fault;
    size_t used;
    if (http1_parse_response(&scan, reply, TEXT("GET"), &head, &used, &fault) != PARSE_DONE)
        return NULL;
    *status = head.status;
    return json_parse_object(text_skip(reply, used), error);
}

/* `status` is 0 if there was no answer. */
static int error_number_for(unsigned status)
{
    if (status == 0 || status == 503)
        return EAGAIN;
    return status == 404 ? ESRCH : status == 409 ? EEXIST : 0;
}

json_t *control_ask(const struct path *socket, const struct control_call *call, struct error *error)
{
    CLEANUP(buffer_wipe) struct buffer request = BUFFER(REPLY_MAX);
    CLEANUP(buffer_free) struct buffer reply = BUFFER(REPLY_MAX);
    if (!compose(call, &request)) {
        error_memory(error);
        return NULL;
    }
    CLEANUP(fd_close) int fd = control_socket_connect(socket, CLIENT_WAIT_SECONDS, error);
    if (fd < 0)
        return NULL;
    if (!exchange(fd, buffer_text(&request), &reply)) {
        error_set(error, "Postern at %s is stopped, and will act on this when it is continued",
                  socket->text);
        error->number = EAGAIN;
        return NULL;
    }
    unsigned status = 0;
    CLEANUP(json_release) json_t *answer = parse_reply(buffer_text(&reply), &status, error);
    /* `reload` reads the files named there, and root must not do that for another user's daemon. */
    if (!control_socket_peer_trusted(fd))
        (void)json_object_del(answer, "sources");
    if (answer && status < 400)
        return json_incref(answer);
    const char *why = json_member_string(answer, "error");
    if (why)
        error_set(error, "%s", why);
    else
        error_set(error, "Postern at %s gave no answer; 'postern ls' shows whether it acted",
                  socket->text);
    error->number = error_number_for(status);
    return NULL;
}
