/*
 * What the models share. A model drives real modules with a script, two bytes for each event, and
 * checks what must hold after any sequence of events. A breach ends the process.
 *
 * This file replaces the clocks and libev's timers, so that time passes only when a script says
 * so. Include it in one file of a program.
 */
#pragma once

#include "base/clock.h"
#include "base/cursor.h"
#include "ipc/channel.h"
#include "rules/eval.h"
#include "rules/policy.h"

#include <fcntl.h>
#include <sys/socket.h>

#define EVENTS_MAX 200
#define TIMERS_MAX 1024
/* In an event's first byte: the next event follows before the event loop has run. */
#define AT_ONCE 0x80
/* A public address. It is only ever data, as no model has a socket that could reach it. */
#define PUBLIC_ADDRESS 0xc0af3082
#define PUBLIC_ADDRESS_TEXT "192.175.48.130"
#define INTERNAL_ADDRESS 0x0a4d0082

static struct {
    uint64_t now_us;
    size_t count;
    struct {
        ev_timer *timer;
        uint64_t due_us;
    } timers[TIMERS_MAX];
} simulated = {.now_us = 1000000};

uint64_t clock_monotonic_us(void)
{
    return simulated.now_us;
}

uint64_t clock_boot_ms(void)
{
    return simulated.now_us / 1000;
}

uint64_t clock_wall_ms(void)
{
    return simulated.now_us / 1000;
}

void ev_timer_stop(struct ev_loop *loop UNUSED, ev_timer *w)
{
    for (size_t i = 0; i < simulated.count; i++)
        if (simulated.timers[i].timer == w)
            simulated.timers[i] = simulated.timers[--simulated.count];
    w->active = 0;
}

void ev_timer_again(struct ev_loop *loop, ev_timer *w)
{
    ev_timer_stop(loop, w);
    if (w->repeat == 0)
        return;
    INVARIANT(simulated.count < TIMERS_MAX);
    simulated.timers[simulated.count].timer = w;
    simulated.timers[simulated.count++].due_us = simulated.now_us + (uint64_t)(w->repeat * 1e6) + 1;
    w->active = 1;
}

/* Fires each timer that becomes due, once. */
static inline void pass_time(struct ev_loop *loop, unsigned seconds)
{
    simulated.now_us += seconds * 1000000ULL + 100000;
    for (size_t i = 0; i < simulated.count;) {
        ev_timer *timer = simulated.timers[i].timer;
        if (simulated.timers[i++].due_us > simulated.now_us)
            continue;
        ev_timer_again(loop, timer);
        ev_cb(timer)(loop, timer, EV_TIMER);
        i = 0;
    }
}

struct script_event {
    unsigned kind;
    uint8_t argument;
    bool at_once;
};

static inline bool script_next(struct cursor *script, unsigned kinds, struct script_event *event)
{
    struct text bytes;
    if (!cursor_bytes(script, 2, &bytes))
        return false;
    uint8_t first = (uint8_t)bytes.data[0];
    *event =
        (struct script_event){(first % AT_ONCE) % kinds, (uint8_t)bytes.data[1], first >= AT_ONCE};
    return true;
}

static inline struct cursor script_open(struct text script)
{
    simulated.count = 0;
    return cursor_over(text_head(script, 2 * EVENTS_MAX));
}

/* `texts` ends in NULL. The first call parses all of them, and they are kept. */
static inline struct policy *cached_policy(const char *const *texts, size_t index)
{
    static struct policy *policies[8];
    for (size_t i = 0; texts[i]; i++) {
        INVARIANT(i < ARRAY_LENGTH(policies));
        if (!policies[i])
            policies[i] = policy_parse(text_of(texts[i]), &(struct error){0});
    }
    INVARIANT(policies[index]);
    return policies[index];
}

static inline struct host host_of(const char *name)
{
    struct host host;
    INVARIANT(host_parse(text_of(name), &host));
    return host;
}

/* Returns one end of a new local stream, and the other in *peer. */
static inline int stream_pair(int *peer)
{
    int fds[2];
    INVARIANT(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, fds) == 0);
    *peer = fds[1];
    return fds[0];
}

/* A leak shows among the lowest numbers, as those are given out first. */
static inline size_t count_descriptors(void)
{
    size_t count = 0;
    for (int fd = 0; fd < 48; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

static inline void receive_all(struct channel *channel)
{
    while (channel_receive(channel, 0))
        continue;
}
