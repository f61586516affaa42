/*
 * Keeps a proxy to limits.memory, which covers its heap and its sockets' buffers in the kernel.
 *
 *   past half the limit, in socket buffers    they stop growing
 *   past the limit, in all                    new connections and requests are refused
 *   past twice the limit, in either           allocations fail, or stalled connections are reset
 */
#pragma once

#include "base/error.h"
#include "proxy/flow/conn.h"
#include "rules/policy.h"

#define MEMORY_USED_UP "limits.memory is used up"

struct memory_use {
    uint64_t limit;
    struct conn_set conns;
    ev_timer measure;
    uint64_t heap, socket_buffers;
    uint64_t heap_measured_us, trimmed_us;
};

void memory_init(struct memory_use *memory);
/* The kernel's limits can only be lowered, so higher ones take effect in the next process. */
MUST_USE bool memory_set_limit(struct memory_use *memory, const struct policy_limits *limits,
                               struct error *error);
/* May it take `more` bytes for new work? */
MUST_USE bool memory_has_room(struct memory_use *memory, size_t more);
/* Returns freed memory to the kernel. */
void memory_trim(struct memory_use *memory);
