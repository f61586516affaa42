/* Drives proxy/flow/flow.c from a stage that does whatever a stage may do. See simulation.h. */
#pragma once

#include "tests/unit/proxy_fixture.h"

#include <errno.h>

enum flow_event {
    DO_ACCEPT,     /* a new flow, if the stage has none; the previous client leaves */
    DO_NAME,       /* odd: a host that no policy allows */
    DO_DIAL,       /* odd: it only vets */
    DO_ANSWER,     /* an enum answer_kind */
    DO_BYTES,      /* the count; odd counts are downloads */
    DO_SET_POLICY, /* an enum flow_policy */
    DO_CUT,
    DO_WAIT, /* seconds */
    DO_END,  /* an enum flow_ending */
    DO_CANCEL,
    DO_RESTART,
    DO_DENY_REQUEST,
    EVENT_KINDS,
};

enum flow_policy {
    POLICY_ALLOWS,
    POLICY_DENIES,
    POLICY_DENIES_ADDRESS,
    POLICY_LIMITS_UPLOAD,
    POLICY_CUTS,
    POLICY_KINDS,
};

#define UPLOAD_LIMIT 100
#define STAGE_SECONDS 100

static const char *const flow_policies[] = {
    "allow: [a.test]",
    "allow: []",
    ("{allow: [a.test], deny: [" PUBLIC_ADDRESS_TEXT "]}"),
    "{allow: [a.test], limits: {upload: 100}}",
    "{allow: [a.test], cut_on: [no-rule]}",
    NULL,
};

enum flow_ending {
    END_CLOSE,
    END_ABORT,
    END_LINGER,
    END_REFUSE,
    END_ERROR,
    END_KINDS,
};

static struct flow_model {
    struct flow *flow; /* while it is in the model's stage */
    struct dial *dial;
    struct conn origin;
    struct monitor_reply route;
    int client_fd;
    enum flow_policy policy;
    bool has_dialled, only_vets, is_cut;
    bool was_named[FLOWS_MAX];
    uint64_t released[2];
    bool client_was_open; /* at the end of the script */
} model;

static void drop_origin(void)
{
    dial_free(model.dial);
    model.dial = NULL;
    conn_close(&model.origin, true);
}

static void stage_step(struct flow *flow)
{
    enum dial_state state = model.dial ? dial_step(model.dial, &model.origin) : DIAL_BUSY;
    if (state == DIAL_FAILED) {
        INVARIANT(!conn_is_open(&model.origin));
        flow_abort(flow, "policy");
    } else if (state == DIAL_DONE) {
        INVARIANT(conn_is_open(&model.origin) == !model.only_vets);
        model.route = *dial_outcome(model.dial);
        dial_free(model.dial);
        model.dial = NULL;
    }
}

static void stage_release(struct flow *flow, bool reset UNUSED)
{
    drop_origin();
    free(flow_stage_state(flow));
    model.flow = NULL;
}

static bool stage_rejudge(struct flow *flow)
{
    return !flow_to(flow)->host.length ||
           (flow_rejudge(flow) &&
            (!conn_is_open(&model.origin) || verdict_passes(flow_vet(flow, &model.route))));
}

static void model_accept(void)
{
    static const struct flow_ops stage = {stage_step, stage_release, stage_rejudge, false};
    fd_close(&model.client_fd);
    struct flow *flow = flow_new(&fixture.proxy, stream_pair(&model.client_fd));
    INVARIANT(flow && !verdict_passes(flow_verdict(flow)));
    INVARIANT(flow_enter(flow, &stage, 1, STAGE_SECONDS));
    model.flow = flow;
    model.has_dialled = false;
}

static void model_name(struct flow *flow, bool is_unlisted)
{
    struct host host = host_of(is_unlisted ? "unlisted.test" : "a.test");
    flow_set_destination(flow, &host, PORT_HTTPS);
    INVARIANT(!verdict_passes(flow_verdict(flow)));
    model.was_named[flow_id(flow)] = true;
    struct verdict verdict = flow_judge(flow, PROTOCOL_TLS);
    INVARIANT(verdict_passes(verdict) == (!is_unlisted && model.policy != POLICY_DENIES));
    if (verdict_passes(verdict))
        return;
    model.is_cut |= model.policy == POLICY_CUTS;
    flow_refuse(flow, verdict, NULL);
}

static void model_dial(struct flow *flow, bool only_vets)
{
    drop_origin();
    model.only_vets = only_vets && !model.has_dialled;
    model.has_dialled = true;
    model.dial = dial_new(flow, model.only_vets ? DIAL_VET_ONLY : DIAL_STREAM, false);
    INVARIANT(model.dial);
}

