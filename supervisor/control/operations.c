#include "supervisor/control/operations.h"

#include "base/clock.h"
#include "base/json.h"
#include "supervisor/control/describe.h"
#include "supervisor/control/metrics.h"
#include "supervisor/daemon/attachment.h"
#include "supervisor/json_util.h"
#include "supervisor/sandbox/changes.h"
#include "supervisor/sandbox/policy_diff.h"
#include "supervisor/sandbox/renewal.h"

#include <errno.h>
#include <stdlib.h>

/* A call, from its arrival until its reply is made. */
struct operation_task {
    struct job job;
    struct supervisor *supervisor;
    struct attachments *attachments;
    struct call *call;
    struct caller caller;
    uint64_t arrived_us;
    struct route route;
    const json_t *body;
    struct sandbox *sandbox; /* retained */
    /* If set, makes the reply once the work is done. */
    json_t *(*describe)(struct operation_task *task);
    json_t *grant_keys;
    char *changes;   /* JSON text, for the reply's member of that name */
    json_t *outcome; /* of an answer */
    struct error error;
};

static void conclude(struct call *call)
{
    struct operation_task *task = call->subject;
    /* A question can also be withdrawn while its answer is queued. */
    if (task->route.operation == OPERATION_ANSWER && call->job.error.number == ESRCH)
        call->status = 404;
    if (task->describe && !call->job.failed)
        call_reply(call, task->describe(task));
    if (task->changes && !call->job.failed && !call->reply.failed) {
        buffer_truncate(&call->reply, buffer_length(&call->reply) - TEXT("}\n").length);
        buffer_add(&call->reply, TEXT(",\"changes\":"));
        buffer_add(&call->reply, text_of(task->changes));
        buffer_add(&call->reply, TEXT("}\n"));
    }
    if (task->sandbox)
        sandbox_release(task->sandbox);
    json_decref(task->route.body);
    json_decref(task->grant_keys);
    json_decref(task->outcome);
    free(task->changes);
    free(task);
}

static json_t *describe_subject(struct operation_task *task)
{
    return task->sandbox ? describe_sandbox(task->sandbox, true)
                         : describe_supervisor(task->supervisor);
}

/* The reply describes the sandbox, or else the daemon, as it is once the work is done. */
static bool reply_with_subject(struct operation_task *task)
{
    task->describe = describe_subject;
    return true;
}

/* The list of changes is as long as the policies, so it is also turned into text off the loop. */
static bool reply_with_changes(struct operation_task *task, const struct policy_layer *before,
                               struct policy_layer *present)
{
    CLEANUP(policy_layer_release) struct policy_layer *after = policy_layer_retain(present);
    {
        BLOCKING_SCOPE;
        CLEANUP(json_release) json_t *changes = policy_diff(before, after);
        task->changes = changes ? json_to_text(changes, JSON_COMPACT) : NULL;
    }
    if (!task->changes)
        call_reply(task->call, NULL);
    return reply_with_subject(task);
}

static bool reply(struct operation_task *task, json_t *value)
{
    call_reply(task->call, value);
    return true;
}

static json_t *describe_health(struct operation_task *task)
{
    if (!supervisor_is_healthy(task->supervisor, &task->error))
        call_fail(task->call, 503, &task->error);
    else
        task->call->status = 200;
    return json_pack("{sb}", "healthy", true);
}

static bool do_health(struct operation_task *task)
{
    task->call->status = 503; /* the reply if the check of the log stalls */
    task->describe = describe_health;
    supervisor_check_log(task->supervisor, task->caller.job);
    return true;
}

static bool do_metrics(struct operation_task *task)
{
    task->call->content_type = METRICS_CONTENT_TYPE;
    metrics_write(task->supervisor, &task->call->reply);
    return true;
}

static bool wants_previous(const struct operation_task *task)
{
    return json_is_true(json_object_get(task->body, "previous"));
}

static bool reload_base(struct operation_task *task)
{
    return change_base(task->supervisor, wants_previous(task),
                       json_object_get(task->body, "variables"), task->caller, &task->error);
}

static bool do_reload_base(struct operation_task *task)
{
    struct policy_layer *const *base = &task->supervisor->base.layers[LAYER_BASE];
    CLEANUP(policy_layer_release) struct policy_layer *before = policy_layer_retain(*base);
    return reload_base(task) && reply_with_changes(task, before, *base);
}

static bool has_labels(const struct sandbox *sandbox, json_t *wanted)
{
    const char *key;
    json_t *value;
    json_object_foreach (wanted, key, value)
        if (!json_equal(value, json_object_get(sandbox->identity.labels, key)))
            return false;
    return true;
}

