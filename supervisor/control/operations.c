#include "supervisor/control/operations.h"

#include "supervisor/control/describe.h"
#include "supervisor/control/metrics.h"
#include "supervisor/daemon/attachment.h"
#include "supervisor/hold.h"
#include "supervisor/json_util.h"
#include "supervisor/sandbox/changes.h"
#include "supervisor/sandbox/policy_diff.h"

#include <errno.h>

/* A request that has passed the checks that its handler's row asks for. */
struct task {
    struct supervisor *supervisor;
    struct attachments *attachments;
    struct call *call;
    struct caller caller;
    struct tenant *tenant;
    const json_t *body;
    struct error error;
};

static void conclude_with_tenant(struct call *call)
{
    json_t *description = describe_tenant(call->subject, true);
    if (call->extra && json_object_update_new(description, call->extra) != 0)
        json_release(&description);
    call_reply(call, description);
    tenant_release(call->subject);
}

/* The reply describes it as it is once the work is done. */
static bool reply_with_tenant(struct task *task)
{
    task->call->subject = tenant_retain(task->tenant);
    task->call->conclude = conclude_with_tenant;
    return true;
}

static bool reply(struct task *task, json_t *value)
{
    call_reply(task->call, value);
    return true;
}

static bool do_health(struct task *task)
{
    supervisor_check_log(task->supervisor);
    if (!supervisor_is_healthy(task->supervisor, &task->error))
        call_fail(task->call, 503, &task->error);
    return reply(task, json_pack("{sb}", "healthy", true));
}

static bool do_metrics(struct task *task)
{
    task->call->content_type = "text/plain; version=0.0.4; charset=utf-8";
    metrics_write(task->supervisor, &task->call->reply);
    return true;
}

static bool do_status(struct task *task)
{
    return reply(task, describe_supervisor(task->supervisor));
}

static bool wants_previous(const struct task *task)
{
    return json_is_true(json_object_get(task->body, "previous"));
}

static bool reload_base(struct task *task)
{
    return change_base(task->supervisor, wants_previous(task),
                       json_object_get(task->body, "variables"), task->caller, &task->error);
}

static bool do_reload_base(struct task *task)
{
    struct policy_layer *const *base = &task->supervisor->base.layers[LEVEL_BASE];
    CLEANUP(policy_layer_release) struct policy_layer *before = policy_layer_retain(*base);
    if (!reload_base(task))
        return false;
    json_t *status = describe_supervisor(task->supervisor);
    json_put(&status, "changes", policy_diff(before, *base));
    return reply(task, status);
}

static bool has_labels(const struct tenant *tenant, json_t *wanted)
{
    const char *key;
    json_t *value;
    json_object_foreach (wanted, key, value)
        if (!json_equal(value, json_object_get(tenant->identity.labels, key)))
            return false;
    return true;
}

static bool set_hold(struct task *task, bool held)
{
    bool saved = !task->attachments || hold_save(task->attachments->state, held, &task->error);
    task->supervisor->held = held || (!saved && task->supervisor->held);
    return saved;
}

static bool do_cut_all(struct task *task)
{
    json_t *labels = json_object_get(task->body, "labels");
    bool hold = json_is_true(json_object_get(task->body, "hold"));
    if (hold && labels)
        return error_set(&task->error, "a hold covers every sandbox, so send no `labels`");
    json_t *names = json_array();
    LIST_EACH (link, &task->supervisor->tenants) {
        if (!has_labels(tenant_of(link), labels))
            continue;
        change_cut(tenant_of(link), task->caller);
        json_collect(&names, json_string(tenant_of(link)->name));
    }
    if (hold && !set_hold(task, true)) {
        error_prefix(&task->error, "the hold is in force, but would not outlast a restart");
        waitgroup_fail(task->caller.job, &task->error);
    }
    return reply(task, json_pack("{so sb}", "cut", names, "held", task->supervisor->held));
}

static bool check_not_held(struct task *task)
{
    return !task->supervisor->held ||
           error_set(&task->error, "'postern cut --all --hold' is in force; only 'postern resume "
                                   "--all' ends it");
}

static bool do_resume_all(struct task *task)
{
    json_t *labels = json_object_get(task->body, "labels");
    if (!(labels ? check_not_held(task) : set_hold(task, false)))
        return false;
    json_t *names = json_array();
    LIST_EACH (link, &task->supervisor->tenants) {
        struct tenant *tenant = tenant_of(link);
        if (!tenant->cut || tenant->phase == TENANT_ENDING || !has_labels(tenant, labels))
            continue;
        change_resume(tenant, task->caller);
        json_collect(&names, json_string(tenant->name));
    }
    return reply(task, json_pack("{so}", "resumed", names));
}

