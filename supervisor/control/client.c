#include "supervisor/control/client.h"

#include "base/json.h"
#include "supervisor/control/server.h"
#include "supervisor/control/socket.h"
#include "supervisor/json_util.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#define STOPPED_CHECK_MS 100
#define READ_SIZE (64 * 1024)

static bool compose(const struct control_call *call, struct buffer *out)
{
    CLEANUP(string_wipe) char *body = call->body ? json_to_text(call->body, JSON_COMPACT) : NULL;
    buffer_format(out,
                  "%s /v1%s%s%s HTTP/1.1\r\nHost: postern\r\nContent-Type: application/json\r\n"
                  "Content-Length: %zu\r\n\r\n",
                  call->method, call->name ? "/sandboxes/" : "", call->name ? call->name : "",
                  call->path, text_of(body).length);
    buffer_add(out, text_of(body));
    return !out->failed && (body || !call->body);
}

/* Waits up to CLIENT_WAIT_SECONDS for `events`. Fails with EINPROGRESS if the peer is stopped. */
static bool await_peer(int fd, short events)
{
    for (int waited = 0; waited < CLIENT_WAIT_SECONDS * 1000; waited += STOPPED_CHECK_MS) {
        if (poll(&(struct pollfd){.fd = fd, .events = events}, 1, STOPPED_CHECK_MS) > 0)
            return true;
        if (control_socket_peer_stopped(fd)) {
            errno = EINPROGRESS;
            return false;
        }
    }
    errno = ETIMEDOUT;
    return false;
}

/* Consumes `request` as it is sent. False if the peer is stopped. */
static bool send_request(int fd, struct text *request)
{
    for (bool first = true; request->length; first = false) {
        if (!await_peer(fd, POLLOUT))
            return errno != EINPROGRESS;
        /*
         * The server may refuse and close before the whole request is sent, so a failed send is
         * ignored and the reply is read.
         */
        ssize_t sent = control_socket_send(fd, *request, first);
        if (sent <= 0)
            break;
        *request = text_skip(*request, (size_t)sent);
    }
    return true;
}

/* False if the peer is stopped. */
static bool read_reply(int fd, struct buffer *reply)
{
    if (!await_peer(fd, POLLIN))
        return errno != EINPROGRESS;
    char *space;
    for (ssize_t got;
         (space = buffer_reserve(reply, READ_SIZE)) && (got = read(fd, space, READ_SIZE)) > 0;)
        buffer_commit(reply, (size_t)got);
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

static void describe_stopped(const struct path *socket, bool will_act, struct error *error)
{
    error_set(error, "Postern at %s is stopped%s", socket->text,
              will_act ? ", and will act on this when it is continued (fg, or kill -CONT)"
                       : "; continue it (fg, or kill -CONT) and try again");
    error->number = EINPROGRESS;
}

int control_send(const struct path *socket, const struct control_call *call, struct error *error)
{
    CLEANUP(buffer_wipe) struct buffer request = BUFFER(REPLY_MAX);
    if (!compose(call, &request)) {
        error_memory(error);
        return -1;
    }
    CLEANUP(fd_close) int fd = control_socket_connect(socket, CLIENT_WAIT_SECONDS, error);
    struct text unsent = buffer_text(&request);
    if (fd < 0 || send_request(fd, &unsent))
        return fd_take(&fd);
    describe_stopped(socket, false, error);
    return -1;
}

json_t *control_receive(int fd, const struct path *socket, const struct control_call *call,
                        struct error *error)
{
    CLEANUP(buffer_free) struct buffer reply = BUFFER(REPLY_MAX);
    if (!read_reply(fd, &reply)) {
        describe_stopped(socket, strcmp(call->method, "GET") != 0, error);
        return NULL;
    }
    unsigned status = 0;
    CLEANUP(json_release) json_t *answer = parse_reply(buffer_text(&reply), &status, error);
    /*
     * `reload` and `grant --save` read or write what these members name. Root must not do that for
     * another user's daemon.
     */
    if (!control_socket_peer_trusted(fd)) {
        (void)json_object_del(answer, "sources");
        (void)json_object_del(answer, "variables");
        (void)json_object_del(answer, "policy_file");
    }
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

json_t *control_ask(const struct path *socket, const struct control_call *call, struct error *error)
{
    CLEANUP(fd_close) int fd = control_send(socket, call, error);
    return fd < 0 ? NULL : control_receive(fd, socket, call, error);
}
