/* Adds up the records of logs, in any order, for `postern report`. */
#pragma once

#include "audit/report/findings.h"
#include "audit/report/table.h"
#include "base/error.h"
#include "rules/verdict.h"

#define TIMELINE_STEPS 120

struct timeline_step {
    uint64_t start;
    uint64_t decisions[DECISION_AUDIT + 1];
};

/* Decisions over time, in a fixed number of steps that widen to fit. A zeroed struct is empty. */
struct timeline {
    uint64_t width; /* milliseconds */
    size_t length;
    struct timeline_step steps[TIMELINE_STEPS];
};

void timeline_add(struct timeline *timeline, uint64_t time_ms, enum decision decision,
                  uint64_t count);

#define SUMMARY_SANDBOXES_MAX 10000
#define OPEN_FLOWS_NOTE "still open where the log ends, so not all bytes are counted"

/* The totals of one destination, one sandbox or the whole report. */
struct report_totals {
    struct text name;
    uint64_t runs, connections, open_flows, requests, failed_requests, bytes_out, bytes_in;
    uint64_t decisions[DECISION_AUDIT + 1];
};

enum summary_table {
    SUMMARY_ALARMS, /* attempts on metadata and internal addresses */
    SUMMARY_DENIALS,
    SUMMARY_AUDITED,
    SUMMARY_DESTINATIONS,
    SUMMARY_SANDBOXES,
    SUMMARY_TABLES,
};

/* A zeroed struct is empty. */
struct summary {
    struct report_totals all;
    uint64_t records, alarms, lost, first, last;
    bool names_programs; /* some finding does */
    struct timeline timeline;
    struct findings findings;
    struct hashmap destinations, sandboxes, flows;
    struct report_table tables[SUMMARY_TABLES]; /* made by summary_finish */
};

/* A log_visitor. */
MUST_USE bool summary_add(void *summary, const struct log_record *record, struct error *error);
MUST_USE bool summary_finish(struct summary *summary, struct error *error);
void summary_free(struct summary *summary);
