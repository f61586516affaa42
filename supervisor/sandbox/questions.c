#include "supervisor/sandbox/questions.h"

#include "audit/learn/save.h"
#include "audit/rfc3339.h"
#include "base/clock.h"
#include "base/random.h"
#include "rules/gates.h"
#include "rules/rule.h"
#include "rules/suggest.h"
#include "supervisor/host/ask_command.h"
#include "supervisor/json_util.h"
#include "supervisor/sandbox/changes.h"
#include "supervisor/sandbox/grant_key.h"
#include "supervisor/sandbox/monitoring.h"
#include "supervisor/warn_nonblock.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define QUESTION_ID_LENGTH 16
#define QUESTIONS_PER_SECOND 10
/* How long a `once` that found no attempt waiting is kept for the retry. */
#define ONCE_KEPT_SECONDS 300
#define COMMANDS_PER_SANDBOX_MAX 8
#define COMMANDS_MAX 64

enum question_state {
    QUESTION_PENDING,
    QUESTION_GRANTING,
    QUESTION_DENIED,
    QUESTION_APPROVED,
    QUESTION_ONCE,
    QUESTION_SPENT, /* kept only so that the approved connections can get a leaf */
};

struct question {
    struct list link;
    struct list pending_link; /* on the supervisor's `questions` */
    struct sandbox *sandbox;
    enum question_state state;
    char id[QUESTION_ID_LENGTH + 1];
    struct ask_request attempt;  /* the first; its texts are in `strings` */
    struct process_info process; /* behind the attempt that posed it */
    uint64_t asked_ms, changed_us, approved_us;
    struct list waits;
    struct ask_command_run *command;
    enum reason reason; /* by the present policy, while it is pending */
    json_t *ask_rule;   /* likewise; or NULL */
    const char *rule;
    char strings[];
};

struct question_wait {
    struct list link;
    struct question *question;
    uint64_t number;
    struct process_info process;
    ev_timer timeout;
};

/* An answer of `run` or `always`, which changes the policy. */
struct lasting_answer {
    struct job job;
    struct sandbox *sandbox;
    char id[QUESTION_ID_LENGTH + 1];
    enum answer answer;
    uid_t uid;
    struct waitgroup *waiter;
    json_t *outcome;
};

static const char *const answer_names[] = {"deny", "once", "run", "always"};

bool answer_parse(struct text word, enum answer *answer)
{
    for (*answer = ANSWER_ALWAYS; *answer > ANSWER_DENY; (*answer)--)
        if (text_equal(word, text_of(answer_names[*answer])))
            return true;
    return text_equal(word, text_of(answer_names[ANSWER_DENY]));
}

static struct question *question_at(const struct list *link)
{
    return CONTAINER_OF(link, struct question, link);
}

static struct text wait_key(const uint64_t *number)
{
    return (struct text){(const char *)number, sizeof *number};
}

static bool is_older(uint64_t time_us, uint64_t seconds)
{
    return clock_monotonic_us() - time_us > seconds * 1000000;
}

static void send_outcome(struct sandbox *sandbox, uint64_t wait, enum wait_outcome outcome,
                         const char *detail)
{
    monitoring_send(
        sandbox, &(struct ipc_command){.type = COMMAND_ANSWER, .answer = {wait, outcome, detail}},
        (struct child_call){0});
}

static void wait_free(struct question_wait *wait)
{
    struct sandbox *sandbox = wait->question->sandbox;
    ev_timer_stop(sandbox->supervisor->loop, &wait->timeout);
    hashmap_remove(&sandbox->questions.waits, wait_key(&wait->number));
    list_remove(&wait->link);
    free(wait);
}

static void wait_end(struct question_wait *wait, enum wait_outcome outcome, const char *detail)
{
    if (outcome == WAIT_APPROVED)
        wait->question->approved_us = clock_monotonic_us();
    send_outcome(wait->question->sandbox, wait->number, outcome, detail);
    wait_free(wait);
}

static void end_waits(struct question *question, enum wait_outcome outcome, const char *detail)
{
    LIST_EACH (link, &question->waits)
        wait_end(CONTAINER_OF(link, struct question_wait, link), outcome, detail);
}

static void on_timeout(struct ev_loop *loop UNUSED, ev_timer *timer, int events UNUSED)
{
    wait_end(CONTAINER_OF(timer, struct question_wait, timeout), WAIT_REFUSED,
             "nobody answered in time; the question stays in 'postern ask'");
}

