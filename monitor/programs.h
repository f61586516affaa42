/*
 * Which process is behind a record. The monitor cannot read /proc, so it asks the supervisor, and
 * remembers the answers. No verdict depends on one, and nothing waits long for one.
 */
#pragma once

#include "base/hashmap.h"
#include "base/task.h"
#include "base/token_bucket.h"
#include "ipc/command.h"

struct monitor_sandbox;

struct programs {
    enum programs_mode mode;
    struct hashmap by_socket;
    struct list unanswered, answered; /* each oldest first */
    size_t unanswered_count;
    struct token_bucket searches;
};

void programs_init(struct programs *programs, enum programs_mode mode);
/* Forgets every answer. The struct can be used again. */
void programs_clear(struct programs *programs);

/* Should a record with this verdict name its process? */
bool programs_wanted(const struct monitor_sandbox *sandbox, struct verdict verdict);
/*
 * Starts a search for the socket's process, unless there has been one or there are too many.
 * Returns the time, by clock_monotonic_us, until which its answer is worth waiting for; 0 if there
 * is nothing to wait for.
 */
uint64_t programs_search(struct monitor_sandbox *sandbox, const struct client_socket *socket);
void programs_take_answer(struct programs *programs, const struct process_command *answer);
/* NULL if the process is not known. Valid until the next search. */
const struct process_info *programs_get(const struct monitor_sandbox *sandbox,
                                        const struct client_socket *socket);
