#include "proxy/sandbox/sandbox.h"

#include "ipc/fake_ip.h"
#include "proxy/dns/dns_udp.h"
#include "proxy/exchange/session.h"
#include "proxy/flow/flow.h"
#include "proxy/listener.h"
#include "proxy/worker.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

static void sandbox_end_traffic(struct sandbox *sandbox, const char *why)
{
    LIST_EACH (link, &sandbox->flows)
        flow_abort(CONTAINER_OF(link, struct flow, link), why);
    datagrams_drop(sandbox);
}

static void sandbox_answer_drain(struct sandbox *sandbox)
{
    if (sandbox->drain_ticket)
        worker_done(sandbox->worker, sandbox->drain_ticket, NULL);
    sandbox->drain_ticket = 0;
}

static void sandbox_run(struct task *task)
{
    struct sandbox *sandbox = CONTAINER_OF(task, struct sandbox, task);
    if (sandbox->cut)
        sandbox_cut(sandbox);
    if (list_empty(&sandbox->flows))
        sandbox_answer_drain(sandbox);
}

void sandbox_cut(struct sandbox *sandbox)
{
    sandbox->cut = true;
    if (!list_empty(&sandbox->flows) || sandbox->question_count)
        sandbox_end_traffic(sandbox, "cut");
}

void sandbox_auto_cut(struct sandbox *sandbox, enum reason reason)
{
    if (sandbox->cut)
        return;
    sandbox->cut = true;
    sandbox->ledger->cut = 1;
    task_schedule(&sandbox->task);
    struct record record = scribe_begin(&sandbox->scribe, "policy");
    record_string(&record, "action", "cut");
    record_string(&record, "reason", reason_name(reason));
    record_string(&record, "detail", "cut_on");
    scribe_end(&sandbox->scribe, &record);
    worker_tell(sandbox->worker, json_pack("{ss sI ss}", "type", "cut", "handle", sandbox->handle,
                                           "reason", reason_name(reason)));
}

void sandbox_resume(struct sandbox *sandbox)
{
    if (sandbox->cut)
        sandbox_cut(sandbox);
    sandbox->cut = false;
    sandbox->ledger->cut = 0;
}

void sandbox_drain(struct sandbox *sandbox, bool gone, json_int_t ticket)
{
    sandbox_answer_drain(sandbox);
    sandbox->drain_ticket = ticket;
    sandbox->draining = true;
    sandbox->gone |= gone;
    listeners_drain(sandbox);
    LIST_EACH (link, &sandbox->flows)
        task_schedule(&CONTAINER_OF(link, struct flow, link)->task);
    task_schedule(&sandbox->task);
}

bool sandbox_set_policy(struct sandbox *sandbox, const json_t *body, const int *blobs,
                        size_t blob_count, struct error *error)
{
    struct layers layers = {0};
    struct hashmap *cache = &sandbox->worker->layers;
    if (!layers_load(&layers, cache, json_object_get(body, "layers"), blobs, blob_count, error))
        return false;
    struct secrets *secrets = secrets_new(json_object_get(body, "secrets"), layers.policy, error);
    if (!secrets) {
        layers_release(&layers, cache);
        return false;
    }
    struct layers previous = sandbox->layers;
    secrets_free(sandbox->http->secrets);
    sandbox->http->secrets = secrets;
    sandbox->layers = layers;
    sandbox->policy = layers.policy;
    sandbox->limits = policy_limits(layers.policy);
    /* Verdicts point into the previous policy until each flow has been judged again. */
    LIST_EACH (link, &sandbox->flows)
        flow_rejudge(CONTAINER_OF(link, struct flow, link));
    layers_release(&previous, cache);
    return true;
}

static bool sandbox_read_clients(struct sandbox *sandbox, const json_t *clients,
                                 struct error *error)
{
    size_t count = json_array_size(clients);
    if (count && !(sandbox->clients = calloc(count, sizeof *sandbox->clients)))
        return error_memory(error);
    for (; sandbox->client_count < count; sandbox->client_count++) {
        const char *range = json_string_value(json_array_get(clients, sandbox->client_count));
        if (!range_parse(text_of(range), &sandbox->clients[sandbox->client_count]))
            return error_set(error, "a client range is malformed");
    }
    return true;
}