static void set_hold(struct operation_task *task, bool held)
{
    task->supervisor->held = held;
    if (task->attachments)
        attachments_save_hold(task->attachments, task->caller.job);
}

static bool do_cut_all(struct operation_task *task)
{
    json_t *labels = json_object_get(task->body, "labels");
    bool hold = json_is_true(json_object_get(task->body, "hold"));
    if (hold && labels)
        return error_set(&task->error, "a hold covers every sandbox, so send no `labels`");
    if (hold) {
        task->supervisor->held_us = task->arrived_us;
        set_hold(task, true);
    }
    json_t *names = json_array();
    LIST_EACH (link, &task->supervisor->sandboxes) {
        if (!has_labels(sandbox_of(link), labels))
            continue;
        change_cut(sandbox_of(link), task->caller);
        json_collect(&names, json_string(sandbox_of(link)->name));
    }
    return reply(task, json_pack("{so sb}", "cut", names, "held", task->supervisor->held));
}

static bool check_not_held(struct operation_task *task)
{
    return !task->supervisor->held ||
           error_set(&task->error, "'postern cut --all --hold' is in force; only 'postern resume "
                                   "--all' ends it");
}

/* A `cut` goes ahead of the calls that are waiting, and an earlier `resume` must not undo it. */
static bool check_no_later_cut(struct operation_task *task, uint64_t cut_us)
{
    if (cut_us < task->arrived_us)
        return true;
    error_set(&task->error,
              "a cut came while this was waiting, and stays; resume again to undo it");
    task->error.number = EEXIST;
    return false;
}

static bool do_resume_all(struct operation_task *task)
{
    json_t *labels = json_object_get(task->body, "labels");
    if (labels ? !check_not_held(task) : !check_no_later_cut(task, task->supervisor->held_us))
        return false;
    if (!labels)
        set_hold(task, false);
    json_t *names = json_array();
    LIST_EACH (link, &task->supervisor->sandboxes) {
        struct sandbox *sandbox = sandbox_of(link);
        if (!sandbox->cut || sandbox->phase == SANDBOX_ENDING || !has_labels(sandbox, labels) ||
            sandbox->cut_us >= task->arrived_us)
            continue;
        change_resume(sandbox, task->caller);
        json_collect(&names, json_string(sandbox->name));
    }
    return reply(task, json_pack("{so}", "resumed", names));
}

static bool do_reopen_log(struct operation_task *task)
{
    if (!task->attachments)
        return error_set(&task->error, "a run keeps its log, which its command is kept from");
    if (!supervisor_reopen_log(task->supervisor, &task->error))
        return false;
    monitors_sync(&task->supervisor->monitors, task->caller.job);
    return reply(task, json_object());
}

static bool do_list(struct operation_task *task)
{
    json_t *list = json_array();
    LIST_EACH (link, &task->supervisor->sandboxes)
        json_collect(&list, describe_sandbox(sandbox_of(link), false));
    return reply(task, json_pack("{so sb}", "sandboxes", list, "held", task->supervisor->held));
}

static bool brings_policy(const struct operation_task *task)
{
    return json_object_get(task->body, "policy") || json_object_get(task->body, "sources");
}

/* Leaves *own NULL if the request has no policy. */
static bool read_own(struct operation_task *task, struct policy_layer **own)
{
    return !brings_policy(task) || (*own = policy_layer_import(task->body, NULL, &task->error));
}

/* Sets *labels to the request's, with those that the cluster adds. */
static bool read_pod(struct operation_task *task, struct policy_layer **own, json_t **labels)
{
    if (brings_policy(task))
        return error_set(&task->error, "a pod's policy comes from --cluster, so send none");
    json_replace(labels, *labels ? json_copy(*labels) : json_object());
    *own = cluster_admit(&task->attachments->cluster, json_object_get(task->body, "pod"), *labels,
                         &task->error);
    return *own != NULL;
}

