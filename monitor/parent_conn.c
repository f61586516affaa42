#include "monitor/parent_conn.h"

#include "ipc/channel.h"
#include "wire/http/parent_proxy.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#define PARENT_REPLY_MAX (16 * 1024)

void parent_conn_init(struct parent_conn *conn, struct socket_watcher *sockets, struct task *owner)
{
    *conn = (struct parent_conn){.out = BUFFER(CHANNEL_MESSAGE_MAX),
                                 .in = BUFFER(PARENT_REPLY_MAX),
                                 .sockets = sockets,
                                 .owner = owner};
}

void parent_conn_reset(struct parent_conn *conn)
{
    socket_watch_stop(&conn->watch);
    buffer_wipe(&conn->out);
    buffer_free(&conn->in);
}

static enum parse_result wait_for(struct parent_conn *conn, int fd, uint32_t events)
{
    return socket_watch_start(&conn->watch, conn->sockets, fd, events, conn->owner) ? PARSE_MORE
                                                                                    : PARSE_BAD;
}

enum parse_result parent_conn_send(struct parent_conn *conn, int fd)
{
    errno = ENOMEM;
    while (!conn->out.failed && buffer_length(&conn->out)) {
        struct text bytes = buffer_text(&conn->out);
        ssize_t sent = send(fd, bytes.data, bytes.length, MSG_NOSIGNAL);
        if (sent < 0)
            return errno == EAGAIN ? wait_for(conn, fd, EPOLLOUT) : PARSE_BAD;
        buffer_consume(&conn->out, (size_t)sent);
    }
    return conn->out.failed ? PARSE_BAD : PARSE_DONE;
}

enum parse_result parent_conn_read_reply(struct parent_conn *conn, int fd, unsigned *status)
{
    size_t before = buffer_length(&conn->in), used = 0;
    size_t room = buffer_room(&conn->in);
    char *space = room ? buffer_reserve(&conn->in, room) : NULL;
    ssize_t got = space ? recv(fd, space, room, MSG_PEEK) : 0;
    if (got <= 0)
        return got < 0 && errno == EAGAIN ? wait_for(conn, fd, EPOLLIN) : PARSE_BAD;
    buffer_commit(&conn->in, (size_t)got);
    enum parse_result result = parent_parse_reply(buffer_text(&conn->in), &used, status);
    size_t wanted = result == PARSE_DONE ? used - before : (size_t)got;
    if (result == PARSE_BAD || recv(fd, space, wanted, 0) != (ssize_t)wanted)
        return PARSE_BAD;
    if (result == PARSE_MORE)
        return wait_for(conn, fd, EPOLLIN);
    socket_watch_stop(&conn->watch);
    return PARSE_DONE;
}
