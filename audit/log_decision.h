/* The records that traffic causes, as data, and their fields in the log. Zero is left out. */
#pragma once

#include "audit/log_event.h"
#include "audit/process_info.h"
#include "audit/record.h"
#include "rules/eval.h"

/* How a connection uses the parent proxy: what the parent is given. */
enum parent_dial {
    PARENT_NONE,
    PARENT_ADDRESS,
    PARENT_NAME,
    PARENT_UNRESOLVED,
    PARENT_DIAL_COUNT,
};

/* NULL for PARENT_NONE. */
const char *parent_dial_name(enum parent_dial dial);

/* A `dns`, `connect`, `request` or `packet` record. Strings and texts are borrowed. */
struct log_decision {
    enum log_event event;
    struct verdict verdict;
    struct destination to;       /* port 0 for a look-up */
    struct text unparsed;        /* what was given as the host, if it is not a valid one */
    struct address address;      /* dialled, or refused */
    struct request_info request; /* if it has a method */
    uint64_t flow, request_id;
    enum parent_dial parent;
    const char *via, *secret, *packet_protocol;
    const char *error;  /* a code: the destination was allowed, but could not be reached */
    const char *detail; /* for people; never holds a header's value */
    struct text sni;
    struct client_socket socket;        /* is not logged, but leads to `process` */
    const struct process_info *process; /* if NULL, monitor_log_decision looks it up */
    bool inspected, ech;
    uint32_t count;   /* identical attempts, if more than one */
    bool uncounted;   /* part of an attempt that another record counts */
    bool whole_host;  /* no request is allowed there, so the hint names the host */
    bool is_deferred; /* a look-up that got a stand-in, and waits for a yes to a connection */
    bool quiet;       /* gives no hint */
};

/* A `close` record. */
struct log_close {
    uint64_t flow;
    struct destination to;
    uint64_t bytes_out, bytes_in, duration_ms;
    const char *why;
};

/* A `response` record. */
struct log_response {
    uint64_t flow, request_id;
    unsigned status;      /* the origin's, or 0 if none came */
    const char *error;    /* a code, if the response is missing or incomplete */
    const char *scrubbed; /* the secrets whose values were masked in it, with commas between */
    uint64_t bytes_out, bytes_in, duration_ms;
};

/* Leaves out `count`, so that repeats have equal fields. */
void record_add_decision(struct record *record, const struct log_decision *decision);
void record_add_close(struct record *record, const struct log_close *close);
void record_add_response(struct record *record, const struct log_response *response);
