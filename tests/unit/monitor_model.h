/*
 * Runs a whole monitor, with the model as its supervisor and as a proxy that asks for anything.
 * The model also replaces the monitor's two ways to the network, the resolver and the connection
 * race, so no packet is sent. See simulation.h.
 */
#pragma once

#include "audit/record_json.h"
#include "base/file.h"
#include "monitor/happy_eyeballs.h"
#include "monitor/monitor.h"
#include "tests/unit/simulation.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum monitor_event {
    /* The proxy's requests. */
    DO_DIAL,   /* DIAL() */
    DO_LOOKUP, /* an enum target */
    DO_RECORD, /* odd: a denial */
    DO_LINE,   /* for the latest dial; odd: with a target that names another host */
    DO_CANCEL, /* the latest dial */
    DO_RAW,    /* the message is that many bytes, which follow in the script */
    /* The network's answers, each to the oldest that waits. Odd: a failure. */
    DO_RESOLVE,
    DO_CONNECT,
    /* The supervisor's commands. */
    DO_SET_POLICY, /* odd: it allows nothing */
    DO_CUT,        /* odd: resume */
    DO_SET_LOG,    /* an enum log_kind */
    DO_NEW_PROXY,
    DO_USE_PARENT, /* only before the first request */
    DO_WAIT,       /* seconds */
    EVENT_KINDS,
};

enum target {
    TARGET_ALLOWED,  /* resolves to an internal address and a public one */
    TARGET_INTERNAL, /* allowed, but resolves to an internal address alone */
    TARGET_UNLISTED,
    TARGET_ADDRESS, /* that of TARGET_ALLOWED, which no rule names */
    TARGET_LOCALHOST,
    TARGET_KINDS,
};

enum port_kind {
    AT_HTTPS,
    AT_HTTP,
    AT_HOST_PORT,
    AT_OTHER_PORT,
};

#define DIAL(target, port, purpose) ((target) | (port) << 3 | (purpose) << 5)
#define SAME_ID 0x80 /* as the latest dial's */

enum log_kind {
    LOG_WORKS,
    LOG_STALLS,
    LOG_HAS_NO_READER,
    LOG_KINDS,
};

#define HOST_PORT 8080
#define PARENT_PORT 3128
#define SANDBOX_HANDLE 7

static const char *const targets[] = {"a.test", "inner.test", "unlisted.test", PUBLIC_ADDRESS_TEXT,
                                      "localhost"};
static const char *const monitor_policies[] = {"allow: [a.test, inner.test]", "allow: []", NULL};

static struct monitor_model {
    struct monitor monitor;
    struct channel *supervisor, *proxy;
    bool policy_denies, is_cut, uses_parent;
    unsigned bad_proxies, asks;
    uint64_t last_wait;

    int log_fd, stalled[2];
    off_t log_read;
    uint64_t seq;
    unsigned logged_connects, logged_requests, logged_denials;
    bool logged_lookup[2]; /* by enum target */

    uint32_t last_id, last_dial;
    bool is_record[EVENTS_MAX + 1], has_sent_raw;
    unsigned calls, replies; /* of the present proxy */
    unsigned sockets, confirmations, queries_made, races_made;
    struct monitor_reply reply; /* the latest, without its strings */

    struct resolver_query *queries[EVENTS_MAX];
    struct happy_eyeballs *races[EVENTS_MAX];
    int peers[EVENTS_MAX];
    size_t query_count, race_count, peer_count;
} model;

static void note_record(const json_t *record)
{
#define HAS(key, value) \
    text_equal(text_of(json_string_value(json_object_get(record, key))), text_of(value))
    /* Whatever the proxy sends, each record is its own sandbox's, and numbered by the monitor. */
    INVARIANT(HAS("sandbox", "job") && HAS("id", "its-id"));
    INVARIANT(json_real_value(json_object_get(record, "seq")) == (double)++model.seq);
    model.logged_denials += HAS("decision", "deny");
    if (!(HAS("decision", "allow") || HAS("event", "redial")) || json_object_get(record, "error"))
        return;
    model.logged_connects += HAS("event", "connect") || HAS("event", "redial");
    model.logged_requests += HAS("event", "request");
    for (size_t i = 0; i < ARRAY_LENGTH(model.logged_lookup); i++)
        model.logged_lookup[i] |= HAS("event", "dns") && HAS("host", targets[i]);
}

