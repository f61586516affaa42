#include "proxy/tunnel/relay.h"

#include "proxy/tunnel/hello_guard.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

struct relay_dir {
    struct relay *relay;
    struct flow *flow;
    enum direction direction;
    struct conn *from, *to;
    const char *failure; /* why the flow must end now */
};

static bool direction_release(struct relay_dir *dir, size_t count)
{
    if (count && !flow_release_bytes(dir->flow, dir->direction, count))
        dir->failure = "limit";
    return !dir->failure;
}

/* With the quota used up, one byte is still read, to tell the end of the stream from more of it. */
static size_t read_budget(const struct relay_dir *dir, size_t most)
{
    uint64_t left = proxy_bytes_left(flow_proxy(dir->flow), dir->direction);
    return left == 0 ? 1 : left < most ? (size_t)left : most;
}

/* Returns whether nothing is left waiting for the receiver. */
static bool direction_drain(struct relay_dir *dir)
{
    struct pipe **pipe = &dir->relay->pipes[dir->direction];
    if (!*pipe)
        return conn_flush(dir->to);
    if ((*pipe)->held && !dir->to->blocked && !dir->to->broken) {
        ssize_t result = splice((*pipe)->fds[0], NULL, dir->to->io.fd, NULL, (*pipe)->held,
                                SPLICE_F_MOVE | SPLICE_F_NONBLOCK);
        (*pipe)->held -= conn_note_write(dir->to, result, (*pipe)->held);
    }
    if ((*pipe)->held && !dir->to->broken)
        return false;
    pipe_return(*pipe);
    *pipe = NULL;
    return true;
}

/* Moves what the receiver has not taken to its queue. */
static void direction_give_up_pipe(struct relay_dir *dir)
{
    struct pipe **pipe = &dir->relay->pipes[dir->direction];
    size_t held = (*pipe)->held;
    char *space = buffer_reserve(&dir->to->out, held);
    if (space && read((*pipe)->fds[0], space, held) == (ssize_t)held) {
        buffer_commit(&dir->to->out, held);
        (*pipe)->held = 0;
    } else {
        dir->failure = "limit";
    }
    pipe_return(*pipe);
    *pipe = NULL;
}

/* False leaves it to a plain read: splice also stops at urgent data, as if at the end. */
static bool direction_splice(struct relay_dir *dir)
{
    struct pipes *pipes = &flow_proxy(dir->flow)->pipes;
    struct pipe *pipe = pipes_borrow(pipes);
    if (!pipe)
        return false;
    /* A slow receiver never keeps the last pipe, or every other tunnel would have to copy. */
    bool is_last = pipes_are_exhausted(pipes);
    ssize_t result = splice(dir->from->io.fd, NULL, pipe->fds[1], NULL,
                            read_budget(dir, is_last ? CONN_BATCH : PIPE_SIZE),
                            SPLICE_F_MOVE | SPLICE_F_NONBLOCK);
    if (result == 0 || (result < 0 && (errno == EAGAIN || errno == ENOMEM))) {
        pipe_return(pipe);
        return false;
    }
    pipe->held = conn_note_read(dir->from, result);
    if (!pipe->is_small)
        conn_batch_reads(dir->from, pipe->held);
    dir->relay->pipes[dir->direction] = pipe;
    if (direction_release(dir, pipe->held) && !direction_drain(dir) && is_last)
        direction_give_up_pipe(dir);
    return true;
}

static void direction_copy(struct relay_dir *dir)
{
    char space[CONN_WINDOW];
    ssize_t result = recv(dir->from->io.fd, space, read_budget(dir, sizeof space), 0);
    struct text bytes = {space, conn_note_read(dir->from, result)};
    if (dir->relay->guard)
        hello_guard_download(dir->relay->guard, bytes);
    dir->relay->bulk[dir->direction] |= bytes.length >= CONN_BULK_LEAST;
    if (direction_release(dir, bytes.length))
        conn_send(dir->to, bytes);
}

/* Sends what the guard has cleared, and returns whether the guard is done. */
static bool direction_guard(struct relay_dir *dir)
{
    struct hello_guard *guard = dir->relay->guard;
    conn_fill(dir->from, GUARD_INPUT_MAX);
    struct text input = buffer_text(&dir->from->in);
    enum parse_result result = hello_guard_upload(guard, dir->flow, input);
    struct text cleared = text_skip(text_head(input, guard->cleared), guard->sent);
    if (result == PARSE_BAD)
        dir->failure = "policy";
    if (!direction_release(dir, dir->failure ? 0 : cleared.length))
        return false;
    conn_send(dir->to, cleared);
    guard->sent += cleared.length;
    if (result == PARSE_MORE && dir->from->ended && guard->sent < input.length &&
        (dir->from->failed || guard->phase == GUARD_AWAITING_HELLO))
        dir->failure = "client-reset";
    if (result == PARSE_MORE && dir->to->ended && guard->sent < input.length)
        dir->failure = "origin-reset";
    if (result == PARSE_MORE && !(dir->from->ended && guard->sent == input.length))
        return false;
    conn_consume(dir->from, guard->sent);
    free(guard);
    dir->relay->guard = NULL;
    return true;
}

/* Returns whether the sender has ended and all that it sent has been passed on. */
static bool direction_step(struct relay_dir *dir)
{
    struct conn *from = dir->from;
    if (!direction_drain(dir) ||
        (dir->direction == UPLOAD && dir->relay->guard && !direction_guard(dir)))
        return false;
    /* What was read before the tunnel was made. */
    size_t early = buffer_length(&from->in);
    if (early && direction_release(dir, early)) {
        conn_send(dir->to, buffer_text(&from->in));
        conn_consume(from, early);
    }
    if (!dir->failure && from->readable && !from->ended && !dir->to->broken &&
        !conn_backlog(dir->to) && !(dir->relay->bulk[dir->direction] && direction_splice(dir)))
        direction_copy(dir);
    return from->ended && !conn_backlog(dir->to) && !dir->relay->pipes[dir->direction];
}

bool relay_step(struct relay *relay, struct flow *flow)
{
    struct conn *client = flow_client(flow);
    struct conn *origin = &relay->origin;
    struct relay_dir down = {relay, flow, DOWNLOAD, origin, client, NULL};
    struct relay_dir up = {relay, flow, UPLOAD, client, origin, NULL};
    bool origin_done = direction_step(&down);
    bool client_done = !down.failure && direction_step(&up);
    const char *failure = down.failure ? down.failure : up.failure;
    /* A peer that has failed is read on while the other takes it: its last words may say why. */
    if (!failure && (origin_done || client->blocked) && (origin->failed || origin->broken))
        failure = "origin-reset";
    if (!failure && (client_done || origin->blocked) &&
        (client->failed || (client->broken && !origin_done)))
        failure = "client-reset";
    if (failure) {
        flow_abort(flow, failure);
        return false;
    }
    if (client_done && (origin_done || flow_proxy(flow)->workload_gone)) {
        flow_close(flow, "done");
        return false;
    }
    if (client_done)
        conn_finish(origin, false);
    if (origin_done)
        conn_finish(client, false);
    return true;
}

void relay_free(struct relay *relay, bool reset)
{
    conn_close(&relay->origin, reset);
    pipe_return(relay->pipes[UPLOAD]);
    pipe_return(relay->pipes[DOWNLOAD]);
    free(relay->guard);
}
