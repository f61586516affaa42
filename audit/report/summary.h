/* Adds up logs for a report. */
#pragma once

#include "audit/findings.h"
#include "audit/report/table.h"
#include "audit/report/timeline.h"
#include "base/error.h"

#define SUMMARY_SANDBOXES_MAX 10000

/* Of a destination, a sandbox or everything. */
struct totals {
    struct text name;
    uint64_t runs, connections, requests, bytes_out, bytes_in;
    uint64_t decisions[DECISION_AUDIT + 1];
};

enum summary_section {
    SECTION_ALARMS, /* attempts on metadata and internal addresses */
    SECTION_DENIALS,
    SECTION_AUDITED,
    SECTION_DESTINATIONS,
    SECTION_SANDBOXES,
    SUMMARY_SECTIONS,
};

/* Zeroed, it is empty. */
struct summary {
    struct totals all;
    uint64_t records, alarms, lost, first, last;
    struct timeline timeline;
    struct findings findings;
    struct hashmap destinations, sandboxes;
    struct section sections[SUMMARY_SECTIONS]; /* made by summary_finish */
};

/* An entry_visitor. */
MUST_USE bool summary_add(void *summary, const struct entry *entry, struct error *error);
MUST_USE bool summary_finish(struct summary *summary, struct error *error);
void summary_free(struct summary *summary);
