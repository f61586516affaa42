#include "proxy/dispatch.h"

#include "ipc/fake_ip.h"
#include "proxy/log/decision.h"
#include "proxy/sandbox/sandbox.h"
#include "proxy/tunnel/tunnel.h"
#include "rules/url.h"

#include <string.h>

struct order {
    struct worker *worker;
    struct sandbox *sandbox; /* for orders that name one that exists */
    struct channel_message *message;
    json_int_t ticket; /* set to 0 by an order that will answer later */
    struct error error;
};

static const char *string_of(const struct order *order, const char *key)
{
    return json_string_value(json_object_get(order->message->body, key));
}

static json_int_t number_of(const struct order *order, const char *key)
{
    return json_integer_value(json_object_get(order->message->body, key));
}

static struct text handle_key(const json_int_t *handle)
{
    return (struct text){(const char *)handle, sizeof *handle};
}

static bool obey_ping(struct order *order UNUSED)
{
    return true;
}

static bool obey_hold(struct order *order)
{
    journal_settle(&order->worker->journal);
    channel_set_blocking(order->worker->channel, true);
    return true;
}

static bool obey_release(struct order *order)
{
    channel_set_blocking(order->worker->channel, false);
    return true;
}

static bool obey_log(struct order *order)
{
    journal_open(&order->worker->journal, fd_take(&order->message->fds[0]));
    return true;
}

static bool obey_network(struct order *order)
{
    return network_update(&order->worker->network, order->message->body, order->message->fds,
                          &order->error);
}

static bool obey_parent(struct order *order)
{
    return network_set_parent(&order->worker->network, order->message->body, &order->error);
}

static bool obey_trust(struct order *order)
{
    int *fds = order->message->fds;
    worker_trust_set(&order->worker->trust, fd_take(&fds[0]),
                     order->message->fd_count > 1 ? fd_take(&fds[1]) : -1);
    return true;
}

static bool obey_add(struct order *order)
{
    if (order->sandbox)
        return error_set(&order->error, "the worker already has that sandbox");
    struct sandbox *sandbox = sandbox_new(order->worker, order->message, &order->error);
    if (!sandbox)
        return false;
    if (hashmap_put(&order->worker->sandboxes, handle_key(&sandbox->handle), sandbox))
        return true;
    sandbox_free(sandbox);
    return error_memory(&order->error);
}

static bool obey_policy(struct order *order)
{
    return sandbox_set_policy(order->sandbox, order->message->body, order->message->fds,
                              order->message->fd_count, &order->error);
}

static bool obey_cut(struct order *order)
{
    sandbox_cut(order->sandbox);
    return true;
}

static bool obey_resume(struct order *order)
{
    sandbox_resume(order->sandbox);
    return true;
}

static bool obey_record(struct order *order)
{
    const char *event = string_of(order, "event");
    if (!event)
        return error_set(&order->error, "the record has no event");
    struct record record = scribe_begin(&order->sandbox->scribe, event);
    record_fields(&record, json_object_get(order->message->body, "fields"));
    bool kept = scribe_end(&order->sandbox->scribe, &record);
    return kept || error_memory(&order->error);
}

/* nftables knows only its sets. The policy can say more, such as that a deny rule covers it. */
static struct verdict packet_verdict(const struct sandbox *sandbox, const struct destination *to,
                                     bool is_tcp, struct text set)
{
    struct verdict verdict = policy_judge_connection(sandbox->policy, to);
    bool denied = !verdict_passes(verdict);
    if (text_equal(set, TEXT("metadata")) || (denied && verdict.reason == REASON_METADATA))
        return verdict_deny(REASON_METADATA);
    if (text_equal(set, TEXT("internal")) && to->host.address.version)
        return verdict_deny(REASON_INTERNAL);
    if (!is_tcp)
        return verdict_deny(REASON_UNSUPPORTED);
    return denied ? verdict : verdict_deny(REASON_NO_RULE);
}