static struct question_wait *wait_new(struct question *question, const struct ipc_report *report)
{
    struct supervisor *supervisor = question->sandbox->supervisor;
    struct question_wait *wait = malloc(sizeof *wait);
    if (wait)
        *wait = (struct question_wait){
            .question = question, .number = report->wait, .process = report->process};
    if (!wait || !hashmap_put(&question->sandbox->questions.waits, wait_key(&wait->number), wait)) {
        free(wait);
        return NULL;
    }
    list_append(&question->waits, &wait->link);
    ev_timer_init(&wait->timeout, on_timeout, supervisor->settings->ask_timeout, 0);
    ev_timer_start(supervisor->loop, &wait->timeout);
    return wait;
}

static struct verdict question_verdict(const struct question *question)
{
    return gates_judge_unasked(question->sandbox->stack.policy, &question->attempt.to,
                               ask_request_info(&question->attempt));
}

/* Kept, so that listing the questions costs no verdicts. */
static void note_verdict(struct question *question)
{
    struct verdict verdict = question_verdict(question);
    question->reason = verdict.reason;
    json_replace(&question->ask_rule,
                 verdict.reason == REASON_ASK_RULE ? json_string(verdict.rule) : NULL);
}

static json_t *printable_string(struct text text)
{
    CLEANUP(buffer_free) struct buffer printable = BUFFER(8 * RULE_LENGTH_MAX);
    buffer_add_printable(&printable, text);
    return printable.failed ? NULL : json_lenient_string(buffer_text(&printable));
}

static void put_process(json_t **fields, const struct process_info *process)
{
    struct text names = text_of(process->names);
    if (!names.length)
        return;
    json_t *parents = json_array();
    json_put(fields, "program", printable_string(text_split(&names, ' ')));
    json_put(fields, "pid", json_integer(process->pid));
    json_put(fields, "host_pid", json_integer(process->host_pid));
    while (names.length)
        json_collect(&parents, printable_string(text_split(&names, ' ')));
    json_put(fields, "parents", parents);
}

/* What the log and the API both say of a question. */
static json_t *question_fields(const struct question *question)
{
    const struct destination *to = &question->attempt.to;
    const struct request_info *request = ask_request_info(&question->attempt);
    json_t *fields = json_pack(
        "{ss ss si ss ss ss ss*}", "question", question->id, "host", to->host.text, "port",
        to->port, "proto", protocol_name(to->protocol), "reason", reason_name(question->reason),
        "rule", question->rule, "ask_rule", json_string_value(question->ask_rule));
    put_process(&fields, &question->process);
    if (request) {
        json_put(&fields, "method", printable_string(request->method));
        json_put(&fields, "path", printable_string(request->path));
    }
    return fields;
}

static json_t *question_describe(const struct question *question)
{
    const struct sandbox *sandbox = question->sandbox;
    const char *file = sandbox_policy_file(sandbox);
    json_int_t waiting = 0;
    LIST_EACH (link, &question->waits)
        waiting++;
    json_t *description = question_fields(question);
    json_put(&description, "sandbox", json_string(sandbox->name));
    json_put(&description, "labels", json_incref(sandbox->identity.labels));
    json_put(&description, "time", json_string(rfc3339_format(question->asked_ms).text));
    json_put(&description, "waiting", json_integer(waiting));
    if (file && question->reason != REASON_ASK_RULE)
        json_put(&description, "policy_file", json_string(file));
    return description;
}

json_t *questions_list(const struct supervisor *supervisor)
{
    json_t *list = json_array();
    LIST_EACH (link, &supervisor->questions)
        json_collect(&list, question_describe(CONTAINER_OF(link, struct question, pending_link)));
    return list;
}

static void stop_command(struct question *question)
{
    struct sandbox *sandbox = question->sandbox;
    if (!question->command)
        return;
    ask_command_stop(question->command);
    question->command = NULL;
    sandbox->questions.commands--;
    sandbox->supervisor->ask_commands--;
    task_schedule(&sandbox->supervisor->start_ask_commands);
}

static void set_state(struct question *question, enum question_state state)
{
    struct sandbox *sandbox = question->sandbox;
    sandbox->questions.pending -= list_linked(&question->pending_link);
    list_remove(&question->pending_link);
    stop_command(question);
    question->state = state;
    question->changed_us = clock_monotonic_us();
    if (state != QUESTION_PENDING)
        return;
    sandbox->questions.pending++;
    list_append(&sandbox->supervisor->questions, &question->pending_link);
}

