#include "supervisor/sandbox/handoff.h"

#include "audit/record.h"
#include "base/random.h"
#include "netns-setup/gateway/gateway.h"
#include "supervisor/json_util.h"
#include "supervisor/sandbox/counters.h"
#include "supervisor/sandbox/reload.h"
#include "supervisor/warn_nonblock.h"

#include <stdlib.h>
#include <string.h>

#define PLACEHOLDER_DIGITS 32

_Static_assert(1 + LEVEL_COUNT + GATEWAY_SOCKETS_MAX + TENANT_SOCKETS_MAX <= CHANNEL_FDS_MAX,
               "an `add` fits one message");

/* A message that is being put together. */
struct parcel {
    json_t *body;
    int fds[CHANNEL_FDS_MAX];
    size_t fd_count, policy_bytes;
};

/* An answer that the tenant itself waits for. */
struct awaited {
    struct waitgroup job;
    struct tenant *tenant;
    json_t *record;
};

static struct waitgroup *awaited_begin(struct tenant *tenant, json_t *record,
                                       void (*finish)(struct waitgroup *))
{
    struct awaited *awaited = malloc(sizeof *awaited);
    if (!awaited)
        return NULL;
    *awaited = (struct awaited){.tenant = tenant_retain(tenant), .record = json_incref(record)};
    waitgroup_begin(&awaited->job, finish);
    return &awaited->job;
}

static void awaited_free(struct awaited *awaited)
{
    tenant_release(awaited->tenant);
    json_decref(awaited->record);
    free(awaited);
}

