/*
 * A sandbox's questions: what its attempts need a person's yes for. A question is known by the
 * narrowest rule that would allow the attempt, which is worked out here, so repeats share one.
 *
 *   PENDING ── deny ──► DENIED      later attempts are refused, for as long as the sandbox lasts
 *           ── once ──► ONCE ─► SPENT   ONCE waits for a retry, if no attempt was waiting
 *           ── run, always ──► GRANTING ─► SPENT, or APPROVED where a grant would not do
 *
 * Nothing here outlasts the supervisor, but for the grants.
 */
#pragma once

#include "base/hashmap.h"
#include "base/task.h"
#include "base/token_bucket.h"
#include "ipc/command.h"
#include "supervisor/waitgroup.h"

#include <jansson.h>
#include <sys/types.h>

#define ASK_TIMEOUT_DEFAULT 60
#define QUESTIONS_PENDING_MAX 64
/* With those that have been answered and are remembered. */
#define QUESTIONS_MAX 1024

struct sandbox;
struct supervisor;

enum answer {
    ANSWER_DENY,
    ANSWER_ONCE,
    ANSWER_RUN,
    ANSWER_ALWAYS,
};

struct questions {
    struct list all; /* oldest first */
    struct hashmap by_rule, waits;
    struct token_bucket rate;
    unsigned pending, commands;
};

/* Takes "once", "run", "always" or "deny". */
MUST_USE bool answer_parse(struct text word, enum answer *answer);

void questions_init(struct sandbox *sandbox);
/* Forgets every question and answer. */
void questions_clear(struct sandbox *sandbox);

/* Takes REPORT_ASK and REPORT_WAIT_ENDED, and trusts neither. */
void questions_on_report(struct sandbox *sandbox, const struct ipc_report *report);
/* The monitor has gone, and with it every attempt that waited. */
void questions_drop_waits(struct sandbox *sandbox);
/* After the monitor has been sent a policy or a cut: withdraws the questions that no longer arise.
 */
void questions_review(struct sandbox *sandbox);
/* Has a connection to `to` just had a yes? */
bool questions_have_approved(struct sandbox *sandbox, const struct destination *to);

/* The supervisor's `start_ask_commands` task. */
void questions_start_commands(struct task *task);

/* The pending questions of every sandbox, oldest first. NULL for want of memory. */
MUST_USE json_t *questions_list(const struct supervisor *supervisor);
/*
 * Answers for the user `uid`, and holds `job` until the answer is in force. By then *outcome, which
 * the caller releases, says what was done. Fails with ESRCH if no such question is pending.
 */
MUST_USE bool questions_answer(struct sandbox *sandbox, const char *id, enum answer answer,
                               uid_t uid, struct waitgroup *job, json_t **outcome,
                               struct error *error);