static void question_free(struct question *question)
{
    end_waits(question, WAIT_REFUSED, NULL);
    set_state(question, QUESTION_SPENT);
    hashmap_remove(&question->sandbox->questions.by_rule, text_of(question->rule));
    list_remove(&question->link);
    json_decref(question->ask_rule);
    free(question);
}

/* Each time under a new id, so that one answer is never taken for two. */
static void pose(struct question *question)
{
    struct sandbox *sandbox = question->sandbox;
    random_hex(question->id, sizeof question->id);
    question->asked_ms = clock_wall_ms();
    if (!list_empty(&question->waits))
        question->process = CONTAINER_OF(question->waits.next, struct question_wait, link)->process;
    note_verdict(question);
    set_state(question, QUESTION_PENDING);
    monitoring_record(sandbox, EVENT_QUESTION, question_fields(question), false, NULL);
    if (sandbox->supervisor->settings->ask_command)
        task_schedule(&sandbox->supervisor->start_ask_commands);
    else if (sandbox->hooks->hint)
        sandbox->hooks->hint(
            sandbox,
            &(struct hint_report){
                .kind = HINT_WARNING,
                .key = TEXT("question"),
                .text = TEXT(
                    "a connection waits for an answer; run 'postern ask' in another terminal")});
}

/* `uid` is UID_NONE for --ask-command. `detail` may be NULL. */
static void log_answer(const struct question *question, enum answer answer, uid_t uid,
                       const char *detail)
{
    const char *command = question->sandbox->supervisor->settings->ask_command;
    json_t *fields =
        json_pack("{ss ss ss ss}", "question", question->id, "answer", answer_names[answer], "rule",
                  question->rule, "by", uid == UID_NONE ? "command" : "user");
    if (uid == UID_NONE)
        json_put(&fields, "command", json_lenient_string(text_of(command)));
    else
        json_put(&fields, "uid", json_integer(uid));
    if (detail)
        json_put(&fields, "detail", json_lenient_string(text_of(detail)));
    monitoring_record(question->sandbox, EVENT_ANSWER, fields, false, NULL);
}

static void deny(struct question *question, uid_t uid, const char *failure)
{
    log_answer(question, ANSWER_DENY, uid, failure);
    set_state(question, QUESTION_DENIED);
    end_waits(question, WAIT_REFUSED,
              failure ? "--ask-command failed, which means no" : "the answer was no");
}

/* A client may open several connections for one job. Each request, though, is a deed of its own. */
static void approve_once(struct question *question, uid_t uid)
{
    log_answer(question, ANSWER_ONCE, uid, NULL);
    set_state(question, list_empty(&question->waits) ? QUESTION_ONCE : QUESTION_SPENT);
    if (!ask_request_info(&question->attempt))
        end_waits(question, WAIT_APPROVED, NULL);
    else if (!list_empty(&question->waits))
        wait_end(CONTAINER_OF(question->waits.next, struct question_wait, link), WAIT_APPROVED,
                 NULL);
    if (!list_empty(&question->waits))
        pose(question);
}

static struct question *find_by_id(const struct sandbox *sandbox, const char *id,
                                   enum question_state state)
{
    LIST_EACH (link, &sandbox->questions.all)
        if (question_at(link)->state == state && strcmp(question_at(link)->id, id) == 0)
            return question_at(link);
    return NULL;
}

/* A failure leaves the yes in force for the run, so it is only noted. */
static void save_rule(struct lasting_answer *lasting, const char *rule, bool is_for_ask_rule)
{
    /* A copy, since a reload may replace the sandbox's. */
    CLEANUP(json_release) json_t *path = json_string(sandbox_policy_file(lasting->sandbox));
    const char *file = json_string_value(path);
    struct error error;
    bool saved = false;
    if (is_for_ask_rule) {
        error_set(&error, "an ask rule covers it, which no allow rule overrides");
    } else if (!file) {
        error_set(&error, "%s has no --policy file of its own", lasting->sandbox->name);
    } else {
        BLOCKING_SCOPE;
        saved =
            policy_file_add(file,
                            &(struct policy_additions){.rules = (const char *[]){rule, NULL},
                                                       .note = "allowed in answer to a question"},
                            &error);
    }
    if (!saved)
        error_prefix(&error, "%s is allowed for this run, but was not saved", rule);
    if (!saved && lasting->uid == UID_NONE)
        warn_nonblock("%s", error.message);
    (void)json_object_set_new(lasting->outcome, saved ? "policy_file" : "warning",
                              json_lenient_string(text_of(saved ? file : error.message)));
}