static bool do_attach(struct operation_task *task)
{
    CLEANUP(policy_layer_release) struct policy_layer *own = NULL;
    if (!task->attachments)
        return error_set(&task->error, "that is a run's socket; attach needs 'postern serve'");
    CLEANUP(json_release) json_t *labels = json_incref(json_object_get(task->body, "labels"));
    bool pod = json_object_get(task->body, "pod") != NULL;
    if (!(pod ? read_pod(task, &own, &labels) : read_own(task, &own)))
        return false;
    struct attach_request request = {
        .name = json_member_string(task->body, "name"),
        .netns = json_member_string(task->body, "netns"),
        .pid = (pid_t)json_member_number(task->body, "pid"),
        .tap = json_member_string(task->body, "tap"),
        .tap_user = (uid_t)json_member_number(task->body, "tap_user"),
        .clone_of = json_member_string(task->body, "clone_of"),
        .labels = labels,
        .own = own,
        .pod = pod,
    };
    task->sandbox = attachment_attach(task->attachments, &request, task->caller.job, &task->error);
    if (!task->sandbox)
        return false;
    task->call->status = 201;
    return reply_with_subject(task);
}

static bool do_detach(struct operation_task *task)
{
    sandbox_end(task->sandbox,
                json_pack("{ss sI}", "why", "detach", "uid", (json_int_t)task->caller.uid),
                task->caller.job);
    return reply(task, json_object());
}

static bool do_verify(struct operation_task *task)
{
    json_t *verdict = describe_soundness(task->sandbox, &task->error);
    return verdict && reply(task, verdict);
}

static bool do_assign(struct operation_task *task)
{
    CLEANUP(policy_layer_release) struct policy_layer *own = NULL;
    if (task->sandbox->pod)
        return error_set(&task->error, "%s is a pod, whose policy comes from --cluster",
                         task->sandbox->name);
    return read_own(task, &own) &&
           change_assign(task->sandbox, own, json_object_get(task->body, "labels"), task->caller,
                         &task->error) &&
           reply_with_subject(task);
}

static bool reread_own(struct operation_task *task, struct policy_layer **own)
{
    const struct policy_layer *present = task->sandbox->stack.layers[LAYER_OWN];
    CLEANUP(json_release) json_t *wanted = json_copy((json_t *)task->body);
    if (!brings_policy(task) && !present)
        return true;
    if (!brings_policy(task) && !present->sources)
        return error_set(&task->error, "its policy came as text, so send the new text");
    if (!brings_policy(task))
        json_put(&wanted, "sources", json_incref(present->sources));
    /* A variable that happens to be set where `reload` runs does not replace a command. */
    CLEANUP(json_release) json_t *kept = renewal_kept_values(task->sandbox->renewal, present);
    json_t *given = json_object_get(wanted, "secrets");
    if (!wanted || !kept || (given && json_object_update_existing(given, kept) != 0))
        return error_memory(&task->error);
    *own = policy_layer_import(wanted, present, &task->error);
    return *own != NULL;
}

static bool reload_own(struct operation_task *task)
{
    struct sandbox *sandbox = task->sandbox;
    CLEANUP(policy_layer_release) struct policy_layer *own = NULL;
    if (!wants_previous(task))
        return reread_own(task, &own) &&
               change_reload(sandbox, own, "reload", task->caller, &task->error);
    if (!sandbox->has_previous)
        return error_set(&task->error, "there is no previous one to go back to");
    own = policy_layer_retain(sandbox->previous);
    return change_reload(sandbox, own, "rollback", task->caller, &task->error);
}

/* A run and the explicit proxy have only the base policy. */
static bool do_reload(struct operation_task *task)
{
    bool attached = task->sandbox->kind == SANDBOX_ATTACHED;
    if (brings_policy(task) && (!attached || wants_previous(task)))
        return error_set(&task->error,
                         "only an attached sandbox takes a policy, and not with `previous`");
    if (attached && json_object_get(task->body, "variables"))
        return error_set(&task->error, "an attached sandbox takes `secrets`, not `variables`");
    struct policy_layer *const *layer =
        &task->sandbox->stack.layers[attached ? LAYER_OWN : LAYER_BASE];
    CLEANUP(policy_layer_release) struct policy_layer *before = policy_layer_retain(*layer);
    if (attached && !reload_own(task))
        return error_prefix(&task->error, "the old policy stays");
    if (!attached && !reload_base(task))
        return false;
    return reply_with_changes(task, before, *layer);
}

static json_t *describe_with_warnings(struct operation_task *task)
{
    json_t *description = describe_subject(task);
    json_put(
        &description, "warnings",
        grant_warnings(task->sandbox, task->grant_keys, task->route.operation == OPERATION_REVOKE));
    return description;
}

static bool do_grant(struct operation_task *task)
{
    double seconds = json_number_value(json_object_get(task->body, "seconds"));
    task->describe = describe_with_warnings;
    return (task->grant_keys = grant_keys_read(task->body, &task->error)) &&
           change_store_grant(task->sandbox, task->grant_keys, &task->error) &&
           change_grant(task->sandbox, task->grant_keys, seconds, task->caller, &task->error);
}