static bool obey_packet(struct order *order)
{
    struct sandbox *sandbox = order->sandbox;
    const char *protocol = string_of(order, "proto");
    struct address address;
    if (!protocol || !address_parse(text_of(string_of(order, "addr")), &address))
        return error_set(&order->error, "the packet has no address or protocol");
    struct destination to = {.port = (uint16_t)number_of(order, "port")};
    to.protocol = protocol_of_port(to.port);
    if (!stand_ins_find(sandbox->stand_ins, &address, &to.host))
        host_from_address(&address, &to.host);
    bool is_tcp = strcmp(protocol, "tcp") == 0;
    struct entry entry = {
        .event = EVENT_PACKET,
        .verdict = packet_verdict(sandbox, &to, is_tcp, text_of(string_of(order, "set"))),
        .to = &to,
        .address = &address,
        .packet_protocol = protocol,
        .count = (uint64_t)number_of(order, "count"),
    };
    /* A connection to a closed port has the same record whether nftables or the proxy refused it.
     */
    if (text_equal(text_of(string_of(order, "set")), TEXT("port"))) {
        entry = (struct entry){.event = EVENT_CONNECT,
                               .verdict = entry.verdict,
                               .to = &to,
                               .flow = ++sandbox->ledger->flows,
                               .count = entry.count};
        if (to.host.address.version && range_contains(&sandbox->plan.whole, &address)) {
            entry.verdict = verdict_deny(REASON_NO_RULE);
            entry.detail = "no look-up gave this address";
        }
    }
    entry_write(sandbox, &entry);
    return true;
}

static bool obey_publish(struct order *order)
{
    int *fds = order->message->fds;
    tunnel_publish(order->sandbox, fd_take(&fds[1]), fd_take(&fds[0]),
                   (uint16_t)number_of(order, "port"));
    return true;
}

static bool obey_drain(struct order *order)
{
    sandbox_drain(order->sandbox, json_is_true(json_object_get(order->message->body, "gone")),
                  order->ticket);
    order->ticket = 0;
    return true;
}

static bool obey_remove(struct order *order)
{
    hashmap_remove(&order->worker->sandboxes, handle_key(&order->sandbox->handle));
    sandbox_free(order->sandbox);
    journal_settle(&order->worker->journal);
    return true;
}

static const struct {
    const char *type;
    bool needs_sandbox;
    size_t fds_least;
    bool (*obey)(struct order *order);
} orders[] = {
    {"log", false, 1, obey_log},        {"network", false, 2, obey_network},
    {"parent", false, 0, obey_parent},  {"trust", false, 1, obey_trust},
    {"add", false, 2, obey_add},        {"policy", true, 1, obey_policy},
    {"cut", true, 0, obey_cut},         {"resume", true, 0, obey_resume},
    {"record", true, 0, obey_record},   {"packet", true, 0, obey_packet},
    {"publish", true, 2, obey_publish}, {"drain", true, 0, obey_drain},
    {"remove", true, 0, obey_remove},   {"ping", false, 0, obey_ping},
    {"hold", false, 0, obey_hold},      {"release", false, 0, obey_release},
};

static bool order_obey(struct order *order)
{
    const struct channel_message *message = order->message;
    if (message->fds_lost)
        return error_set(&order->error, "the proxy is out of descriptors; raise `ulimit -Hn`");
    for (size_t i = 0; i < ARRAY_LENGTH(orders); i++) {
        if (strcmp(orders[i].type, message->type) != 0)
            continue;
        if (orders[i].needs_sandbox && !order->sandbox)
            return error_set(&order->error, "the worker has no such sandbox");
        if (message->fd_count >= orders[i].fds_least)
            return orders[i].obey(order);
    }
    return error_set(&order->error, "the worker does not understand '%s'", message->type);
}

/* Working on without one of these would mean judging by stale facts, or logging to a stale file. */
static bool is_vital(const char *type)
{
    return strcmp(type, "network") == 0 || strcmp(type, "parent") == 0 || strcmp(type, "log") == 0;
}

void orders_obey(struct worker *worker, struct channel_message *message)
{
    struct order order = {.worker = worker, .message = message};
    json_int_t handle = number_of(&order, "handle");
    order.sandbox = hashmap_get(&worker->sandboxes, handle_key(&handle));
    order.ticket = number_of(&order, "ticket");
    bool obeyed = order_obey(&order);
    if (order.ticket) {
        /* Whoever waits for the answer may read the log next. */
        worker->journal.urgent = true;
        journal_round(&worker->journal);
        worker_done(worker, order.ticket, obeyed ? NULL : order.error.message);
    }
    if (!obeyed && is_vital(message->type))
        worker_give_up(worker, order.error.message);
}
