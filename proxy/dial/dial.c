#include "proxy/dial/dial.h"

#include "monitor/happy_eyeballs.h"
#include "proxy/dial/addr_filter.h"
#include "proxy/dial/lookup.h"
#include "proxy/dial/parent.h"
#include "proxy/log/deny_message.h"
#include "proxy/sandbox/quota.h"
#include "proxy/worker.h"

#include <errno.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>

/* A parent would wait for a silent address for longer than DIAL_SECONDS. */
#define FIRST_PATIENCE_SECONDS 2

struct dial {
    struct sandbox *sandbox;
    const struct destination *to;
    enum dial_purpose purpose;
    struct task *owner;
    struct deadline deadline;
    /* Returns DIAL_BUSY both to wait and, having set another phase, to go on. */
    enum dial_state (*phase)(struct dial *dial);
    struct lookup lookup;
    struct answer vetted;
    struct deadline patience; /* with the parent, over the first of those */
    double patience_seconds;
    struct happy_eyeballs race;
    struct conn conn;
    struct http1_scan scan;
    struct dial_outcome outcome;
    struct error words;
};

static enum dial_state find_parent(struct dial *dial);

static struct network *network_of(const struct dial *dial)
{
    return &dial->sandbox->worker->network;
}

static enum dial_state dial_fail(struct dial *dial, const char *error)
{
    dial->outcome.error = error;
    dial->outcome.detail = dial->words.message;
    return DIAL_FAILED;
}

static enum dial_state dial_refuse(struct dial *dial, struct verdict verdict, const char *detail)
{
    dial->outcome.verdict = verdict;
    dial->outcome.detail = detail;
    return DIAL_REFUSED;
}

/* The policy, or the host's own addresses, may have changed while the origin took to answer. */
static enum dial_state dial_conclude(struct dial *dial)
{
    if (dial->purpose == DIAL_HOST_PORT || !dial->outcome.address.version)
        return DIAL_DONE;
    struct verdict verdict = vet_address(dial->sandbox, dial->to, &dial->outcome.address);
    return verdict_passes(verdict) ? DIAL_DONE : dial_refuse(dial, verdict, NULL);
}

/* Starts on a new connection to the parent, with the first of the vetted addresses, if any. */
static enum dial_state offer_next(struct dial *dial)
{
    conn_close(&dial->conn, false);
    deadline_stop(&dial->patience);
    dial->scan = (struct http1_scan){0};
    dial->lookup = (struct lookup){0};
    if (dial->outcome.parent == PARENT_ADDRESS)
        dial->outcome.address = dial->vetted.addresses[0];
    else
        dial->outcome.address = (struct address){0};
    dial->phase = find_parent;
    return DIAL_BUSY;
}

/* An address that the parent could not reach is dropped. One that is slow gets another turn. */
static enum dial_state await_parent(struct dial *dial)
{
    unsigned status = 0;
    enum parse_result result = parent_read_reply(&dial->conn, &dial->scan, &status);
    bool has_others = dial->outcome.parent == PARENT_ADDRESS && dial->vetted.count > 1;
    if (result == PARSE_DONE) {
        dns_cache_prefer(&dial->sandbox->pins, &dial->to->host, &dial->outcome.address);
        return dial_conclude(dial);
    }
    if (result == PARSE_MORE && !(has_others && dial->patience.passed))
        return DIAL_BUSY;
    if (result == PARSE_BAD && !(has_others && status >= 500)) {
        parent_describe_refusal(dial->outcome.parent, status, &dial->words);
        return dial_fail(dial, parent_error_code(status));
    }
    answer_move(&dial->vetted, dial->outcome.address, dial->vetted.count - 1);
    if (result == PARSE_BAD)
        dial->vetted.count--;
    else
        dial->patience_seconds *= 2;
    return offer_next(dial);
}