static bool do_reopen_log(struct task *task)
{
    if (!task->attachments)
        return error_set(&task->error, "a run keeps its log, which its command is kept from");
    if (!supervisor_reopen_log(task->supervisor, &task->error))
        return false;
    pool_sync(&task->supervisor->pool, task->caller.job);
    return reply(task, json_object());
}

static bool do_list(struct task *task)
{
    json_t *list = json_array();
    LIST_EACH (link, &task->supervisor->tenants)
        json_collect(&list, describe_tenant(tenant_of(link), false));
    return reply(task, json_pack("{so sb}", "sandboxes", list, "held", task->supervisor->held));
}

static bool brings_policy(const struct task *task)
{
    return json_object_get(task->body, "policy") || json_object_get(task->body, "sources");
}

/* Leaves *own NULL if the request has no policy. */
static bool read_own(struct task *task, struct policy_layer **own)
{
    return !brings_policy(task) || (*own = policy_layer_import(task->body, NULL, &task->error));
}

/* Sets *labels to the request's, with those that the cluster adds. */
static bool read_pod(struct task *task, struct policy_layer **own, json_t **labels)
{
    if (brings_policy(task))
        return error_set(&task->error, "a pod's policy comes from --cluster, so send none");
    json_replace(labels, *labels ? json_copy(*labels) : json_object());
    *own = cluster_admit(&task->attachments->cluster, json_object_get(task->body, "pod"), *labels,
                         &task->error);
    return *own != NULL;
}

static bool do_attach(struct task *task)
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
        .labels = labels,
        .own = own,
        .pod = pod,
    };
    task->tenant = attachment_attach(task->attachments, &request, task->caller.job, &task->error);
    if (!task->tenant)
        return false;
    task->call->status = 201;
    reply_with_tenant(task);
    tenant_release(task->tenant);
    return true;
}

static bool do_detach(struct task *task)
{
    tenant_end(task->tenant,
               json_pack("{ss sI}", "why", "detach", "uid", (json_int_t)task->caller.uid),
               task->caller.job);
    return reply(task, json_object());
}

static bool do_verify(struct task *task)
{
    json_t *verdict = describe_soundness(task->tenant, &task->error);
    return verdict && reply(task, verdict);
}

static bool do_assign(struct task *task)
{
    CLEANUP(policy_layer_release) struct policy_layer *own = NULL;
    if (task->tenant->pod)
        return error_set(&task->error, "%s is a pod, whose policy comes from --cluster",
                         task->tenant->name);
    return read_own(task, &own) &&
           change_assign(task->tenant, own, json_object_get(task->body, "labels"), task->caller,
                         &task->error) &&
           reply_with_tenant(task);
}

static bool reread_own(struct task *task, struct policy_layer **own)
{
    const struct policy_layer *present = task->tenant->stack.layers[LEVEL_OWN];
    CLEANUP(json_release) json_t *wanted = json_copy((json_t *)task->body);
    if (!brings_policy(task) && !present)
        return true;
    if (!brings_policy(task) && !present->sources)
        return error_set(&task->error, "its policy came as text, so send the new text");
    if (!brings_policy(task))
        json_put(&wanted, "sources", json_incref(present->sources));
    if (!wanted)
        return error_memory(&task->error);
    *own = policy_layer_import(wanted, present, &task->error);
    return *own != NULL;
}

static bool reload_own(struct task *task)
{
    struct tenant *tenant = task->tenant;
    CLEANUP(policy_layer_release) struct policy_layer *own = NULL;
    if (!wants_previous(task))
        return reread_own(task, &own) &&
               change_reload(tenant, own, "reload", task->caller, &task->error);
    if (!tenant->has_previous)
        return error_set(&task->error, "there is no previous one to go back to");
    own = policy_layer_retain(tenant->previous);
    return change_reload(tenant, own, "rollback", task->caller, &task->error);
}

/* A run and the explicit proxy have only the base policy. */
static bool do_reload(struct task *task)
{
    bool attached = task->tenant->kind == TENANT_ATTACHED;
    if (brings_policy(task) && (!attached || wants_previous(task)))
        return error_set(&task->error,
                         "only an attached sandbox takes a policy, and not with `previous`");
    if (attached && json_object_get(task->body, "variables"))
        return error_set(&task->error, "an attached sandbox takes `secrets`, not `variables`");
    struct policy_layer *const *layer =
        &task->tenant->stack.layers[attached ? LEVEL_OWN : LEVEL_BASE];
    CLEANUP(policy_layer_release) struct policy_layer *before = policy_layer_retain(*layer);
    if (attached && !reload_own(task))
        return error_prefix(&task->error, "the old policy stays");
    if (!attached && !reload_base(task))
        return false;
    task->call->extra = json_pack("{so}", "changes", policy_diff(before, *layer));
    return task->call->extra ? reply_with_tenant(task) : reply(task, NULL);
}

