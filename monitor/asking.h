/*
 * A proxy's attempts that wait for a person's answer. The monitor passes each to the supervisor,
 * and only the supervisor's COMMAND_ANSWER approves one. The yes to a connection is good for one
 * socket to that destination, within APPROVAL_SECONDS.
 */
#pragma once

#include "base/list.h"
#include "base/token_bucket.h"
#include "ipc/command.h"

struct monitor_sandbox;

struct asking {
    struct list waits, approvals;
    size_t wait_count, approval_count;
    struct token_bucket rate;
};

void asking_init(struct asking *asking);
/* Answers REQUEST_ASK. */
void asking_serve(struct monitor_sandbox *sandbox, uint32_t id, const struct ask_request *request);
void asking_cancel(struct monitor_sandbox *sandbox, uint32_t id);
void asking_take_answer(struct monitor_sandbox *sandbox, const struct answer_command *answer);

bool asking_is_approved(struct asking *asking, uint64_t flow, const struct destination *to);
/* The flow has got its socket, or has ended. */
void asking_end_approval(struct asking *asking, uint64_t flow);
void asking_end_approvals(struct asking *asking);