static void model_move_bytes(struct flow *flow, size_t count)
{
    enum direction direction = count % 2 ? DOWNLOAD : UPLOAD;
    bool is_over = model.policy == POLICY_LIMITS_UPLOAD && direction == UPLOAD && count &&
                   model.released[UPLOAD] + count > UPLOAD_LIMIT;
    bool passes = flow_release_bytes(flow, direction, count);
    INVARIANT(passes == (!model.is_cut && !is_over));
    if (!passes) {
        flow_abort(flow, "limit");
        return;
    }
    /* Nothing leaves unjudged or unlogged. */
    INVARIANT(flow_log_of(flow_id(flow))->has_socket && model.policy != POLICY_DENIES);
    INVARIANT(model.policy != POLICY_DENIES_ADDRESS ||
              address_to_u32(&model.route.address) != PUBLIC_ADDRESS);
    model.released[direction] += count;
}

static void model_end(struct flow *flow, enum flow_ending ending)
{
    if (ending == END_ERROR && verdict_passes(flow_verdict(flow)))
        flow_log_error(flow, "tls", NULL);
    if (ending == END_CLOSE)
        flow_close(flow, "done");
    else if (ending == END_LINGER)
        flow_linger_close(flow, "done");
    else if (ending == END_REFUSE)
        flow_refuse(flow, verdict_deny(REASON_BAD_REQUEST), NULL);
    else
        flow_abort(flow, "client-reset");
}

static void model_stage_event(struct flow *flow, struct script_event event)
{
    bool is_named = flow_to(flow)->host.length;
    if (event.kind == DO_NAME && !is_named) {
        model_name(flow, event.argument % 2);
    } else if (event.kind == DO_DIAL && is_named) {
        model_dial(flow, event.argument % 2);
    } else if (event.kind == DO_BYTES && conn_is_open(&model.origin)) {
        model_move_bytes(flow, event.argument);
    } else if (event.kind == DO_END) {
        model_end(flow, (enum flow_ending)(event.argument % END_KINDS));
    } else if (event.kind == DO_CANCEL) {
        drop_origin();
    } else if (event.kind == DO_RESTART) {
        drop_origin();
        flow_restart(flow);
        model.has_dialled = false;
        INVARIANT(!verdict_passes(flow_verdict(flow)));
    } else if (event.kind == DO_DENY_REQUEST && is_named && !(model.dial && model.only_vets)) {
        struct log_decision record = {EVENT_REQUEST, .verdict = verdict_deny(REASON_DENY_RULE)};
        flow_log_request(flow, &record, NULL);
        model.has_dialled = true; /* a stage vets only before any record */
    }
}

static void model_event(struct script_event event)
{
    if (event.kind == DO_ANSWER) {
        fixture_answer(event.argument);
    } else if (event.kind == DO_SET_POLICY) {
        model.policy = (enum flow_policy)(event.argument % POLICY_KINDS);
        fixture_set_policy(cached_policy(flow_policies, model.policy));
    } else if (event.kind == DO_CUT) {
        proxy_cut(&fixture.proxy);
        model.is_cut = true;
    } else if (event.kind == DO_WAIT) {
        pass_time(fixture.proxy.scheduler.loop, event.argument);
    } else if (model.flow) {
        model_stage_event(model.flow, event);
    } else if (event.kind == DO_ACCEPT) {
        model_accept();
    }
}

/* Leaves the outcome in `model` and `fixture`, and returns whether any byte was released. */
static bool property_flow(struct text input)
{
    struct cursor script = script_open(input);
    model = (struct flow_model){.client_fd = -1};
    fixture_open(cached_policy(flow_policies, POLICY_ALLOWS));
    for (struct script_event event; script_next(&script, EVENT_KINDS, &event);) {
        model_event(event);
        if (!event.at_once)
            fixture_run();
    }
    model.client_was_open = recv(model.client_fd, &(char){0}, 1, 0) < 0 && errno == EAGAIN;
    fd_close(&model.client_fd);
    fixture_close();
    for (size_t id = 1; id < FLOWS_MAX; id++)
        INVARIANT(!model.was_named[id] || fixture.flows[id].connects);
    INVARIANT(model.released[UPLOAD] == fixture.traffic.bytes_out);
    INVARIANT(model.released[DOWNLOAD] == fixture.traffic.bytes_in);
    return model.released[UPLOAD] || model.released[DOWNLOAD];
}