static bool do_grant(struct task *task)
{
    const char *rule = json_member_string(task->body, "rule");
    if (!rule)
        return error_set(&task->error, "a grant needs a `rule`");
    return change_grant(task->tenant, rule,
                        json_number_value(json_object_get(task->body, "seconds")), task->caller,
                        &task->error) &&
           reply_with_tenant(task);
}

static bool do_cut(struct task *task)
{
    change_cut(task->tenant, task->caller);
    return reply_with_tenant(task);
}

static bool do_resume(struct task *task)
{
    if (!check_not_held(task))
        return false;
    change_resume(task->tenant, task->caller);
    return reply_with_tenant(task);
}

enum need {
    NEED_NOTHING,
    NEED_SERVICE,  /* Postern is not stopping */
    NEED_RUNNING,  /* and the sandbox is not starting or ending */
    NEED_ATTACHED, /* and it is an attached one */
};

static const struct {
    bool (*perform)(struct task *task);
    enum need need;
} handlers[OPERATION_COUNT] = {
    [OPERATION_HEALTH] = {do_health, NEED_NOTHING},
    [OPERATION_METRICS] = {do_metrics, NEED_NOTHING},
    [OPERATION_STATUS] = {do_status, NEED_NOTHING},
    [OPERATION_RELOAD_BASE] = {do_reload_base, NEED_SERVICE},
    [OPERATION_CUT_ALL] = {do_cut_all, NEED_NOTHING},
    [OPERATION_RESUME_ALL] = {do_resume_all, NEED_SERVICE},
    [OPERATION_REOPEN_LOG] = {do_reopen_log, NEED_NOTHING},
    [OPERATION_LIST] = {do_list, NEED_NOTHING},
    [OPERATION_ATTACH] = {do_attach, NEED_SERVICE},
    [OPERATION_SHOW] = {reply_with_tenant, NEED_NOTHING},
    [OPERATION_DETACH] = {do_detach, NEED_ATTACHED},
    [OPERATION_VERIFY] = {do_verify, NEED_RUNNING},
    [OPERATION_ASSIGN] = {do_assign, NEED_ATTACHED},
    [OPERATION_RELOAD] = {do_reload, NEED_RUNNING},
    [OPERATION_GRANT] = {do_grant, NEED_RUNNING},
    [OPERATION_CUT] = {do_cut, NEED_NOTHING},
    [OPERATION_RESUME] = {do_resume, NEED_RUNNING},
};

/* Returns 0, or a status with `task->error`. */
static unsigned check_needs(struct task *task, const struct route *route)
{
    enum need need = handlers[route->operation].need;
    const struct tenant *tenant = task->tenant = tenant_by_name(task->supervisor, route->name);
    if (route->name.length && !tenant) {
        error_set(&task->error, "there is no sandbox named %.*s; 'postern ls' lists them",
                  TEXT_ARGUMENTS(text_head(route->name, TENANT_NAME_MAX)));
        return 404;
    }
    if (need >= NEED_SERVICE && task->supervisor->stopping) {
        error_set(&task->error, "Postern is stopping; try again when it is back");
        return 503;
    }
    if (tenant && need >= NEED_RUNNING && tenant->phase != TENANT_RUNNING)
        error_set(&task->error, "%s is being attached, assigned or detached; try again",
                  tenant->name);
    else if (tenant && need == NEED_ATTACHED && tenant->kind != TENANT_ATTACHED)
        error_set(&task->error,
                  "%s was not attached, and lasts as its process does; cut, grant and "
                  "reload work on it",
                  tenant->name);
    else
        return 0;
    return 409;
}

void operation_perform(struct supervisor *supervisor, struct attachments *attachments,
                       const struct route *route, struct call *call)
{
    struct task task = {
        supervisor, attachments, call, {call->uid, &call->job}, .body = route->body};
    unsigned status = check_needs(&task, route);
    if (status == 404 && route->operation == OPERATION_DETACH && attachments &&
        attachments_forget(attachments, route->name))
        reply(&task, json_object());
    else if (status)
        call_fail(call, status, &task.error);
    else if (!handlers[route->operation].perform(&task))
        call_fail(call, task.error.number == EEXIST ? 409 : 422, &task.error);
}
