/*
 * Pipes for splice(), lent only while bytes are in flight. There are few of them, because past
 * an unprivileged user's quota the kernel silently makes every new pipe tiny, the workload's too.
 */
#pragma once

#include "base/common.h"

#define PIPES_MAX 2
#define PIPE_SIZE ((size_t)1024 * 1024)

struct pipe {
    int fds[2];
    bool open, lent;
    bool is_small; /* it holds less than PIPE_SIZE */
    size_t held;   /* bytes inside */
};

/* Start it zeroed. */
struct pipes {
    struct pipe all[PIPES_MAX];
};

/* An empty pipe, or NULL if there is none to be had. */
MUST_USE struct pipe *pipes_borrow(struct pipes *pipes);
/* Are all of them lent? */
bool pipes_are_exhausted(const struct pipes *pipes);
/* One that still holds bytes is closed, so that they can reach nobody else. Takes NULL. */
void pipe_return(struct pipe *pipe);
void pipes_close_unused(struct pipes *pipes);