static enum dial_state greet_parent(struct dial *dial)
{
    struct host target = dial->to->host;
    if (dial->outcome.parent == PARENT_ADDRESS)
        host_from_address(&dial->outcome.address, &target);
    if (dial->purpose == DIAL_HTTP) {
        if (!host_equal(&target, &dial->to->host))
            notice_warning(dial->sandbox, "parent-host",
                           "plain HTTP goes to the parent proxy by address, and most proxies then "
                           "drop the site's name; if the wrong site answers, use HTTPS or "
                           "--parent-dial name");
        return dial_conclude(dial);
    }
    parent_send_connect(&network_of(dial)->parent, &dial->conn, &target, dial->to->port);
    deadline_set(&dial->patience, dial->patience_seconds);
    dial->phase = await_parent;
    return DIAL_BUSY;
}

static enum dial_state fail_to_connect(struct dial *dial, int error)
{
    if (error == EMFILE || error == ENFILE)
        return dial_refuse(dial, verdict_deny(REASON_LIMIT), "the proxy is out of descriptors");
    if (dial->outcome.parent) {
        error_set(&dial->words, "the parent proxy %s: %s",
                  dial->phase == await_parent ? "did not answer" : "cannot be reached",
                  strerror(error));
        return dial_fail(dial, "parent-failed");
    }
    error_set(&dial->words, "%s", strerror(error));
    return dial_fail(dial, error == ECONNREFUSED ? "refused"
                           : error == ETIMEDOUT  ? "timeout"
                                                 : "unreachable");
}

static enum dial_state await_race(struct dial *dial)
{
    enum parse_result result = happy_eyeballs_step(&dial->race, &dial->conn);
    if (result == PARSE_MORE)
        return DIAL_BUSY;
    if (result == PARSE_BAD)
        return fail_to_connect(dial, dial->race.error);
    const struct address *winner = &dial->race.addresses[dial->race.winner];
    const struct host *host =
        dial->outcome.parent ? &network_of(dial)->parent.host : &dial->to->host;
    if (dial->race.winner)
        dns_cache_prefer(&dial->sandbox->pins, host, winner);
    if (dial->outcome.parent)
        return greet_parent(dial);
    dial->outcome.address = *winner;
    return dial_conclude(dial);
}

static enum dial_state begin_race(struct dial *dial, const struct answer *answer, uint16_t port)
{
    struct objection objection = quota_check(dial->sandbox);
    if (!objection.raised)
        objection = quota_check_socket(dial->sandbox);
    if (objection.raised)
        return dial_refuse(dial, verdict_deny(objection.reason), objection.detail);
    for (size_t i = 0; i < answer->count; i++)
        if (network_is_listener(network_of(dial), &(struct endpoint){answer->addresses[i], port}))
            return dial_refuse(dial, verdict_deny(REASON_LOOP), NULL);
    bool speaks_first = dial->outcome.parent || dial->to->protocol != PROTOCOL_TCP;
    happy_eyeballs_start(&dial->race, answer, port, speaks_first, dial->owner,
                         &dial->sandbox->sockets);
    dial->phase = await_race;
    return DIAL_BUSY;
}

/* The operator named the parent, so its addresses are neither judged nor vetted. */
static enum dial_state find_parent(struct dial *dial)
{
    const struct parent *parent = &network_of(dial)->parent;
    struct dns_cache_request *request = &dial->lookup.request;
    if (parent->host.address.version) {
        answer_fill(&request->answer, &parent->host.address, 1, 0);
    } else if (!request->owner) {
        request->owner = dial->owner;
        dns_cache_ask(&dial->sandbox->pins, &parent->host, request);
    }
    if (list_linked(&request->link))
        return DIAL_BUSY;
    if (request->answer.kind == ANSWER_FOUND)
        return begin_race(dial, &request->answer, parent->port);
    error_set(&dial->words, "the parent proxy's name, %s, cannot be resolved", parent->host.text);
    return dial_fail(dial, "parent-failed");
}

