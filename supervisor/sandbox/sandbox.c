/* Making, finding and freeing tenants. Their comings and goings are in lifecycle.c. */
#include "supervisor/sandbox/sandbox.h"

#include "audit/record_json.h"
#include "base/clock.h"
#include "base/random.h"
#include "netns-setup/gateway/gateway.h"
#include "supervisor/json_util.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#define PLACEHOLDER_DIGITS 32

static struct text handle_key(const uint64_t *handle)
{
    return (struct text){(const char *)handle, sizeof *handle};
}

struct tenant *tenant_by_name(const struct supervisor *supervisor, struct text name)
{
    return hashmap_get(&supervisor->by_name, name);
}

struct tenant *tenant_by_handle(const struct supervisor *supervisor, uint64_t handle)
{
    return hashmap_get(&supervisor->by_handle, handle_key(&handle));
}

struct tenant *tenant_of(const struct list *link)
{
    return CONTAINER_OF(link, struct tenant, link);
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

bool identity_make(struct tenant_identity *identity, const char *name, json_t *labels,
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

static bool tenant_fill(struct tenant *tenant, const struct tenant_spec *spec, struct error *error)
{
    struct supervisor *supervisor = tenant->supervisor;
    (void)snprintf(tenant->name, sizeof tenant->name, "%s", spec->name);
    if (!identity_make(&tenant->identity, spec->name, spec->labels, error))
        return false;
    if (spec->id)
        (void)snprintf(tenant->identity.id, sizeof tenant->identity.id, "%s", spec->id);
    if (!policy_stack_derive(&tenant->stack, &supervisor->base, LEVEL_OWN, spec->own, error))
        return false;
    return (tenant->grants && tenant->placeholders &&
            hashmap_put(&supervisor->by_name, text_of(tenant->name), tenant) &&
            hashmap_put(&supervisor->by_handle, handle_key(&tenant->handle), tenant)) ||
           error_memory(error);
}

static bool name_is_free(const struct supervisor *supervisor, const char *name, struct error *error)
{
    if (!tenant_by_name(supervisor, text_of(name)))
        return true;
    error_set(error, "there is already a sandbox named %s; detach it, or choose another name",
              name);
    error->number = EEXIST;
    return false;
}

struct tenant *tenant_new(struct supervisor *supervisor, const struct tenant_spec *spec,
                          struct error *error)
{
    if (!name_check(spec->name, error) || !name_is_free(supervisor, spec->name, error))
        return NULL;
    struct tenant *tenant = malloc(sizeof *tenant);
    if (!tenant) {
        error_memory(error);
        return NULL;
    }
    *tenant = (struct tenant){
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
    tenant->started_us = tenant->began_us;
    tenant->monitor->sandboxes++;
    list_init(&tenant->records);
    proxy_handle_init(tenant);
    list_append(&supervisor->tenants, &tenant->link);
    if (tenant_fill(tenant, spec, error))
        return tenant;
    tenant_remove(tenant);
    return NULL;
}

/* Nothing can hand a pod its variables, so its placeholders are ones that a manifest can hold. */
static json_t *placeholder_for(struct tenant *tenant, const char *name)
{
    if (!json_object_get(tenant->placeholders, name)) {
        char digits[PLACEHOLDER_DIGITS + 1];
        random_hex(digits, sizeof digits);
        (void)json_object_set_new(tenant->placeholders, name,
                                  tenant->pod ? json_sprintf("postern.%s.placeholder", name)
                                              : json_sprintf("postern_%s", digits));
    }
    return json_object_get(tenant->placeholders, name);
}

json_t *tenant_secrets(struct tenant *tenant)
{
    CLEANUP(json_release) json_t *values = policy_stack_secrets(&tenant->stack);
    json_t *list = values ? json_array() : NULL;
    const char *name;
    json_t *value;
    json_object_foreach (values, name, value)
        json_collect(&list, json_pack("{ss sO sO}", "name", name, "placeholder",
                                      placeholder_for(tenant, name), "value", value));
    return list;
}

void tenant_remove(struct tenant *tenant)
{
    struct supervisor *supervisor = tenant->supervisor;
    tenant->phase = TENANT_ENDING;
    list_remove(&tenant->link);
    hashmap_remove(&supervisor->by_name, text_of(tenant->name));
    hashmap_remove(&supervisor->by_handle, handle_key(&tenant->handle));
    tenant->monitor->sandboxes--;
    ev_timer_stop(supervisor->loop, &tenant->expiry);
    nflog_pump_stop(&tenant->refusals);
    if (tenant->gateway)
        gateway_close(tenant->gateway);
    tenant->gateway = NULL;
    tenant_release(tenant);
}

struct tenant *tenant_retain(struct tenant *tenant)
{
    tenant->references++;
    return tenant;
}

void tenant_release(struct tenant *tenant)
{
    if (--tenant->references)
        return;
    fd_close(&tenant->ledger);
    fd_close(&tenant->traffic_fd);
    if (tenant->traffic)
        munmap(tenant->traffic, sizeof *tenant->traffic);
    policy_stack_free(&tenant->stack);
    policy_layer_release(&tenant->previous);
    json_t *values[] = {tenant->identity.labels, tenant->next_identity.labels,
                        tenant->grants,          tenant->placeholders,
                        tenant->ending,          tenant->grant_deadlines};
    for (size_t i = 0; i < ARRAY_LENGTH(values); i++)
        json_decref(values[i]);
    free(tenant);
}