static bool sandbox_read(struct sandbox *sandbox, struct channel_message *message,
                         struct error *error)
{
    const json_t *body = message->body;
    const char *name = json_string_value(json_object_get(body, "name"));
    const char *id = json_string_value(json_object_get(body, "id"));
    const char *range = json_string_value(json_object_get(body, "range"));
    const json_t *sockets = json_object_get(body, "sockets");
    size_t layer_count = json_array_size(json_object_get(body, "layers"));
    if (!name || !id || message->fd_count != 1 + layer_count + json_array_size(sockets) ||
        !subnet_parse(text_of(range ? range : ADDRESS_PLAN_DEFAULT), &sandbox->plan))
        return error_set(error, "the description of the sandbox is malformed");
    (void)snprintf(sandbox->id, sizeof sandbox->id, "%s", id);
    sandbox->handle = json_integer_value(json_object_get(body, "handle"));
    sandbox->notices = json_is_true(json_object_get(body, "notices"));
    sandbox->cut = json_is_true(json_object_get(body, "cut")) || sandbox->ledger->cut;
    sandbox->stand_ins = stand_ins_open(fd_take(&message->fds[0]), &sandbox->plan.stand_ins, error);
    return sandbox->stand_ins &&
           record_identity(&sandbox->scribe.identity, name, id, json_object_get(body, "labels"),
                           error) &&
           sandbox_read_clients(sandbox, json_object_get(body, "clients"), error) &&
           sandbox_set_policy(sandbox, body, &message->fds[1], layer_count, error) &&
           listeners_adopt(sandbox, sockets, &message->fds[1 + layer_count], error);
}

struct sandbox *sandbox_new(struct worker *worker, struct channel_message *message,
                            struct error *error)
{
    struct ledger *ledger =
        mmap(NULL, sizeof *ledger, PROT_READ | PROT_WRITE, MAP_SHARED, message->fds[0], 0);
    if (ledger == MAP_FAILED) {
        error_system(error, "cannot map the sandbox's ledger");
        return NULL;
    }
    struct sandbox *sandbox = malloc(sizeof *sandbox);
    if (!sandbox) {
        munmap(ledger, sizeof *ledger);
        error_memory(error);
        return NULL;
    }
    *sandbox =
        (struct sandbox){.worker = worker, .ledger = ledger, .sockets.whole = &worker->sockets};
    worker->sockets.open++; /* the ledger's descriptor counts against the same budget */
    ledger->flows_open = 0;
    list_init(&sandbox->listeners);
    list_init(&sandbox->flows);
    list_init(&sandbox->questions);
    lane_init(&sandbox->lane, &worker->turn);
    task_init(&sandbox->task, &sandbox->lane, sandbox_run);
    scribe_init(&sandbox->scribe, &worker->journal, ledger);
    dns_cache_init(&sandbox->pins, &worker->network);
    sandbox->http = calloc(1, sizeof *sandbox->http);
    if (sandbox->http ? sandbox_read(sandbox, message, error) : error_memory(error))
        return sandbox;
    sandbox_free(sandbox);
    return NULL;
}

void sandbox_free(struct sandbox *sandbox)
{
    sandbox_end_traffic(sandbox, "shutdown");
    listeners_release(sandbox);
    sandbox_answer_drain(sandbox);
    scribe_finish(&sandbox->scribe);
    task_cancel(&sandbox->task);
    lane_end(&sandbox->lane);
    dns_cache_free(&sandbox->pins);
    free(sandbox->dns_attempts);
    stand_ins_free(sandbox->stand_ins);
    http_shared_free(sandbox->http);
    layers_release(&sandbox->layers, &sandbox->worker->layers);
    munmap(sandbox->ledger, sizeof *sandbox->ledger);
    sandbox->worker->sockets.open--;
    free(sandbox->clients);
    free(sandbox);
}