static enum dial_state choose_way(struct dial *dial)
{
    const struct destination *to = dial->to;
    struct verdict verdict = vet_answer(dial->sandbox, to, &dial->vetted, &dial->outcome.address);
    if (!verdict_passes(verdict))
        return dial_refuse(dial, verdict, NULL);
    if (dial->purpose == DIAL_VET_ONLY)
        return DIAL_DONE;
    dial->outcome.parent = network_route(network_of(dial), &to->host, to->port, &dial->vetted);
    if (dial->outcome.parent)
        return offer_next(dial);
    dial->outcome.address = dial->vetted.addresses[0];
    return begin_race(dial, &dial->vetted, to->port);
}

static enum dial_state await_lookup(struct dial *dial)
{
    const struct answer *answer =
        lookup_step(&dial->lookup, dial->sandbox, &dial->to->host, dial->owner);
    if (!answer)
        return DIAL_BUSY;
    if (answer->kind == ANSWER_FOUND && dial->lookup.by_parent) {
        dial->outcome.parent = PARENT_UNRESOLVED;
        return offer_next(dial);
    }
    if (answer->kind == ANSWER_FOUND) {
        dial->vetted = *answer;
        return choose_way(dial);
    }
    lookup_describe_failure(dial->sandbox, &dial->to->host, answer, &dial->words);
    return dial_fail(dial, answer->kind == ANSWER_NOT_FOUND ? "not-found" : "failed");
}

static enum dial_state begin(struct dial *dial)
{
    const struct destination *to = dial->to;
    struct objection objection = quota_check(dial->sandbox);
    if (objection.raised)
        return dial_refuse(dial, verdict_deny(objection.reason), objection.detail);
    if (dial->purpose == DIAL_HOST_PORT) {
        struct answer loopback = {.count = 2,
                                  .addresses = {address_from_u32(INADDR_LOOPBACK),
                                                address_from_bytes(AF_INET6, &in6addr_loopback)}};
        return begin_race(dial, &loopback, to->port);
    }
    if (to->host.address.version) {
        answer_fill(&dial->vetted, &to->host.address, 1, 0);
        return choose_way(dial);
    }
    dial->lookup.by_parent =
        network_parent_for(network_of(dial), &to->host, to->port, NULL) == PARENT_UNRESOLVED;
    if (dial->lookup.by_parent && dial->purpose == DIAL_VET_ONLY)
        return DIAL_DONE;
    dial->phase = await_lookup;
    return DIAL_BUSY;
}

struct dial *dial_new(struct sandbox *sandbox, const struct destination *to,
                      enum dial_purpose purpose, struct task *owner)
{
    struct dial *dial = calloc(1, sizeof *dial);
    if (!dial)
        return NULL;
    dial->sandbox = sandbox;
    dial->to = to;
    dial->purpose = purpose;
    dial->owner = owner;
    dial->phase = begin;
    dial->patience_seconds = FIRST_PATIENCE_SECONDS;
    deadline_init(&dial->patience, owner);
    deadline_init(&dial->deadline, owner);
    deadline_set(&dial->deadline, DIAL_SECONDS);
    return dial;
}

enum dial_state dial_step(struct dial *dial, struct conn *conn)
{
    if (dial->deadline.passed)
        return fail_to_connect(dial, ETIMEDOUT);
    for (;;) {
        enum dial_state (*phase)(struct dial *) = dial->phase;
        enum dial_state state = phase(dial);
        if (state == DIAL_DONE && conn_is_open(&dial->conn))
            conn_move(conn, &dial->conn, dial->owner);
        if (state != DIAL_BUSY || dial->phase == phase)
            return state;
    }
}

const struct dial_outcome *dial_outcome(const struct dial *dial)
{
    return &dial->outcome;
}

void dial_free(struct dial *dial)
{
    if (!dial)
        return;
    deadline_stop(&dial->deadline);
    deadline_stop(&dial->patience);
    lookup_cancel(&dial->lookup);
    happy_eyeballs_end(&dial->race);
    conn_close(&dial->conn, false);
    free(dial);
}
