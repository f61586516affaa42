/*
 * One record of a log, as read back. The run may have been hostile and the file may be damaged, so
 * any text can hold any bytes. A field that is absent or has the wrong type is empty, 0 or false.
 */
#pragma once

#include "audit/log_event.h"
#include "audit/process_info.h"
#include "base/buffer.h"
#include "rules/eval.h"

#include <jansson.h>

struct log_record {
    json_t *json;   /* owns `labels` and every text */
    json_t *labels; /* an object, or NULL */
    enum log_event event;
    uint64_t time_ms;
    uint64_t count;         /* of attempts; 0 if another record counts this attempt */
    bool judged;            /* whether `decision` and `reason` are set */
    enum decision decision; /* an unknown decision is read as DECISION_DENY */
    enum reason reason;     /* an unknown reason is read as REASON_COUNT */
    struct request_info request;
    struct text time, event_name, decision_name, reason_name;
    struct text sandbox, id, host, addr, proto, sni, rule, detail, error, via, secret, scrubbed,
        why, mode, action, policy_sha256;
    uint64_t version, flow, request_number, port, status, bytes_out, bytes_in, duration_ms, run_ms,
        exit_status;
    struct text api, ref, tool, mcp_method; /* see `request` */
    struct text preset, publish;            /* of a grant */
    struct text program;                    /* see log_record_process */
    uint64_t pid;
    bool inspect, inspected, truncated, deletes;
    bool hides_action; /* it has one whose name is not in the record, or is not valid */
};

/* Fails with errno ENOMEM, or EINVAL if the line is not a record. */
MUST_USE bool log_record_parse(struct text line, struct log_record *record);
void log_record_free(struct log_record *record);
/* Is this a record of the sandbox with this name or id? */
bool log_record_is_of(const struct log_record *record, const char *sandbox);
/* The value of a label; `data` is NULL if the record has no such label. */
struct text log_record_label(const struct log_record *record, struct text key);
/* False if the record names no program. The names are made printable and short. */
MUST_USE bool log_record_process(const struct log_record *record, struct process_info *process);
/* Is this an allowed connection whose requests have records of their own? */
bool log_record_opens_requests(const struct log_record *record);

/* These append printable ASCII. The attempt: "GET https://host/path", "host:443" or "host". */
void log_record_describe(const struct log_record *record, struct buffer *out);
/* The host or address, and the port if there is one. */
void log_record_describe_destination(const struct log_record *record, struct buffer *out);
/* "job=7 team=web" */
void log_record_describe_labels(const struct log_record *record, struct buffer *out);