void custody_tell(struct tenant *tenant, const char *type, struct order order)
{
    if (tenant->custody != CUSTODY_WORKER) {
        json_decref(order.body);
        return;
    }
    json_put(&order.body, "type", json_string(type));
    json_put(&order.body, "handle", json_integer((json_int_t)tenant->handle));
    keeper_send(tenant->member->keeper, order);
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

json_t *custody_secrets(struct tenant *tenant)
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

static void pack_policy(struct tenant *tenant, struct parcel *parcel)
{
    json_t *hashes = json_array();
    for (size_t i = 0; i < LEVEL_COUNT; i++) {
        const struct policy_layer *layer = tenant->stack.layers[i];
        if (!layer)
            continue;
        json_collect(&hashes, json_string(layer->digest.hex));
        parcel->fds[parcel->fd_count++] = policy_fd(layer->policy);
        parcel->policy_bytes += layer->size;
    }
    json_put(&parcel->body, "layers", hashes);
    json_put(&parcel->body, "secrets", custody_secrets(tenant));
}

static void pack_sockets(const struct tenant *tenant, struct parcel *parcel)
{
    json_t *roles = json_array();
    struct gateway_socket sockets[GATEWAY_SOCKETS_MAX];
    size_t count = tenant->gateway ? gateway_sockets(tenant->gateway, sockets) : 0;
    for (size_t i = 0; i < count; i++) {
        json_collect(&roles, json_pack("{ss}", "role", sockets[i].role));
        parcel->fds[parcel->fd_count++] = sockets[i].fd;
    }
    for (size_t i = 0; i < json_array_size(tenant->sockets); i++) {
        json_t *socket = json_array_get(tenant->sockets, i);
        json_collect(&roles, json_incref(socket));
        parcel->fds[parcel->fd_count++] = (int)json_member_number(socket, "fd");
    }
    json_put(&parcel->body, "sockets", roles);
}

static void send_parcel(struct tenant *tenant, const char *type, const struct parcel *parcel,
                        enum answer answer, struct waitgroup *job)
{
    custody_tell(tenant, type,
                 (struct order){parcel->body, parcel->fds, parcel->fd_count, answer,
                                parcel->policy_bytes, job});
}

void custody_give(struct tenant *tenant, struct waitgroup *job)
{
    if (!keeper_status(tenant->member->keeper).pid) {
        if (job)
            job->interrupted = true;
        return;
    }
    struct parcel parcel = {.fds = {tenant->ledger}, .fd_count = 1};
    parcel.body = json_pack(
        "{ss ss sO ss sb sb sO*}", "name", tenant->name, "id", tenant->identity.id, "labels",
        tenant->identity.labels, "range", range_format(&tenant->plan.whole).text, "notices",
        tenant->hooks->notice != NULL, "cut", tenant->cut, "clients", tenant->clients);
    pack_policy(tenant, &parcel);
    pack_sockets(tenant, &parcel);
    tenant->custody = CUSTODY_WORKER;
    send_parcel(tenant, "add", &parcel, ANSWER_SOON, job);
}

static void on_restored(struct waitgroup *job)
{
    struct awaited *awaited = CONTAINER_OF(job, struct awaited, job);
    if (job->failed && awaited->tenant->custody == CUSTODY_WORKER) {
        remark("%s has no network until it is reloaded: %s", awaited->tenant->name,
               job->error.message);
        custody_regain(awaited->tenant);
    }
    awaited_free(awaited);
}

void custody_restore(struct tenant *tenant)
{
    if (tenant->phase != TENANT_RUNNING || tenant->custody != CUSTODY_OURS)
        return;
    struct waitgroup *job = awaited_begin(tenant, NULL, on_restored);
    custody_give(tenant, job);
    waitgroup_done(job);
}

void custody_send_policy(struct tenant *tenant, struct waitgroup *job)
{
    if (tenant->custody != CUSTODY_WORKER) {
        custody_restore(tenant);
        return;
    }
    struct parcel parcel = {.body = json_object()};
    pack_policy(tenant, &parcel);
    send_parcel(tenant, "policy", &parcel, ANSWER_OBEY, job);
}

void custody_recall(struct tenant *tenant, struct waitgroup *job)
{
    if (tenant->custody != CUSTODY_WORKER)
        return;
    custody_tell(tenant, "remove",
                 (struct order){json_object(), .answer = ANSWER_OBEY, .job = job});
    tenant->custody = CUSTODY_RETURNING;
}

bool custody_write(struct tenant *tenant, const char *event, json_t *fields, struct error *error)
{
    INVARIANT(tenant->custody == CUSTODY_OURS);
    CLEANUP(json_release) json_t *taken = fields;
    CLEANUP(buffer_free) struct buffer identity = BUFFER(RECORD_IDENTITY_MAX);
    if (!taken)
        return error_memory(error);
    struct ledger ledger = ledger_read(tenant->ledger);
    ledger.seq++;
    ledger_write(tenant->ledger, &ledger);
    return record_identity(&identity, tenant->name, tenant->identity.id, tenant->identity.labels,
                           error) &&
           logbook_write(tenant->supervisor->logbook, buffer_text(&identity), ledger.seq, event,
                         taken, error);
}

static void record_again(struct tenant *tenant, const json_t *record)
{
    custody_record(tenant, json_member_string(record, "event"),
                   json_incref(json_object_get(record, "fields")));
}

static void on_recorded(struct waitgroup *job)
{
    struct awaited *awaited = CONTAINER_OF(job, struct awaited, job);
    if (job->interrupted && awaited->tenant->custody == CUSTODY_OURS)
        record_again(awaited->tenant, awaited->record);
    else if (job->failed)
        remark("a record of %s is lost: %s", awaited->tenant->name, job->error.message);
    awaited_free(awaited);
}

void custody_record(struct tenant *tenant, const char *event, json_t *fields)
{
    struct error error;
    if (tenant->custody == CUSTODY_OURS) {
        if (!custody_write(tenant, event, fields, &error))
            remark("a %s record of %s is lost: %s", event, tenant->name, error.message);
        return;
    }
    json_t *record = json_pack("{ss so}", "event", event, "fields", fields);
    if (tenant->custody == CUSTODY_WORKER) {
        struct waitgroup *job = record ? awaited_begin(tenant, record, on_recorded) : NULL;
        custody_tell(tenant, "record", (struct order){record, .answer = ANSWER_SOON, .job = job});
        waitgroup_done(job);
    } else if (json_array_append_new(tenant->deferred, record) != 0) {
        remark("a %s record of %s is lost: out of memory", event, tenant->name);
    }
}

static void note_cut(struct tenant *tenant)
{
    if (tenant->cut)
        return;
    tenant->cut = true;
    swap_save(tenant, NULL);
}

void custody_regain(struct tenant *tenant)
{
    tenant->custody = CUSTODY_OURS;
    struct ledger ledger = ledger_read(tenant->ledger);
    /* The worker may have ended between cutting it and saying so. */
    if (ledger.cut)
        note_cut(tenant);
    if (ledger.flows_open || ledger.cut) {
        ledger.flows_open = ledger.cut = 0;
        ledger_write(tenant->ledger, &ledger);
    }
    for (size_t i = 0; i < json_array_size(tenant->deferred); i++)
        record_again(tenant, json_array_get(tenant->deferred, i));
    json_array_clear(tenant->deferred);
}

void custody_hear(struct tenant *tenant, const struct channel_message *message)
{
    const char *kind = json_member_string(message->body, "kind");
    const char *key = json_member_string(message->body, "key");
    const char *text = json_member_string(message->body, "text");
    if (strcmp(message->type, "cut") == 0 && !tenant->cut) {
        /* A `resume` may have crossed this on its way. */
        custody_tell(tenant, "cut", (struct order){json_object(), .answer = ANSWER_OBEY});
        note_cut(tenant);
    }
    if (strcmp(message->type, "notice") == 0 && tenant->hooks->notice && kind && key && text)
        tenant->hooks->notice(tenant, kind, key, text);
}
