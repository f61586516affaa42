/* Creates, finds, saves and frees sandboxes. lifecycle.c starts and ends them. */
#include "supervisor/sandbox/sandbox.h"

#include "audit/record_json.h"
#include "base/clock.h"
#include "base/random.h"
#include "netns-setup/gateway/gateway.h"
#include "supervisor/json_util.h"
#include "supervisor/sandbox/renewal.h"
#include "supervisor/warn_nonblock.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

static struct text handle_key(const uint64_t *handle)
{
    return (struct text){(const char *)handle, sizeof *handle};
}

struct sandbox *sandbox_by_name(const struct supervisor *supervisor, struct text name)
{
    return hashmap_get(&supervisor->by_name, name);
}

struct sandbox *sandbox_by_handle(const struct supervisor *supervisor, uint64_t handle)
{
    return hashmap_get(&supervisor->by_handle, handle_key(&handle));
}

struct sandbox *sandbox_of(const struct list *link)
{
    return CONTAINER_OF(link, struct sandbox, link);
}

static bool labels_check(json_t *labels, struct error *error)
{
    if (json_object_size(labels) > LABELS_MAX)
        return error_set(error, "there are more than %d labels; use fewer", LABELS_MAX);
    const char *key;
    json_t *value;
    json_object_foreach (labels, key, value)
        if (!key[0] || !json_is_string(value))
            return error_set(error, "each label needs a name, and text as its value");
    return true;
}

bool sandbox_identity_make(struct sandbox_identity *identity, const char *name, json_t *labels,
                           struct error *error)
{
    CLEANUP(buffer_free) struct buffer rendered = BUFFER(RECORD_IDENTITY_MAX);
    random_hex(identity->id, sizeof identity->id);
    if (!labels_check(labels, error) ||
        !record_identity(&rendered, name, identity->id, labels, error))
        return false;
    identity->labels = labels ? json_incref(labels) : json_object();
    return identity->labels || error_memory(error);
}

static bool sandbox_fill(struct sandbox *sandbox, const struct sandbox_spec *spec,
                         struct error *error)
{
    struct supervisor *supervisor = sandbox->supervisor;
    (void)snprintf(sandbox->name, sizeof sandbox->name, "%s", spec->name);
    if (!sandbox_identity_make(&sandbox->identity, spec->name, spec->labels, error))
        return false;
    if (spec->id)
        (void)snprintf(sandbox->identity.id, sizeof sandbox->identity.id, "%s", spec->id);
    if (!policy_stack_derive(&sandbox->stack, &supervisor->base, LAYER_OWN, spec->own, error))
        return false;
    return (sandbox->grants && sandbox->placeholders &&
            hashmap_put(&supervisor->by_name, text_of(sandbox->name), sandbox) &&
            hashmap_put(&supervisor->by_handle, handle_key(&sandbox->handle), sandbox)) ||
           error_memory(error);
}

static bool name_is_free(const struct supervisor *supervisor, const char *name, struct error *error)
{
    if (!sandbox_by_name(supervisor, text_of(name)))
        return true;
    error_set(error, "there is already a sandbox named %s; detach it, or choose another name",
              name);
    error->number = EEXIST;
    return false;
}

struct sandbox *sandbox_new(struct supervisor *supervisor, const struct sandbox_spec *spec,
                            struct error *error)
{
    if (!name_check(spec->name, error) || !name_is_free(supervisor, spec->name, error))
        return NULL;
    struct sandbox *sandbox = malloc(sizeof *sandbox);
    if (!sandbox) {
        error_memory(error);
        return NULL;
    }
    *sandbox = (struct sandbox){
        .supervisor = supervisor,
        .references = 1,
        .kind = spec->kind,
        .hooks = spec->hooks,
        .owner = spec->owner,
        .plan = supervisor->settings->plan,
        .began_us = clock_monotonic_us(),
        .started_ms = clock_wall_ms(),
        .grants = json_object(),
        .placeholders = json_object(),
        .ledger = -1,
        .traffic_fd = -1,
        .handle = ++supervisor->last_handle,
        .monitor = monitors_choose(&supervisor->monitors),
    };
    sandbox->started_us = sandbox->began_us;
    sandbox->monitor->sandboxes++;
    list_init(&sandbox->records);
    list_init(&sandbox->next_records);
    proxy_handle_init(sandbox);
    questions_init(sandbox);
    list_append(&supervisor->sandboxes, &sandbox->link);
    if (sandbox_fill(sandbox, spec, error))
        return sandbox;
    sandbox_remove(sandbox);
    return NULL;
}

const char *sandbox_policy_file(const struct sandbox *sandbox)
{
    const struct policy_layer *layer =
        sandbox->stack.layers[sandbox->kind == SANDBOX_RUN ? LAYER_BASE : LAYER_OWN];
    return layer && !sandbox->pod ? json_member_string(layer->sources, "policy") : NULL;
}

void sandbox_remove(struct sandbox *sandbox)
{
    struct supervisor *supervisor = sandbox->supervisor;
    sandbox->phase = SANDBOX_ENDING;
    list_remove(&sandbox->link);
    hashmap_remove(&supervisor->by_name, text_of(sandbox->name));
    hashmap_remove(&supervisor->by_handle, handle_key(&sandbox->handle));
    sandbox->monitor->sandboxes--;
    ev_timer_stop(supervisor->loop, &sandbox->expiry);
    nflog_pump_stop(&sandbox->refusals);
    if (sandbox->ending)
        renewal_dismiss(sandbox->renewal);
    renewal_free(&sandbox->renewal);
    if (sandbox->gateway)
        gateway_close(sandbox->gateway);
    sandbox->gateway = NULL;
    sandbox_release(sandbox);
}

struct sandbox *sandbox_retain(struct sandbox *sandbox)
{
    sandbox->references++;
    return sandbox;
}

void sandbox_release(struct sandbox *sandbox)
{
    if (--sandbox->references)
        return;
    process_search_free(sandbox);
    fd_close(&sandbox->ledger);
    fd_close(&sandbox->traffic_fd);
    if (sandbox->traffic)
        munmap(sandbox->traffic, sizeof *sandbox->traffic);
    policy_stack_free(&sandbox->stack);
    policy_layer_release(&sandbox->previous);
    json_t *values[] = {sandbox->identity.labels, sandbox->next_identity.labels,
                        sandbox->grants,          sandbox->placeholders,
                        sandbox->ending,          sandbox->grant_deadlines,
                        sandbox->last_secrets,    sandbox->retired_values};
    for (size_t i = 0; i < ARRAY_LENGTH(values); i++)
        json_decref(values[i]);
    free(sandbox);
}

static bool run_save(struct job *job, struct error *error)
{
    struct sandbox *sandbox = CONTAINER_OF(job, struct sandbox, save);
    bool saved = sandbox->ending || sandbox->hooks->save(sandbox, error);
    if (!saved) {
        error_prefix(error, "the change to %s is in force, but would not outlast a restart",
                     sandbox->name);
        warn_nonblock("%s", error->message);
    }
    sandbox_release(sandbox);
    return saved;
}

void sandbox_save_bounded(struct sandbox *sandbox, struct waitgroup *job, const char *if_stalled)
{
    if (!sandbox->hooks->save || sandbox->ending || sandbox->stopped)
        return;
    if (!list_linked(&sandbox->save.link))
        job_queue_add(&sandbox_retain(sandbox)->supervisor->saves, &sandbox->save, run_save);
    job_await(&sandbox->save, job, if_stalled);
}

void sandbox_save(struct sandbox *sandbox, struct waitgroup *job)
{
    sandbox_save_bounded(sandbox, job, NULL);
}