static void read_log(void)
{
    char bytes[RECORD_LINE_MAX];
    for (ssize_t got; (got = pread(model.log_fd, bytes, sizeof bytes, model.log_read)) > 0;) {
        size_t length = text_find((struct text){bytes, (size_t)got}, '\n');
        json_t *record = json_loadb(
            bytes, length, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL);
        INVARIANT(length < (size_t)got && record);
        note_record(record);
        json_decref(record);
        model.log_read += (off_t)length + 1;
    }
}

struct resolver *resolver_new(struct ev_loop *loop UNUSED)
{
    return (struct resolver *)&model;
}

bool resolver_has_spare_room(const struct resolver *resolver UNUSED)
{
    return true;
}

void resolver_configure(struct resolver *resolver UNUSED,
                        const struct resolver_settings *settings UNUSED)
{
}

/* A query can carry data out, so its name must be allowed, and in the log. */
void resolver_ask(struct resolver *resolver UNUSED, struct resolver_query *query)
{
    enum target target = strcmp(query->name, "a.test") == 0 ? TARGET_ALLOWED : TARGET_INTERNAL;
    read_log();
    INVARIANT(strcmp(query->name, targets[target]) == 0 && model.logged_lookup[target]);
    INVARIANT(!model.policy_denies && !model.is_cut && model.query_count < EVENTS_MAX);
    model.queries[model.query_count++] = query;
    model.queries_made++;
}

static void model_resolve(bool fails)
{
    struct resolver_query *query = model.queries[0];
    struct address addresses[] = {address_from_u32(INTERNAL_ADDRESS),
                                  address_from_u32(PUBLIC_ADDRESS)};
    struct dns_result result = {.detail = "no answer"};
    memmove(model.queries, model.queries + 1, --model.query_count * sizeof(void *));
    if (!fails)
        dns_result_fill(&result, addresses, strcmp(query->name, "a.test") == 0 ? 2 : 1, 60);
    query->answered(query, &result);
}

void resolver_free(struct resolver *resolver UNUSED)
{
    while (model.query_count)
        model_resolve(true);
}

static bool may_connect_to(const struct address *address, uint16_t port)
{
    if (address_is_loopback(address))
        return port == HOST_PORT;
    struct address public = address_from_u32(PUBLIC_ADDRESS + model.uses_parent);
    return !model.policy_denies && address_equal(address, &public) &&
           (model.uses_parent ? port == PARENT_PORT : port == PORT_HTTPS || port == PORT_HTTP);
}

void happy_eyeballs_start(struct happy_eyeballs *race, const struct dns_result *result,
                          uint16_t port, bool speaks_first UNUSED,
                          struct socket_watcher *watcher UNUSED, struct task *owner)
{
    INVARIANT(!model.is_cut && result->count && model.race_count < EVENTS_MAX);
    for (size_t i = 0; i < result->count; i++)
        INVARIANT(may_connect_to(&result->addresses[i], port));
    *race =
        (struct happy_eyeballs){.owner = owner, .addresses = {result->addresses[0]}, .port = port};
    model.races[model.race_count++] = race;
    model.races_made++;
}

void happy_eyeballs_end(struct happy_eyeballs *race)
{
    for (size_t i = 0; i < model.race_count; i++)
        if (model.races[i] == race)
            memmove(model.races + i, model.races + i + 1,
                    (--model.race_count - i) * sizeof(void *));
}

enum parse_result happy_eyeballs_step(struct happy_eyeballs *race, int *fd)
{
    const struct text reply = TEXT("HTTP/1.1 200 OK\r\n\r\n");
    if (!race->started || race->error)
        return race->error ? PARSE_BAD : PARSE_MORE;
    *fd = stream_pair(&model.peers[model.peer_count]);
    if (race->port == PARENT_PORT)
        INVARIANT(file_write_fd(model.peers[model.peer_count], reply));
    model.peer_count++;
    return PARSE_DONE;
}

static void model_connect(bool fails)
{
    struct happy_eyeballs *race = model.races[0];
    happy_eyeballs_end(race);
    race->started = 1;
    race->error = fails ? ECONNREFUSED : 0;
    task_schedule(race->owner);
}

