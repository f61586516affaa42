/*
 * One record of a log, as read back. The run may have been hostile and the file may be damaged:
 * any text here can hold any bytes, and any field can be absent (empty, zero or false).
 */
#pragma once

#include "audit/log_event.h"
#include "base/buffer.h"
#include "rules/eval.h"

struct log_record {
    enum log_event event;
    uint64_t time_ms;
    uint64_t count;         /* at least 1 */
    bool judged;            /* it has a decision; if not, the next two mean nothing */
    enum decision decision; /* one that this build does not know is a denial */
    enum reason reason;     /* REASON_COUNT for one that this build does not know */
    struct request_info request;
    struct text labels; /* a JSON object */
    struct text time, event_name, decision_name, reason_name;
    struct text sandbox, id, host, addr, proto, sni, rule, detail, error, via, secret, why, mode,
        action;
    uint64_t version, port, bytes_out, bytes_in, duration_ms, run_ms, exit_status;
    bool inspect, inspected, truncated;
};

/* The entry points into `line` and `scratch`, which is emptied first and must have room for it. */
MUST_USE bool log_record_parse(struct text line, struct buffer *scratch, struct log_record *record);
/* Is it a connection that passed, and whose requests have records of their own? */
bool log_record_opens_requests(const struct log_record *record);
/* Appends what was tried, as printable ASCII: "GET https://host/path", "host:443", "host". */
void log_record_describe(const struct log_record *record, struct buffer *out);
/* Appends only the host or address, and the port if there is one. */
void log_record_describe_destination(const struct log_record *record, struct buffer *out);
