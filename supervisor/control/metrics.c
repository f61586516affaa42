#include "supervisor/control/metrics.h"

#include "supervisor/sandbox/counters.h"
#include "supervisor/sandbox/monitoring.h"

#include <inttypes.h>

struct census {
    struct ledger sum;
    uint64_t sandboxes, cut, auditing, offline;
};

static struct census take_census(const struct supervisor *supervisor)
{
    struct census census = {.sum = supervisor->retired};
    LIST_EACH (link, &supervisor->sandboxes) {
        const struct sandbox *sandbox = sandbox_of(link);
        struct ledger ledger = monitoring_totals(sandbox);
        ledger_add(&census.sum, &ledger);
        census.sandboxes++;
        census.cut += sandbox->cut;
        census.auditing += policy_mode(sandbox->stack.policy) == MODE_AUDIT;
        census.offline += sandbox->phase == SANDBOX_RUNNING && !monitoring_is_online(sandbox);
    }
    return census;
}

static void add_heading(struct buffer *out, const char *name, const char *help)
{
    buffer_format(out, "# HELP postern_%s %s\n# TYPE postern_%s %s\n", name, help, name,
                  text_ends(text_of(name), TEXT("_total")) ? "counter" : "gauge");
}

static void add_decisions(struct buffer *out, const struct ledger *sum)
{
    const uint64_t counts[] = {[DECISION_DENY] = sum->denied,
                               [DECISION_ALLOW] = sum->allowed,
                               [DECISION_AUDIT] = sum->audited};
    add_heading(out, "decisions_total", "Look-ups, connections, requests and packets judged.");
    for (enum decision decision = 0; decision < ARRAY_LENGTH(counts); decision++)
        buffer_format(out, "postern_decisions_total{decision=\"%s\"} %" PRIu64 "\n",
                      decision_name(decision), counts[decision]);
    add_heading(out, "denials_total", "Denials, by the log's reason code.");
    for (enum reason reason = 0; reason < REASON_COUNT; reason++)
        if (reason != REASON_RULE && reason != REASON_HOST_PORT && reason != REASON_PUBLISH)
            buffer_format(out, "postern_denials_total{reason=\"%s\"} %" PRIu64 "\n",
                          reason_name(reason), sum->denied_for[reason]);
}

void metrics_write(const struct supervisor *supervisor, struct buffer *out)
{
    struct census census = take_census(supervisor);
    struct monitors_summary monitors = monitors_summarize(&supervisor->monitors);
    const struct {
        const char *name, *help;
        uint64_t value;
    } plain[] = {
        {"sandboxes", "Sandboxes, the explicit proxy included.", census.sandboxes},
        {"sandboxes_cut", "Sandboxes that are cut.", census.cut},
        {"held", "1 while new sandboxes start cut.", supervisor->held},
        {"sandboxes_auditing", "Sandboxes in audit mode.", census.auditing},
        {"sandboxes_offline", "Sandboxes that no monitor serves.", census.offline},
        {"flows_open", "Flows that are open.", census.sum.flows_open},
        {"flows_total", "Flows opened.", census.sum.flows},
        {"lookups_total", "Names asked for.", census.sum.lookups},
        {"requests_total", "HTTP requests judged.", census.sum.requests},
        {"refused_packets_total", "Packets that a gateway refused.", census.sum.packets},
        {"lost_records_total", "Refused packets that were only counted.", supervisor->lost},
        {"sent_bytes_total", "Bytes from sandboxes to origins.", census.sum.bytes_out},
        {"received_bytes_total", "Bytes from origins to sandboxes.", census.sum.bytes_in},
        {"workers", "Monitor processes that are running.", monitors.running},
        {"worker_restarts_total", "Monitors restarted, and proxies that failed.",
         monitors.restarts + supervisor->proxy_failures},
        {"reloads_total", "Attempts to reload the base policy.", supervisor->reloads},
        {"reload_failures_total", "Attempts that kept the old policy.", supervisor->failed_reloads},
        {"log_blocked", "1 while the log cannot be written.", monitors.log_blocked},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(plain); i++) {
        add_heading(out, plain[i].name, plain[i].help);
        buffer_format(out, "postern_%s %" PRIu64 "\n", plain[i].name, plain[i].value);
    }
    add_decisions(out, &census.sum);
}