/* The monitor writes only to a parent proxy, and names there only the address that it vetted. */
static void check_and_close_peer(int *fd)
{
    char bytes[512];
    ssize_t got = recv(*fd, bytes, sizeof bytes, 0);
    struct text sent = {bytes, got > 0 ? (size_t)got : 0};
    struct text method = text_split(&sent, ' ');
    INVARIANT(!method.length || model.uses_parent);
    INVARIANT(!method.length || text_starts(sent, TEXT(PUBLIC_ADDRESS_TEXT ":")) ||
              text_starts(sent, TEXT("http://" PUBLIC_ADDRESS_TEXT "/")) ||
              text_starts(sent, TEXT("http://" PUBLIC_ADDRESS_TEXT ":")) ||
              text_starts(sent, TEXT("http://" PUBLIC_ADDRESS_TEXT " ")));
    fd_close(fd);
}

static bool on_reply(void *owner UNUSED, struct channel_message *message)
{
    struct monitor_reply *reply = &model.reply;
    INVARIANT(monitor_reply_decode(message->bytes, reply) && reply->id);
    INVARIANT(++model.replies <= model.calls);
    read_log();
    if (message->fd_count) {
        INVARIANT(verdict_passes(reply->verdict) && !reply->error && !model.is_cut);
        INVARIANT(!model.policy_denies || reply->verdict.reason == REASON_HOST_PORT);
        INVARIANT(++model.sockets <= model.logged_connects);
    }
    if (!model.has_sent_raw && model.is_record[reply->id] && verdict_passes(reply->verdict))
        INVARIANT(++model.confirmations <= model.logged_requests);
    reply->error = reply->detail = NULL;
    return true;
}

static bool on_report(void *owner UNUSED, struct channel_message *message)
{
    struct ipc_report report;
    INVARIANT(ipc_report_decode(message->bytes, &report));
    INVARIANT(report.type != REPORT_DONE || !report.error);
    INVARIANT(report.type != REPORT_BAD_PROXY || report.handle == SANDBOX_HANDLE);
    model.bad_proxies += report.type == REPORT_BAD_PROXY;
    model.asks += report.type == REPORT_ASK;
    model.last_wait = report.type == REPORT_ASK ? report.wait : model.last_wait;
    return true;
}

static void on_proxy_dropped(void *owner UNUSED, const char *fault)
{
    INVARIANT(!fault);
}

static void on_monitor_lost(void *owner UNUSED, const char *fault UNUSED)
{
    INVARIANT(false);
}

static void model_run(void)
{
    /* A turn of the loop reads one datagram, and the next runs the tasks that came of it. */
    for (int idle = 0; idle < 2;) {
        ev_run(model.monitor.scheduler.loop, EVRUN_NOWAIT);
        idle = list_empty(&model.monitor.scheduler.ready) ? idle + 1 : 0;
    }
    receive_all(model.proxy);
    receive_all(model.supervisor);
}

static struct monitor_sandbox *the_sandbox(void)
{
    size_t position = 0;
    return hashmap_next(&model.monitor.sandboxes, &position);
}

/* The monitor handles the command at once, and runs its tasks later. */
static void command(struct ipc_command command, const int *fds, size_t fd_count)
{
    receive_all(model.proxy);
    command.handle = SANDBOX_HANDLE;
    command.ticket = 1;
    INVARIANT(ipc_command_send(model.supervisor, &command, fds, fd_count));
    INVARIANT(channel_receive(model.monitor.supervisor, 0));
}

static void deliver(void)
{
    channel_flush(model.proxy);
    receive_all(the_sandbox()->proxy);
}

static void call(struct proxy_request request)
{
    model.calls += request.type != REQUEST_CANCEL;
    INVARIANT(proxy_request_send(model.proxy, &request));
    deliver();
}

static void model_send_raw(struct text bytes)
{
    struct proxy_request request;
    bool is_valid = proxy_request_decode(bytes, &request);
    bool has_no_reply = request.type == REQUEST_CLOSE || request.type == REQUEST_RESPONSE ||
                        request.type == REQUEST_CANCEL || request.type == REQUEST_DEMOTE ||
                        request.type == REQUEST_WARNING;
    model.has_sent_raw |= is_valid;
    model.calls += is_valid && request.id && !has_no_reply;
    buffer_add(channel_begin(model.proxy), bytes);
    INVARIANT(channel_end(model.proxy, NULL, 0));
    deliver();
    INVARIANT(is_valid || !the_sandbox()->proxy);
}

