#include "proxy/tunnel/relay.h"

#include "proxy/tunnel/hello_guard.h"
#include "proxy/worker.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/socket.h>

/* A read this large marks its direction as bulk. */
#define BULK_LEAST ((size_t)16 * 1024)

struct half {
    struct relay *relay;
    struct flow *flow;
    enum direction direction;
    struct conn *from, *to;
    const char *failure; /* why the flow must end now */
};

static bool half_spend(struct half *half, size_t count)
{
    if (count && !flow_charge_bytes(half->flow, half->direction, count))
        half->failure = "limit";
    return !half->failure;
}

/* With the quota used up, one byte is still read, to tell the end of the stream from more of it. */
static size_t half_appetite(const struct half *half, size_t most)
{
    uint64_t left = quota_left(half->flow->sandbox, half->direction);
    return left == 0 ? 1 : left < most ? (size_t)left : most;
}

/* Returns whether nothing is left waiting for the receiver. */
static bool half_drain(struct half *half)
{
    struct pipe **pipe = &half->relay->pipes[half->direction];
    if (!*pipe)
        return conn_flush(half->to);
    if ((*pipe)->held && !half->to->blocked && !half->to->broken) {
        ssize_t result = splice((*pipe)->fds[0], NULL, half->to->io.fd, NULL, (*pipe)->held,
                                SPLICE_F_MOVE | SPLICE_F_NONBLOCK);
        (*pipe)->held -= conn_note_write(half->to, result, (*pipe)->held);
    }
    if ((*pipe)->held && !half->to->broken)
        return false;
    pipe_return(*pipe);
    *pipe = NULL;
    return true;
}

/* False leaves it to a plain read: splice also stops at urgent data, as if at the end. */
static bool half_splice(struct half *half)
{
    struct pipe *pipe = pipes_borrow(&half->flow->sandbox->worker->pipes);
    if (!pipe)
        return false;
    ssize_t result = splice(half->from->io.fd, NULL, pipe->fds[1], NULL,
                            half_appetite(half, PIPE_SIZE), SPLICE_F_MOVE | SPLICE_F_NONBLOCK);
    if (result == 0 || (result < 0 && (errno == EAGAIN || errno == ENOMEM))) {
        pipe_return(pipe);
        return false;
    }
    pipe->held = conn_note_read(half->from, result);
    half->relay->pipes[half->direction] = pipe;
    if (half_spend(half, pipe->held))
        half_drain(half);
    return true;
}

static void half_copy(struct half *half)
{
    char space[LINK_WINDOW];
    ssize_t result = recv(half->from->io.fd, space, half_appetite(half, sizeof space), 0);
    struct text bytes = {space, conn_note_read(half->from, result)};
    if (half->relay->screen)
        hello_guard_download(half->relay->screen, bytes);
    half->relay->bulk[half->direction] |= bytes.length >= BULK_LEAST;
    if (half_spend(half, bytes.length))
        conn_send(half->to, bytes);
}

/* Sends what the screen has cleared, and returns whether the screen is done. */
static bool half_screen(struct half *half)
{
    struct hello_guard *screen = half->relay->screen;
    conn_fill(half->from, SCREEN_INPUT_MAX);
    struct text input = buffer_text(&half->from->in);
    enum parse_result result = hello_guard_upload(screen, half->flow, input);
    struct text cleared = text_skip(text_head(input, screen->cleared), screen->sent);
    if (result == PARSE_BAD)
        half->failure = "policy";
    if (!half_spend(half, half->failure ? 0 : cleared.length))
        return false;
    conn_send(half->to, cleared);
    screen->sent += cleared.length;
    if (result == PARSE_MORE && half->from->ended && screen->sent < input.length &&
        (half->from->failed || screen->phase == SCREEN_AWAITING_HELLO))
        half->failure = "client-reset";
    if (result == PARSE_MORE && half->to->ended && screen->sent < input.length)
        half->failure = "origin-reset";
    if (result == PARSE_MORE && !(half->from->ended && screen->sent == input.length))
        return false;
    conn_consume(half->from, screen->sent);
    free(screen);
    half->relay->screen = NULL;
    return true;
}

/* Returns whether the sender has ended and all that it sent has been passed on. */
static bool half_step(struct half *half)
{
    struct conn *from = half->from;
    if (!half_drain(half) ||
        (half->direction == UPLOAD && half->relay->screen && !half_screen(half)))
        return false;
    /* What was read before the tunnel was made. */
    size_t early = buffer_length(&from->in);
    if (early && half_spend(half, early)) {
        conn_send(half->to, buffer_text(&from->in));
        conn_consume(from, early);
    }
    if (!half->failure && from->readable && !from->ended && !half->to->broken &&
        !conn_backlog(half->to) && !(half->relay->bulk[half->direction] && half_splice(half)))
        half_copy(half);
    return from->ended && !conn_backlog(half->to) && !half->relay->pipes[half->direction];
}

bool relay_step(struct relay *relay, struct flow *flow)
{
    struct conn *client = &flow->client;
    struct conn *origin = &relay->origin;
    struct half down = {relay, flow, DOWNLOAD, origin, client, NULL};
    struct half up = {relay, flow, UPLOAD, client, origin, NULL};
    bool origin_done = half_step(&down);
    bool client_done = !down.failure && half_step(&up);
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
    if (client_done && (origin_done || flow->sandbox->gone)) {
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
    free(relay->screen);
}
