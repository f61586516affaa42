/*
 * A worker's lines on their way to the log. They are written together, once a round, and whatever
 * they allow waits for that: no byte reaches an origin before its record has reached the log.
 */
#pragma once

#include "audit/sink.h"
#include "proxy/loop/sched.h"

struct journal {
    struct ev_loop *loop;
    struct sink sink;
    struct buffer lines;
    uint64_t written; /* bytes, since the worker began */
    bool urgent;      /* set this to have `lines` written at the end of the round */
    int error;        /* of the last write */
    uint64_t stalled_us;
    struct list waiting;
    ev_io writable;
    ev_timer later;
    /* Told when the log stops taking lines, with the error number, and with 0 when it recovers. */
    void (*changed)(struct journal *journal, int error);
    int told;
};

enum journal_progress {
    JOURNAL_FAILED,
    JOURNAL_PENDING,
    JOURNAL_WRITTEN,
};

void journal_init(struct journal *journal, struct ev_loop *loop,
                  void (*changed)(struct journal *, int));
/* Owns `fd`. Lines that the previous log has not taken go to this one. */
void journal_open(struct journal *journal, int fd);
void journal_close(struct journal *journal);

/* False while the log cannot be written or is far behind: then nothing new may be allowed. */
bool journal_is_open(const struct journal *journal);
/* Stands for every line so far. */
uint64_t journal_mark(const struct journal *journal);
/* While this says JOURNAL_PENDING, `task` will be scheduled when it is worth asking again. */
MUST_USE enum journal_progress journal_await(struct journal *journal, uint64_t mark,
                                             struct task *task);

/* At the end of each round. Lines that are not urgent may wait a moment for some that are. */
void journal_round(struct journal *journal);
/* Writes everything now, and gives a reader that has only just stalled a second to catch up. */
void journal_settle(struct journal *journal);