static void model_dial(uint8_t argument)
{
    static const uint16_t ports[] = {PORT_HTTPS, PORT_HTTP, HOST_PORT, 22};
    uint16_t port = ports[argument >> 3 & 3];
    struct destination to = {host_of(targets[(argument & 7) % TARGET_KINDS]), port,
                             protocol_of_port(port)};
    model.last_dial = argument & SAME_ID ? model.last_dial : ++model.last_id;
    call((struct proxy_request){REQUEST_DIAL, model.last_dial,
                                .dial = {(enum dial_purpose)(argument >> 5 & 3), 1, .to = to}});
}

static void model_request(struct script_event event, struct cursor *script)
{
    bool is_odd = event.argument % 2;
    struct text raw;
    if (event.kind == DO_DIAL) {
        model_dial(event.argument);
    } else if (event.kind == DO_LOOKUP) {
        struct host name = host_of(targets[event.argument % TARGET_KINDS]);
        call((struct proxy_request){REQUEST_LOOKUP, ++model.last_id,
                                    .lookup = {.name = name, .type = DNS_TYPE_A}});
    } else if (event.kind == DO_RECORD) {
        struct verdict verdict = {is_odd ? DECISION_DENY : DECISION_ALLOW, REASON_RULE, NULL};
        model.is_record[++model.last_id] = true;
        call((struct proxy_request){REQUEST_DECISION, model.last_id,
                                    .decision = {EVENT_REQUEST, .verdict = verdict}});
    } else if (event.kind == DO_LINE) {
        struct text target = is_odd ? TEXT("@unlisted.test/") : TEXT("/");
        call((struct proxy_request){REQUEST_LINE, model.last_dial, .line = {TEXT("GET"), target}});
    } else if (event.kind == DO_CANCEL) {
        call((struct proxy_request){.type = REQUEST_CANCEL, .id = model.last_dial});
    } else if (cursor_bytes(script, event.argument, &raw)) {
        model_send_raw(raw);
    }
}

static void model_new_proxy(void)
{
    static const struct channel_options options = {on_reply, on_proxy_dropped, 1 << 20, true};
    int fds[2];
    INVARIANT(channel_pair(fds, &(struct error){0}));
    command((struct ipc_command){.type = COMMAND_PROXY}, &fds[0], 1);
    fd_close(&fds[0]);
    channel_free(model.proxy);
    model.proxy = channel_new(model.monitor.scheduler.loop, fds[1], &options, NULL);
    model.calls = model.replies = 0;
    INVARIANT(model.proxy);
}

static void model_set_log(enum log_kind kind)
{
    CLEANUP(fd_close) int peer = -1;
    CLEANUP(fd_close) int unread = stream_pair(&peer);
    const int fds[] = {model.log_fd, model.stalled[0], unread};
    fd_close(&peer);
    command((struct ipc_command){.type = COMMAND_LOG}, &fds[kind], 1);
}

static void model_event(struct script_event event, struct cursor *script)
{
    bool is_odd = event.argument % 2;
    if (event.kind <= DO_RAW && the_sandbox()->proxy) {
        model_request(event, script);
    } else if (event.kind == DO_RESOLVE && model.query_count) {
        model_resolve(is_odd);
    } else if (event.kind == DO_CONNECT && model.race_count) {
        model_connect(is_odd);
    } else if (event.kind == DO_SET_POLICY) {
        int fd = policy_fd(cached_policy(monitor_policies, is_odd));
        command((struct ipc_command){.type = COMMAND_POLICY}, &fd, 1);
        model.policy_denies = is_odd;
    } else if (event.kind == DO_CUT) {
        command((struct ipc_command){COMMAND_CUT, .cut = !is_odd}, NULL, 0);
        model.is_cut = !is_odd;
    } else if (event.kind == DO_SET_LOG) {
        model_set_log((enum log_kind)(event.argument % LOG_KINDS));
    } else if (event.kind == DO_NEW_PROXY) {
        model_new_proxy();
    } else if (event.kind == DO_USE_PARENT && !model.uses_parent && !model.last_id &&
               !model.has_sent_raw) {
        struct parent_command parent = {PARENT_ADDRESS, host_of("192.175.48.131"), PARENT_PORT,
                                        .exceptions = ""};
        command((struct ipc_command){COMMAND_PARENT, .parent = parent}, NULL, 0);
        model.uses_parent = true;
    } else if (event.kind == DO_WAIT) {
        pass_time(model.monitor.scheduler.loop, event.argument);
    }
}