static bool fail_gone(struct error *error)
{
    error_set(error,
              "that question has been answered or withdrawn; 'postern ask' lists the others");
    error->number = ESRCH;
    return false;
}

/* Returns the grant's keys, or NULL. */
static json_t *store_grant(struct sandbox *sandbox, const char *rule, struct error *error)
{
    CLEANUP(json_release) json_t *request = json_pack("{ss}", "rule", rule);
    if (!request) {
        error_memory(error);
        return NULL;
    }
    CLEANUP(json_release) json_t *keys = grant_keys_read(request, error);
    return keys && change_store_grant(sandbox, keys, error) ? json_incref(keys) : NULL;
}

/* NULL once the question is withdrawn, which can happen in any BLOCKING_SCOPE. */
static struct question *find_answered(const struct lasting_answer *lasting)
{
    return lasting->sandbox->phase == SANDBOX_RUNNING
               ? find_by_id(lasting->sandbox, lasting->id, QUESTION_GRANTING)
               : NULL;
}

static bool grant(struct lasting_answer *lasting, struct error *error)
{
    struct sandbox *sandbox = lasting->sandbox;
    struct question *question = find_answered(lasting);
    if (!question)
        return fail_gone(error);
    const char *rule = json_member_string(lasting->outcome, "rule");
    bool is_for_ask_rule = question_verdict(question).reason == REASON_ASK_RULE;
    CLEANUP(json_release) json_t *keys = is_for_ask_rule ? NULL : store_grant(sandbox, rule, error);
    question = find_answered(lasting);
    if (!question)
        return fail_gone(error);
    struct caller caller = {lasting->uid, lasting->waiter};
    bool granted = is_for_ask_rule || (keys && change_grant(sandbox, keys, 0, caller, error));
    if (granted) {
        bool is_covered = verdict_passes(question_verdict(question));
        set_state(question, is_covered ? QUESTION_SPENT : QUESTION_APPROVED);
        end_waits(question, is_covered ? WAIT_JUDGE_AGAIN : WAIT_APPROVED, NULL);
    } else if (lasting->uid == UID_NONE) {
        warn_nonblock("%s cannot be granted: %s", rule, error->message);
        deny(question, UID_NONE, error->message);
    } else {
        pose(question);
    }
    if (granted && lasting->answer == ANSWER_ALWAYS)
        save_rule(lasting, rule, is_for_ask_rule);
    return granted;
}

static bool run_lasting_answer(struct job *job, struct error *error)
{
    struct lasting_answer *lasting = CONTAINER_OF(job, struct lasting_answer, job);
    if (!grant(lasting, error))
        waitgroup_fail(lasting->waiter, error);
    waitgroup_done(lasting->waiter);
    sandbox_release(lasting->sandbox);
    json_decref(lasting->outcome);
    free(lasting);
    return true;
}

static bool take_answer(struct question *question, enum answer answer, struct caller caller,
                        json_t **outcome, struct error *error)
{
    *outcome = json_pack("{ss ss ss}", "question", question->id, "answer", answer_names[answer],
                         "rule", question->rule);
    if (!*outcome)
        return error_memory(error);
    if (answer == ANSWER_DENY)
        deny(question, caller.uid, NULL);
    if (answer == ANSWER_ONCE)
        approve_once(question, caller.uid);
    if (answer == ANSWER_DENY || answer == ANSWER_ONCE)
        return true;
    struct lasting_answer *lasting = malloc(sizeof *lasting);
    if (!lasting)
        return error_memory(error);
    *lasting = (struct lasting_answer){.sandbox = sandbox_retain(question->sandbox),
                                       .answer = answer,
                                       .uid = caller.uid,
                                       .waiter = waitgroup_add(caller.job),
                                       .outcome = json_incref(*outcome)};
    memcpy(lasting->id, question->id, sizeof lasting->id);
    log_answer(question, answer, caller.uid, NULL);
    set_state(question, QUESTION_GRANTING);
    job_queue_add(&question->sandbox->supervisor->changes, &lasting->job, run_lasting_answer);
    return true;
}

bool questions_answer(struct sandbox *sandbox, const char *id, enum answer answer, uid_t uid,
                      struct waitgroup *job, json_t **outcome, struct error *error)
{
    struct question *question = find_by_id(sandbox, id, QUESTION_PENDING);
    return question ? take_answer(question, answer, (struct caller){uid, job}, outcome, error)
                    : fail_gone(error);
}

