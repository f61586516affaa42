/* Replaces the base policy of every sandbox at once. Declared in changes.h. */
#include "rules/load.h"
#include "supervisor/host/secrets.h"
#include "supervisor/json_util.h"
#include "supervisor/sandbox/reload.h"
#include "supervisor/sandbox/renewal.h"
#include "supervisor/sandbox/sandbox_net.h"
#include "supervisor/warn_nonblock.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/statfs.h>

/* linux/magic.h has these only from Linux 5.17. */
#define SMB2_MAGIC 0xFE534D42
#define CIFS_MAGIC 0xFF534D42

/* Checks that `base` suits every sandbox, and stores each resulting stack. Changes nothing. */
static bool rebase_prepare(struct supervisor *supervisor, struct policy_layer *base,
                           struct error *error)
{
    CLEANUP(sandboxes_snapshot_free)
    struct sandbox **sandboxes = sandboxes_snapshot(supervisor, error);
    for (struct sandbox **each = sandboxes; each && *each; each++) {
        CLEANUP(policy_stack_free) struct policy_stack stack = {0};
        if (!change_prepare(*each, &stack, &(*each)->stack, LAYER_BASE, base, error) ||
            !policy_stack_store(&stack, supervisor->archive, error))
            return error_prefix(error, "it does not suit the sandbox %s", (*each)->name);
    }
    return sandboxes != NULL;
}

static void rebase_commit(struct sandbox *sandbox, struct policy_layer *base, const char *action,
                          struct caller caller)
{
    struct error error;
    CLEANUP(policy_stack_free) struct policy_stack stack = {0};
    if (!change_prepare(sandbox, &stack, &sandbox->stack, LAYER_BASE, base, &error)) {
        error_prefix(&error, "%s is cut, since it cannot be given the new policy", sandbox->name);
        warn_nonblock("%s", error.message);
        waitgroup_fail(caller.job, &error);
        change_cut(sandbox, caller);
        return;
    }
    /* An outdated ruleset is safe, because the proxy judges every connection that reaches it. */
    if (!sandbox_net_set_policy(sandbox, stack.policy, &error)) {
        error_prefix(&error, "%s cannot yet reach addresses that are newly allowed", sandbox->name);
        waitgroup_fail(caller.job, &error);
    }
    json_t *fields = change_rotated_secrets(sandbox->stack.layers[LAYER_BASE], base);
    change_stack(sandbox, &stack);
    change_announce(sandbox, action, fields, caller);
}

static bool rebase(struct supervisor *supervisor, struct policy_layer *base, const char *action,
                   struct caller caller, struct error *error)
{
    CLEANUP(policy_stack_free) struct policy_stack alone = {0};
    if (!policy_stack_derive(&alone, &supervisor->base, LAYER_BASE, base, error) ||
        !policy_stack_store(&alone, supervisor->archive, error) ||
        !rebase_prepare(supervisor, base, error))
        return false;
    CLEANUP(sandboxes_snapshot_free)
    struct sandbox **sandboxes = sandboxes_snapshot(supervisor, error);
    if (!sandboxes)
        return false;
    if (!policy_layer_same_rules(supervisor->base.layers[LAYER_BASE], base))
        policy_layer_replace(&supervisor->previous_base, supervisor->base.layers[LAYER_BASE]);
    renewal_follow_reload(supervisor->renewal, supervisor->base.layers[LAYER_BASE], base);
    policy_stack_move(&supervisor->base, &alone);
    for (struct sandbox **each = sandboxes; *each; each++) {
        if ((*each)->phase != SANDBOX_ENDING)
            rebase_commit(*each, base, action, caller);
        job_yield();
    }
    return true;
}

/*
 * A run's command cannot open its policy's files for writing, except for a moment after one has
 * been replaced, and it can keep that descriptor. The kernel refuses a read lease on a file that
 * any process has open or mapped for writing. NFS and SMB also refuse one for other reasons.
 */
