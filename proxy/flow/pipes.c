#include "proxy/flow/pipes.h"

#include <fcntl.h>
#include <unistd.h>

/* With less, as over the quota, copying is quicker. */
#define PIPE_SIZE_LEAST (64 * 1024)

static void pipe_close(struct pipe *pipe)
{
    if (pipe->open) {
        fd_close(&pipe->fds[0]);
        fd_close(&pipe->fds[1]);
    }
    *pipe = (struct pipe){0};
}

static bool pipe_open(struct pipe *pipe)
{
    pipe->open = pipe2(pipe->fds, O_NONBLOCK | O_CLOEXEC) == 0;
    pipe->is_small = pipe->open && fcntl(pipe->fds[0], F_SETPIPE_SZ, (int)PIPE_SIZE) < 0;
    if (pipe->is_small && fcntl(pipe->fds[0], F_GETPIPE_SZ) < PIPE_SIZE_LEAST)
        pipe_close(pipe);
    return pipe->open;
}

struct pipe *pipes_borrow(struct pipes *pipes)
{
    for (size_t i = 0; i < PIPES_MAX; i++) {
        struct pipe *pipe = &pipes->all[i];
        if (pipe->lent)
            continue;
        pipe->lent = pipe->open || pipe_open(pipe);
        return pipe->lent ? pipe : NULL;
    }
    return NULL;
}

bool pipes_are_exhausted(const struct pipes *pipes)
{
    for (size_t i = 0; i < PIPES_MAX; i++)
        if (!pipes->all[i].lent)
            return false;
    return true;
}

void pipe_return(struct pipe *pipe)
{
    if (pipe && pipe->held)
        pipe_close(pipe);
    else if (pipe)
        pipe->lent = false;
}

void pipes_close_unused(struct pipes *pipes)
{
    for (size_t i = 0; i < PIPES_MAX; i++)
        if (!pipes->all[i].lent)
            pipe_close(&pipes->all[i]);
}