static void take_command_failure(struct question *question, const struct error *error)
{
    warn_nonblock("--ask-command gave no answer about %s, which means no: %s", question->rule,
                  error->message);
    deny(question, UID_NONE, error->message);
}

static void on_command_ended(void *owner, struct text output, const struct error *failure)
{
    struct question *question = owner;
    CLEANUP(json_release) json_t *outcome = NULL;
    struct error error;
    enum answer answer;
    if (failure)
        error = *failure;
    else if (!answer_parse(text_trim(output), &answer))
        error_set(&error, "it must print once, run, always or deny");
    else if (take_answer(question, answer, (struct caller){UID_NONE, NULL}, &outcome, &error))
        return;
    take_command_failure(question, &error);
}

/* One a round, as each is a fork. */
void questions_start_commands(struct task *task)
{
    struct supervisor *supervisor = CONTAINER_OF(task, struct supervisor, start_ask_commands);
    LIST_EACH (link, &supervisor->questions) {
        struct question *question = CONTAINER_OF(link, struct question, pending_link);
        struct questions *questions = &question->sandbox->questions;
        if (question->command || questions->commands == COMMANDS_PER_SANDBOX_MAX ||
            supervisor->ask_commands == COMMANDS_MAX)
            continue;
        CLEANUP(json_release) json_t *description = question_describe(question);
        struct error error;
        question->command = ask_command_start(supervisor->loop, supervisor->ask_command,
                                              description, on_command_ended, question, &error);
        if (question->command) {
            questions->commands++;
            supervisor->ask_commands++;
        } else {
            take_command_failure(question, &error);
        }
        task_schedule(task);
        return;
    }
}

static bool has_lapsed(const struct question *question)
{
    if (question->state == QUESTION_ONCE)
        return is_older(question->changed_us, ONCE_KEPT_SECONDS);
    return question->state == QUESTION_SPENT && is_older(question->changed_us, APPROVAL_SECONDS);
}

static struct text keep_text(char **space, struct text text)
{
    struct text kept = {*space, text.length};
    if (text.length)
        memcpy(*space, text.data, text.length);
    *space += text.length + 1;
    return kept;
}

static struct question *question_new(struct sandbox *sandbox, const struct ask_request *attempt,
                                     struct text rule)
{
    const struct request_info *request = &attempt->request;
    struct question *question =
        calloc(1, sizeof *question + rule.length + request->method.length + request->path.length +
                      request->action.name.length + 4);
    if (!question)
        return NULL;
    char *space = question->strings;
    question->sandbox = sandbox;
    question->state = QUESTION_SPENT;
    question->attempt = *attempt;
    question->rule = keep_text(&space, rule).data;
    question->attempt.request.method = keep_text(&space, request->method);
    question->attempt.request.path = keep_text(&space, request->path);
    question->attempt.request.action.name = keep_text(&space, request->action.name);
    if (!hashmap_put(&sandbox->questions.by_rule, text_of(question->rule), question)) {
        free(question);
        return NULL;
    }
    list_init(&question->waits);
    list_append(&sandbox->questions.all, &question->link);
    return question;
}

/* NULL, or why there can be no further question. */
static const char *make_room(struct questions *questions)
{
    if (questions->pending >= QUESTIONS_PENDING_MAX)
        return "too many questions are waiting in 'postern ask'";
    if (!token_bucket_take(&questions->rate, QUESTIONS_PER_SECOND, QUESTIONS_PENDING_MAX))
        return "questions are coming too fast";
    LIST_EACH (link, &questions->all)
        if (has_lapsed(question_at(link)))
            question_free(question_at(link));
    return questions->by_rule.count < QUESTIONS_MAX ? NULL : "too many answers are remembered";
}