static bool is_open_for_writing(const char *path)
{
    CLEANUP(fd_close) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    struct statfs system;
    if (fd < 0 || fstatfs(fd, &system) != 0)
        return false;
    uint32_t type = (uint32_t)system.f_type;
    if (type == NFS_SUPER_MAGIC || type == SMB2_MAGIC || type == CIFS_MAGIC)
        return false;
    /* Breaking the lease raises SIGIO, which would end this process. SIGURG is ignored. */
    return fcntl(fd, F_SETSIG, SIGURG) == 0 && fcntl(fd, F_SETLEASE, F_RDLCK) != 0 &&
           errno == EAGAIN;
}

static bool check_no_writers(const json_t *sources, struct error *error)
{
    BLOCKING_SCOPE;
    const char *path;
    for (size_t position = 0; (path = sources_next_file(sources, &position));)
        if (is_open_for_writing(path))
            return error_set(error,
                             "%s is open for writing, perhaps in the sandbox; check what it holds "
                             "and replace it, or use 'postern grant'",
                             path);
    return true;
}

/* `kept` has the values of the secrets that come from commands. */
static json_t *read_secrets(const struct policy *policy, const json_t *kept,
                            const json_t *variables, struct error *error)
{
    BLOCKING_SCOPE;
    CLEANUP(json_release) json_t *values = json_object();
    for (size_t i = 0; i < policy_secret_count(policy); i++) {
        struct secret secret = policy_secret(policy, i);
        json_t *value = NULL;
        if (secret.source == SECRET_FROM_ENVIRONMENT &&
            !(value = json_incref(json_object_get(kept, secret.name))))
            value = json_incref(json_object_get(variables, secret.location));
        if (!value && !(value = secret_read(secret.source, secret.location, error))) {
            error_prefix(error, "cannot read the secret %s", secret.name);
            return NULL;
        }
        json_put(&values, secret.name, value);
    }
    if (!values)
        error_memory(error);
    return values ? secrets_choose(policy, values, NULL, error) : NULL;
}

static bool reread(struct supervisor *supervisor, json_t *given, struct caller caller,
                   struct error *error)
{
    json_t *sources = supervisor->settings->sources;
    CLEANUP(json_release)
    json_t *variables = supervisor->variables ? json_copy(supervisor->variables) : json_object();
    CLEANUP(json_release)
    json_t *kept = renewal_kept_values(supervisor->renewal, supervisor->base.layers[LAYER_BASE]);
    if (!variables || !kept || (given && json_object_update(variables, given) != 0))
        return error_memory(error);
    if (!sources_check_lasting(sources, error) ||
        (supervisor->is_run && !check_no_writers(sources, error)))
        return false;
    CLEANUP(policy_layer_release)
    struct policy_layer *base = policy_layer_from_sources(sources, error);
    if (!base || !(base->secrets = read_secrets(base->policy, kept, variables, error)) ||
        !rebase(supervisor, base, "reload", caller, error))
        return false;
    json_replace(&supervisor->variables, json_incref(variables));
    return true;
}

bool change_base(struct supervisor *supervisor, bool previous, json_t *variables,
                 struct caller caller, struct error *error)
{
    if (previous && !supervisor->previous_base)
        return error_set(error, "there is no previous policy to go back to");
    CLEANUP(policy_layer_release)
    struct policy_layer *earlier = policy_layer_retain(supervisor->previous_base);
    bool changed = previous ? rebase(supervisor, earlier, "rollback", caller, error)
                            : reread(supervisor, variables, caller, error);
    supervisor->reloads++;
    supervisor->failed_reloads += !changed;
    return changed || error_prefix(error, "the old policy stays");
}

void change_base_unasked(struct supervisor *supervisor)
{
    struct error error;
    if (change_base(supervisor, false, NULL, (struct caller){UID_NONE, NULL}, &error))
        warn_nonblock("reloaded the policy, now %.12s", supervisor->base.digest.hex);
    else
        warn_nonblock("%s", error.message);
}