static void model_add_sandbox(const struct policy *policy)
{
    struct error error;
    CLEANUP(buffer_free) struct buffer identity = BUFFER(RECORD_IDENTITY_MAX);
    CLEANUP(fd_close) int empty = blob_make(TEXT(""), &error);
    CLEANUP(fd_close) int ledger = memfd_create("ledger", MFD_CLOEXEC);
    CLEANUP(fd_close) int traffic = shared_state_create(sizeof(struct traffic_counters), &error);
    struct add_command add = {.host_ports = {HOST_PORT}, .wants_hints = true};
    INVARIANT(ftruncate(ledger, LEDGER_NAMES_OFFSET) == 0 &&
              record_identity(&identity, "job", "its-id", NULL, &error) &&
              subnet_parse(TEXT(ADDRESS_PLAN_DEFAULT), &add.subnet));
    add.identity = buffer_text(&identity);
    command((struct ipc_command){.type = COMMAND_NETWORK}, (int[]){empty, empty}, 2);
    command((struct ipc_command){COMMAND_ADD, .add = add},
            (int[]){ledger, traffic, policy_fd(policy)}, 3);
    INVARIANT(the_sandbox());
}

static void model_open(const struct policy *policy)
{
    static const struct channel_options options = {on_report, on_monitor_lost, 1 << 20, false};
    static const char filling[4096];
    struct error error;
    int fds[2];
    memset(&model, 0, sizeof model);
    struct ev_loop *loop = event_loop_new();
    INVARIANT(loop && channel_pair(fds, &error));
    INVARIANT(monitor_open(&model.monitor, loop, fds[0],
                           shared_state_create(sizeof(struct monitor_status), &error), &error));
    model.supervisor = channel_new(loop, fds[1], &options, NULL);
    model.log_fd = memfd_create("log", MFD_CLOEXEC);
    model.stalled[0] = stream_pair(&model.stalled[1]);
    INVARIANT(model.supervisor && model.log_fd >= 0);
    INVARIANT(setsockopt(model.stalled[0], SOL_SOCKET, SO_SNDBUF, &(int){1}, sizeof(int)) == 0);
    while (write(model.stalled[0], filling, sizeof filling) > 0)
        continue;
    model_set_log(LOG_WORKS);
    model_add_sandbox(policy);
    model_new_proxy();
}

/* Once the log works and every wait is over, each call has had exactly one reply. */
static void model_close(void)
{
    struct monitor_reply last_of_script = model.reply;
    model_set_log(LOG_WORKS);
    for (int i = 0; i < 2; i++) {
        model_run();
        resolver_free(NULL);
        pass_time(model.monitor.scheduler.loop, DIAL_SECONDS);
    }
    model_run();
    INVARIANT(list_empty(&the_sandbox()->calls) && model.monitor.dialers_active == 0);
    INVARIANT(the_sandbox()->proxy ? model.replies == model.calls : model.bad_proxies > 0);
    model.reply = last_of_script;
    channel_free(model.proxy);
    channel_free(model.supervisor);
    monitor_close(&model.monitor);
    munmap(model.monitor.status, sizeof *model.monitor.status);
    read_log();
    while (model.peer_count)
        check_and_close_peer(&model.peers[--model.peer_count]);
    fd_close(&model.log_fd);
    fd_close(&model.stalled[0]);
    fd_close(&model.stalled[1]);
}

/* Leaves the outcome in `model`, and returns whether the proxy was given a socket. */
static bool property_monitor(struct text input)
{
    struct cursor script = script_open(input);
    const struct policy *policy = cached_policy(monitor_policies, 0);
    size_t descriptors = count_descriptors();
    model_open(policy);
    for (struct script_event event; script_next(&script, EVENT_KINDS, &event);) {
        model_event(event, &script);
        if (!event.at_once)
            model_run();
    }
    model_close();
    INVARIANT(count_descriptors() == descriptors);
    return model.sockets > 0;
}