/* Returns NULL once the attempt has been dealt with, or else why it is refused. */
static const char *take_attempt(struct sandbox *sandbox, const struct ipc_report *report)
{
    const struct ask_request *attempt = &report->ask;
    struct questions *questions = &sandbox->questions;
    CLEANUP(buffer_free) struct buffer rule = BUFFER(RULE_LENGTH_MAX);
    if (!suggest_rule(&attempt->to, ask_request_info(attempt), &rule) || rule.failed)
        return "no rule can describe it, so nobody is asked";
    struct question *question = hashmap_get(&questions->by_rule, buffer_text(&rule));
    if (question && question->state == QUESTION_DENIED)
        return "the answer was no";
    bool is_new = !question || question->state == QUESTION_SPENT || has_lapsed(question);
    const char *obstacle = is_new ? make_room(questions) : NULL;
    if (obstacle)
        return obstacle;
    question = hashmap_get(&questions->by_rule, buffer_text(&rule));
    /* A new question shows this attempt, and not an earlier one with the same rule. */
    uint64_t approved_us = question ? question->approved_us : 0;
    if (question && is_new) {
        question_free(question);
        question = NULL;
    }
    if ((!question && !(question = question_new(sandbox, attempt, buffer_text(&rule)))) ||
        !wait_new(question, report))
        return "there is no memory for a question";
    question->approved_us = approved_us;
    if (is_new)
        pose(question);
    if (question->state == QUESTION_ONCE || question->state == QUESTION_APPROVED)
        end_waits(question, WAIT_APPROVED, NULL);
    if (question->state == QUESTION_ONCE)
        set_state(question, QUESTION_SPENT);
    return NULL;
}

void questions_on_report(struct sandbox *sandbox, const struct ipc_report *report)
{
    struct hashmap *waits = &sandbox->questions.waits;
    struct question_wait *wait = hashmap_get(waits, wait_key(&report->wait));
    const struct ask_request *attempt = &report->ask;
    const char *refusal;
    if (wait)
        wait_free(wait);
    if (report->type == REPORT_WAIT_ENDED)
        return;
    if (sandbox->cut || sandbox->phase != SANDBOX_RUNNING || waits->count >= ASK_WAITS_MAX)
        send_outcome(sandbox, report->wait, WAIT_REFUSED, NULL);
    else if (!gates_needs_yes(sandbox->stack.policy, &attempt->to, ask_request_info(attempt)))
        send_outcome(sandbox, report->wait, WAIT_JUDGE_AGAIN, NULL);
    else if ((refusal = take_attempt(sandbox, report)))
        send_outcome(sandbox, report->wait, WAIT_REFUSED, refusal);
}

void questions_drop_waits(struct sandbox *sandbox)
{
    LIST_EACH (link, &sandbox->questions.all)
        end_waits(question_at(link), WAIT_REFUSED, NULL);
}

/* A cut takes back every yes that is not a grant, including one that is still queued. */
static bool must_withdraw(const struct question *question)
{
    const struct ask_request *attempt = &question->attempt;
    const struct sandbox *sandbox = question->sandbox;
    if (sandbox->cut)
        return question->state != QUESTION_DENIED && question->state != QUESTION_SPENT;
    return (question->state == QUESTION_PENDING || question->state == QUESTION_ONCE) &&
           !gates_needs_yes(sandbox->stack.policy, &attempt->to, ask_request_info(attempt));
}

void questions_review(struct sandbox *sandbox)
{
    LIST_EACH (link, &sandbox->questions.all) {
        struct question *question = question_at(link);
        if (question->state == QUESTION_PENDING)
            note_verdict(question);
        if (!must_withdraw(question))
            continue;
        if (question->state == QUESTION_PENDING || question->state == QUESTION_GRANTING)
            monitoring_record(sandbox, EVENT_ANSWER,
                              json_pack("{ss ss ss ss}", "question", question->id, "answer",
                                        "withdrawn", "rule", question->rule, "by",
                                        sandbox->cut ? "cut" : "policy"),
                              false, NULL);
        end_waits(question, sandbox->cut ? WAIT_REFUSED : WAIT_JUDGE_AGAIN, NULL);
        set_state(question, QUESTION_SPENT);
    }
}

bool questions_have_approved(struct sandbox *sandbox, const struct destination *to)
{
    CLEANUP(buffer_free) struct buffer rule = BUFFER(RULE_LENGTH_MAX);
    if (!sandbox->questions.by_rule.count || !suggest_rule(to, NULL, &rule) || rule.failed)
        return false;
    const struct question *question = hashmap_get(&sandbox->questions.by_rule, buffer_text(&rule));
    return question && question->approved_us && !is_older(question->approved_us, APPROVAL_SECONDS);
}

void questions_init(struct sandbox *sandbox)
{
    sandbox->questions = (struct questions){0};
    list_init(&sandbox->questions.all);
}

void questions_clear(struct sandbox *sandbox)
{
    LIST_EACH (link, &sandbox->questions.all)
        question_free(question_at(link));
    hashmap_free(&sandbox->questions.by_rule, NULL);
    hashmap_free(&sandbox->questions.waits, NULL);
}
