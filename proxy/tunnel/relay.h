/*
 * Moves a tunnel's bytes both ways. Small pieces are copied; once a direction carries bulk it goes
 * by splice(). Nothing is read while the other side has something left to take, and the end of
 * one direction is passed on only after its last byte.
 */
#pragma once

#include "proxy/flow/flow.h"

struct relay {
    struct conn origin;
    struct hello_guard *guard; /* owned; NULL once it has nothing more to see */
    struct pipe *pipes[2];     /* by enum direction; only while they hold bytes */
    bool bulk[2];
};

/* Ends the flow when both directions have ended or either has failed, and then returns false. */
bool relay_step(struct relay *relay, struct flow *flow);
void relay_free(struct relay *relay, bool reset);
