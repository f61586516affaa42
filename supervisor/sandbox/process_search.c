#include "supervisor/sandbox/process_search.h"

#include "base/clock.h"
#include "supervisor/sandbox/monitoring.h"

#include <time.h>

#define SCAN_US 200000
#define KEEP_OPEN_SECONDS 1
/* After a first second of CPU time, one sandbox may use 1/10 of a core, and all together 1/4. */
#define CPU_BURST_US 1000000ULL
#define SANDBOX_CPU_DIVISOR 10
#define TOTAL_CPU_DIVISOR 4

static uint64_t thread_cpu_us(void)
{
    struct timespec used = {0};
    (void)clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (uint64_t)used.tv_sec * 1000000 + (uint64_t)used.tv_nsec / 1000;
}

static bool has_budget(const struct sandbox *sandbox)
{
    uint64_t now = clock_monotonic_us();
    return sandbox->search.paid_us < now + CPU_BURST_US * SANDBOX_CPU_DIVISOR &&
           sandbox->supervisor->searches_paid_us < now + CPU_BURST_US * TOTAL_CPU_DIVISOR;
}

static void charge(uint64_t *paid_us, uint64_t cost_us)
{
    uint64_t now = clock_monotonic_us();
    *paid_us = (*paid_us > now ? *paid_us : now) + cost_us;
}

static void answer(struct sandbox *sandbox, const struct process_command *search)
{
    if (!nflog_pump_take_answer(&sandbox->refusals, search))
        monitoring_send(sandbox, &(struct ipc_command){.type = COMMAND_PROCESS, .process = *search},
                        (struct child_call){0});
}

static void on_close(struct ev_loop *loop, ev_timer *timer, int events UNUSED)
{
    ev_timer_stop(loop, timer);
    socket_owners_close(&CONTAINER_OF(timer, struct process_search, close)->owners);
}

static void search_batch(struct sandbox *sandbox, struct process_command *batch, size_t count)
{
    struct process_search *search = &sandbox->search;
    struct supervisor *supervisor = sandbox->supervisor;
    struct error unseen;
    CLEANUP(fd_close)
    int namespace = search->owners.diag ? -1 : sandbox->hooks->open_namespace(sandbox, &unseen);
    uint64_t began = thread_cpu_us();
    ev_timer_stop(supervisor->loop, &search->close);
    {
        BLOCKING_SCOPE; /* only this job uses `owners` while the timer is stopped */
        if (search->owners.diag ||
            (namespace >= 0 && socket_owners_open(&search->owners, namespace, &unseen)))
            socket_owners_find(&search->owners, batch, count, clock_monotonic_us() + SCAN_US);
    }
    ev_timer_init(&search->close, on_close, 0, KEEP_OPEN_SECONDS);
    ev_timer_again(supervisor->loop, &search->close);
    uint64_t used = thread_cpu_us() - began;
    charge(&search->paid_us, used * SANDBOX_CPU_DIVISOR);
    charge(&supervisor->searches_paid_us, used * TOTAL_CPU_DIVISOR);
}

static bool run_searches(struct job *job, struct error *error UNUSED)
{
    struct sandbox *sandbox = CONTAINER_OF(job, struct sandbox, search.job);
    CLEANUP(buffer_free) struct buffer taken = sandbox->search.waiting;
    sandbox->search.waiting = (struct buffer){0};
    struct process_command *batch = (void *)taken.data;
    size_t count = buffer_length(&taken) / sizeof *batch;
    if (sandbox->phase == SANDBOX_RUNNING && has_budget(sandbox))
        search_batch(sandbox, batch, count);
    for (size_t i = 0; i < count; i++)
        answer(sandbox, &batch[i]);
    sandbox_release(sandbox);
    return true;
}

enum programs_mode process_search_mode(const struct sandbox *sandbox)
{
    if (sandbox->kind == SANDBOX_PROXY)
        return PROGRAMS_NONE;
    return sandbox->supervisor->settings->log_programs ? PROGRAMS_ALL : PROGRAMS_UNLESS_ALLOWED;
}

void process_search_add(struct sandbox *sandbox, const struct client_socket *socket)
{
    struct process_search *search = &sandbox->search;
    const struct process_command item = {.socket = *socket};
    size_t before = buffer_length(&search->waiting);
    search->waiting.ceiling = PROCESS_SEARCHES_MAX * sizeof item;
    if (process_search_mode(sandbox) != PROGRAMS_NONE && has_budget(sandbox))
        buffer_add(&search->waiting, (struct text){(const char *)&item, sizeof item});
    if (buffer_length(&search->waiting) == before)
        answer(sandbox, &item);
    else if (!list_linked(&search->job.link))
        job_queue_add(&sandbox_retain(sandbox)->supervisor->searches, &search->job, run_searches);
}

void process_search_free(struct sandbox *sandbox)
{
    if (ev_is_active(&sandbox->search.close))
        on_close(sandbox->supervisor->loop, &sandbox->search.close, 0);
    buffer_free(&sandbox->search.waiting);
}