static bool do_revoke(struct operation_task *task)
{
    task->describe = describe_with_warnings;
    return (task->grant_keys = grant_keys_read(task->body, &task->error)) &&
           change_revoke(task->sandbox, task->grant_keys, task->caller, &task->error);
}

static bool do_questions(struct operation_task *task)
{
    return reply(task, json_pack("{so}", "questions", questions_list(task->supervisor)));
}

static json_t *describe_outcome(struct operation_task *task)
{
    return json_incref(task->outcome);
}

static bool do_answer(struct operation_task *task)
{
    const char *id = json_member_string(task->body, "question");
    enum answer answer;
    if (!id || !answer_parse(text_of(json_member_string(task->body, "answer")), &answer))
        return error_set(&task->error,
                         "send the id as `question`, and once, run, always or deny as `answer`");
    task->describe = describe_outcome;
    if (!questions_answer(task->sandbox, id, answer, task->caller.uid, task->caller.job,
                          &task->outcome, &task->error))
        call_fail(task->call, 500, &task->error);
    return true;
}

static bool do_cut(struct operation_task *task)
{
    change_cut(task->sandbox, task->caller);
    return reply_with_subject(task);
}

static bool do_resume(struct operation_task *task)
{
    if (!check_not_held(task) || !check_no_later_cut(task, task->sandbox->cut_us))
        return false;
    change_resume(task->sandbox, task->caller);
    return reply_with_subject(task);
}

static bool do_renewer(struct operation_task *task)
{
    struct sandbox *sandbox = task->sandbox;
    if (!text_equal(text_of(json_member_string(task->body, "id")), text_of(sandbox->identity.id))) {
        error_set(&task->error, "%s has another `id` now", sandbox->name);
        call_fail(task->call, 404, &task->error);
        return true;
    }
    if (renewal_is_connected(sandbox->renewal)) {
        error_set(&task->error, "%s already has a process that renews its secrets", sandbox->name);
        task->error.number = EEXIST;
        return false;
    }
    if (!renewal_restore(sandbox, json_object_get(task->body, "states"), &task->error))
        return false;
    renewal_connect(sandbox->renewal, call_take_connection(task->call));
    return true;
}

enum need {
    NEED_NOTHING,
    NEED_SERVICE,  /* Postern is not stopping */
    NEED_RUNNING,  /* and the sandbox is not starting or ending */
    NEED_ATTACHED, /* and it is an attached one */
};

enum when {
    AT_ONCE,
    IN_CHANGES,
    IN_LOG_JOBS,
};

static const struct {
    bool (*perform)(struct operation_task *task);
    enum need need;
    enum when when;
} handlers[OPERATION_COUNT] = {
    [OPERATION_HEALTH] = {do_health, NEED_NOTHING, AT_ONCE},
    [OPERATION_METRICS] = {do_metrics, NEED_NOTHING, AT_ONCE},
    [OPERATION_STATUS] = {reply_with_subject, NEED_NOTHING, AT_ONCE},
    [OPERATION_RELOAD_BASE] = {do_reload_base, NEED_SERVICE, IN_CHANGES},
    [OPERATION_CUT_ALL] = {do_cut_all, NEED_NOTHING, AT_ONCE},
    [OPERATION_RESUME_ALL] = {do_resume_all, NEED_SERVICE, IN_CHANGES},
    [OPERATION_REOPEN_LOG] = {do_reopen_log, NEED_NOTHING, IN_LOG_JOBS},
    [OPERATION_LIST] = {do_list, NEED_NOTHING, AT_ONCE},
    [OPERATION_ATTACH] = {do_attach, NEED_SERVICE, IN_CHANGES},
    [OPERATION_SHOW] = {reply_with_subject, NEED_NOTHING, AT_ONCE},
    [OPERATION_DETACH] = {do_detach, NEED_ATTACHED, IN_CHANGES},
    [OPERATION_VERIFY] = {do_verify, NEED_RUNNING, IN_CHANGES},
    [OPERATION_ASSIGN] = {do_assign, NEED_ATTACHED, IN_CHANGES},
    [OPERATION_RELOAD] = {do_reload, NEED_RUNNING, IN_CHANGES},
    [OPERATION_GRANT] = {do_grant, NEED_RUNNING, IN_CHANGES},
    [OPERATION_REVOKE] = {do_revoke, NEED_RUNNING, IN_CHANGES},
    [OPERATION_QUESTIONS] = {do_questions, NEED_NOTHING, AT_ONCE},
    [OPERATION_ANSWER] = {do_answer, NEED_RUNNING, AT_ONCE},
    [OPERATION_CUT] = {do_cut, NEED_NOTHING, AT_ONCE},
    [OPERATION_RESUME] = {do_resume, NEED_RUNNING, IN_CHANGES},
    [OPERATION_RENEWER] = {do_renewer, NEED_ATTACHED, AT_ONCE},
};

