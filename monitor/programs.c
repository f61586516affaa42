#include "monitor/programs.h"

#include "base/clock.h"
#include "monitor/sandbox.h"

#include <stdlib.h>

#define REMEMBERED_MAX 2048
#define SEARCHES_PER_SECOND 500
#define SEARCHES_BURST 4000

struct remembered_search {
    struct list link;
    struct client_socket socket;
    uint64_t due_us; /* 0 once it is answered */
    struct process_info process;
};

static struct text socket_key(const struct client_socket *socket)
{
    return (struct text){(const char *)socket, sizeof *socket};
}

static struct remembered_search *first_of(const struct list *searches)
{
    return CONTAINER_OF(searches->next, struct remembered_search, link);
}

void programs_init(struct programs *programs, enum programs_mode mode)
{
    *programs = (struct programs){.mode = mode};
    list_init(&programs->unanswered);
    list_init(&programs->answered);
}

void programs_clear(struct programs *programs)
{
    hashmap_free(&programs->by_socket, free);
    programs_init(programs, programs->mode);
}

bool programs_wanted(const struct monitor_sandbox *sandbox, struct verdict verdict)
{
    enum programs_mode mode = sandbox->programs.mode;
    return mode == PROGRAMS_ALL ||
           (mode == PROGRAMS_UNLESS_ALLOWED && verdict.decision != DECISION_ALLOW);
}

/* While an answer is overdue, the supervisor is stopped or busy, and nothing more waits for it. */
static bool may_search(struct programs *programs, uint64_t now)
{
    return programs->unanswered_count < PROCESS_SEARCHES_MAX &&
           (list_empty(&programs->unanswered) || first_of(&programs->unanswered)->due_us > now) &&
           token_bucket_take(&programs->searches, SEARCHES_PER_SECOND, SEARCHES_BURST);
}

static void forget_oldest(struct programs *programs)
{
    struct remembered_search *oldest = first_of(&programs->answered);
    hashmap_remove(&programs->by_socket, socket_key(&oldest->socket));
    list_remove(&oldest->link);
    free(oldest);
}

uint64_t programs_search(struct monitor_sandbox *sandbox, const struct client_socket *socket)
{
    struct programs *programs = &sandbox->programs;
    struct channel *supervisor = sandbox->monitor->supervisor;
    uint64_t now = clock_monotonic_us();
    struct remembered_search *search = hashmap_get(&programs->by_socket, socket_key(socket));
    if (search)
        return search->due_us > now ? search->due_us : 0;
    if (!socket->protocol || !supervisor || !may_search(programs, now) ||
        !(search = malloc(sizeof *search)))
        return 0;
    if (programs->by_socket.count >= REMEMBERED_MAX)
        forget_oldest(programs);
    *search = (struct remembered_search){.socket = *socket, .due_us = now + PROCESS_WAIT_US};
    struct ipc_report report = {
        .type = REPORT_SEARCH, .handle = sandbox->handle, .socket = *socket};
    if (!ipc_report_send(supervisor, &report) ||
        !hashmap_put(&programs->by_socket, socket_key(&search->socket), search)) {
        free(search);
        return 0;
    }
    list_append(&programs->unanswered, &search->link);
    programs->unanswered_count++;
    return search->due_us;
}

void programs_take_answer(struct programs *programs, const struct process_command *answer)
{
    struct remembered_search *search =
        hashmap_get(&programs->by_socket, socket_key(&answer->socket));
    if (!search || !search->due_us)
        return;
    search->process = answer->process;
    search->due_us = 0;
    list_append(&programs->answered, &search->link);
    programs->unanswered_count--;
}

const struct process_info *programs_get(const struct monitor_sandbox *sandbox,
                                        const struct client_socket *socket)
{
    const struct remembered_search *search =
        hashmap_get(&sandbox->programs.by_socket, socket_key(socket));
    return search && search->process.pid ? &search->process : NULL;
}
