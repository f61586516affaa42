#include "proxy/flow/memory.h"

#include "base/clock.h"
#include "netns-setup/confine.h"

#include <linux/sock_diag.h>
#include <malloc.h>
#include <sys/resource.h>
#include <sys/socket.h>

#ifdef __SANITIZE_ADDRESS__
size_t __sanitizer_get_current_allocated_bytes(void);
#endif

/* Buffers come and go with every read: keep this much freed memory rather than ask for it again. */
#define HEAP_KEPT (4 * 1024 * 1024)
#define HEAP_MEASURE_US 10000
#define TRIM_INTERVAL_US 1000000
#define MEASURE_SECONDS 0.05
#define MEASURE_SECONDS_PER_SOCKET 50e-6
#define SMALL_BUFFER (64 * 1024)
#define FLOWS_ASSURED 8192
#define OTHER_DESCRIPTORS 1024
/* Libraries, and the old and the new images of a policy during a reload. */
#define OTHER_MAPPINGS ((uint64_t)1 << 30)

static uint64_t measure_socket(struct conn *conn, bool must_shrink)
{
    const int small = SMALL_BUFFER;
    uint32_t info[SK_MEMINFO_VARS] = {0};
    socklen_t size = sizeof info;
    (void)getsockopt(conn->io.fd, SOL_SOCKET, SO_MEMINFO, info, &size);
    /* Setting the size ends the kernel's tuning, which would raise it to several MiB. */
    if (must_shrink && info[SK_MEMINFO_RCVBUF] > 2 * SMALL_BUFFER)
        (void)setsockopt(conn->io.fd, SOL_SOCKET, SO_RCVBUF, &small, sizeof small);
    return (uint64_t)info[SK_MEMINFO_RMEM_ALLOC] + info[SK_MEMINFO_WMEM_QUEUED];
}

/* Buffers fill only behind a peer that is not reading, so they are measured only then. */
static void on_measure(struct ev_loop *loop, ev_timer *timer, int events UNUSED)
{
    struct memory_use *memory = CONTAINER_OF(timer, struct memory_use, measure);
    bool must_shrink = memory->socket_buffers > memory->limit / 2;
    bool is_stalled = false;
    size_t count = 0;
    memory->socket_buffers = 0;
    LIST_EACH (link, &memory->conns.all) {
        struct conn *conn = CONTAINER_OF(link, struct conn, link);
        uint64_t held = measure_socket(conn, must_shrink);
        is_stalled |= conn->blocked || conn->paused;
        count++;
        if (held > SMALL_BUFFER && (memory->socket_buffers + held) / 2 > memory->limit)
            conn_fail(conn);
        else
            memory->socket_buffers += held;
    }
    bool is_high = memory->socket_buffers > memory->limit / 2;
    timer->repeat =
        is_stalled || is_high ? MEASURE_SECONDS + (double)count * MEASURE_SECONDS_PER_SOCKET : 0;
    ev_timer_again(loop, timer);
    timer->repeat = MEASURE_SECONDS;
}

void memory_init(struct memory_use *memory)
{
    *memory = (struct memory_use){.conns.on_stall = &memory->measure};
    list_init(&memory->conns.all);
    ev_timer_init(&memory->measure, on_measure, 0, MEASURE_SECONDS);
    (void)mallopt(M_TRIM_THRESHOLD, HEAP_KEPT);
    (void)mallopt(M_MMAP_THRESHOLD, HEAP_KEPT / 4);
}

bool memory_set_limit(struct memory_use *memory, const struct policy_limits *limits,
                      struct error *error)
{
    struct rlimit data = {RLIM_INFINITY, RLIM_INFINITY};
    if (getrlimit(RLIMIT_DATA, &data) != 0)
        return error_system(error, "cannot read the limit on memory");
    bool is_first = memory->limit == 0;
    memory->limit = size_min(limits->memory, data.rlim_max / 2);
    /* Each descriptor can hold buffers. A later, lower limit must leave the open ones usable. */
    uint64_t flows = limits->connections > FLOWS_ASSURED ? limits->connections : FLOWS_ASSURED;
    if (is_first && flows < RLIM_INFINITY / 4 &&
        !confine_lower_limit(RLIMIT_NOFILE, 2 * flows + OTHER_DESCRIPTORS, error))
        return false;
    if (CONFINE_INSTRUMENTED || memory->limit >= RLIM_INFINITY / 4)
        return true;
    /* RLIMIT_DATA counts neither stacks nor page tables. */
    return confine_lower_limit(RLIMIT_DATA, 2 * memory->limit, error) &&
           confine_lower_limit(RLIMIT_AS, 2 * memory->limit + OTHER_MAPPINGS, error);
}

void memory_trim(struct memory_use *memory)
{
    memory->trimmed_us = clock_monotonic_us();
    malloc_trim(0);
}

static void measure_heap(struct memory_use *memory, uint64_t now)
{
    memory->heap_measured_us = now;
#ifdef __SANITIZE_ADDRESS__
    memory->heap = __sanitizer_get_current_allocated_bytes();
#else
    struct mallinfo2 info = mallinfo2();
    memory->heap = info.uordblks + info.hblkhd;
    if (info.fordblks > 4 * HEAP_KEPT && now - memory->trimmed_us >= TRIM_INTERVAL_US)
        memory_trim(memory);
#endif
}

bool memory_has_room(struct memory_use *memory, size_t more)
{
    uint64_t now = clock_monotonic_us();
    if (more || now - memory->heap_measured_us >= HEAP_MEASURE_US)
        measure_heap(memory, now);
    return memory->heap + memory->socket_buffers + more < memory->limit;
}
