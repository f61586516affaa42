/* A judgement, and all that follows from one: its record, the totals, the hint and cut_on. */
#pragma once

#include "base/buffer.h"
#include "rules/eval.h"

struct sandbox;

enum event {
    EVENT_DNS,
    EVENT_CONNECT,
    EVENT_REQUEST,
    EVENT_PACKET,
};

/* Whatever is zero is left out. */
struct entry {
    enum event event;
    struct verdict verdict;
    const struct destination *to;  /* port 0 for a look-up */
    struct text unparsed;          /* what was given for a host, when it was none */
    const struct address *address; /* dialled, or refused */
    const struct request_info *request;
    uint64_t flow, request_id;
    const char *via, *parent, *secret;
    const char *packet_protocol;
    const char *error;  /* a code: it was allowed, but could not be reached */
    const char *detail; /* words; never holds a header's value */
    struct text sni;
    bool inspected, ech;
    uint64_t count;
    bool uncounted;  /* part of an attempt that another record counts */
    bool whole_host; /* no request at all is allowed there, so the advice is for the host */
    bool quiet;      /* the person is not told */
};

/* False if the record could not be kept, and then what it allows must not happen. */
bool entry_write(struct sandbox *sandbox, const struct entry *entry);

/* How a request that passed has ended. */
struct response_summary {
    uint64_t flow, request_id;
    unsigned status;   /* the origin's, or 0 if none came */
    const char *error; /* a code, if the response is missing or incomplete */
    uint64_t bytes_out, bytes_in, duration_ms;
};

/* No traffic waits for this record. */
void response_write(struct sandbox *sandbox, const struct response_summary *summary);