/* Finds the sandbox. Returns 0, or a status with `task->error`. */
static unsigned check_needs(struct operation_task *task)
{
    const struct route *route = &task->route;
    enum need need = handlers[route->operation].need;
    struct sandbox *sandbox = sandbox_by_name(task->supervisor, route->name);
    task->sandbox = sandbox ? sandbox_retain(sandbox) : NULL;
    if (route->name.length && !sandbox) {
        error_set(&task->error, "there is no sandbox named %.*s; 'postern ls' lists them",
                  TEXT_ARGUMENTS(text_head(route->name, SANDBOX_NAME_MAX)));
        return 404;
    }
    if (need >= NEED_SERVICE && task->supervisor->stopping) {
        error_set(&task->error, "Postern is stopping; try again when it is back");
        return 503;
    }
    if (sandbox && need >= NEED_RUNNING && sandbox->phase != SANDBOX_RUNNING)
        error_set(&task->error, "%s is being attached, assigned or detached; try again",
                  sandbox->name);
    else if (sandbox && need == NEED_ATTACHED && sandbox->kind != SANDBOX_ATTACHED)
        error_set(&task->error,
                  "%s was not attached, and lasts as its process does; cut, grant and "
                  "reload work on it",
                  sandbox->name);
    else
        return 0;
    return 409;
}

static bool read_body(struct operation_task *task)
{
    BLOCKING_SCOPE; /* it may hold a large policy */
    struct request *request = &task->call->request;
    bool valid = route_read_body(&task->route, buffer_text(&request->body), &task->error);
    buffer_wipe(&request->body);
    task->body = task->route.body;
    return valid;
}

static void perform(struct operation_task *task)
{
    const struct route *route = &task->route;
    unsigned status = read_body(task) ? check_needs(task) : 400;
    if (status == 404 && route->operation == OPERATION_DETACH && task->attachments &&
        attachments_forget(task->attachments, route->name))
        reply(task, json_object());
    else if (status)
        call_fail(task->call, status, &task->error);
    else if (!handlers[route->operation].perform(task))
        call_fail(task->call, task->error.number == EEXIST ? 409 : 422, &task->error);
}

static bool perform_as_job(struct job *job, struct error *error UNUSED)
{
    struct operation_task *task = CONTAINER_OF(job, struct operation_task, job);
    perform(task);
    waitgroup_done(task->caller.job);
    return true;
}

/* NULL for a call that is performed at once. */
static struct job_queue *queue_for(struct supervisor *supervisor, const struct route *route)
{
    const struct sandbox *sandbox = sandbox_by_name(supervisor, route->name);
    /*
     * `detach` ends a sandbox's flows without waiting in the queue. The removal is a separate job.
     */
    if (route->operation == OPERATION_DETACH && sandbox && sandbox->phase == SANDBOX_RUNNING)
        return NULL;
    enum when when = handlers[route->operation].when;
    return when == IN_CHANGES    ? &supervisor->changes
           : when == IN_LOG_JOBS ? &supervisor->log_jobs
                                 : NULL;
}

void operation_start(struct supervisor *supervisor, struct attachments *attachments,
                     const struct route *route, struct call *call)
{
    struct error error;
    struct job_queue *queue = queue_for(supervisor, route);
    if (queue && call->waiting_before >= CALLS_WAITING_MAX) {
        error_set(&error, "%d commands are already waiting; try again", CALLS_WAITING_MAX);
        call_fail(call, 503, &error);
        return;
    }
    struct operation_task *task = malloc(sizeof *task);
    if (!task) {
        call_reply(call, NULL);
        return;
    }
    *task = (struct operation_task){.supervisor = supervisor,
                                    .attachments = attachments,
                                    .call = call,
                                    .caller = {call->uid, &call->job},
                                    .arrived_us = clock_monotonic_us(),
                                    .route = *route};
    call->subject = task;
    call->conclude = conclude;
    if (queue) {
        waitgroup_add(&call->job);
        job_queue_add(queue, &task->job, perform_as_job);
    } else {
        perform(task);
    }
}
