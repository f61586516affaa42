#include "cli/commands.h"
#include "cli/flag_values.h"
#include "cli/policy_flags.h"
#include "cli/supervisor_flags.h"
#include "supervisor/control/metrics_server.h"
#include "supervisor/json_util.h"
#include "supervisor/serve/daemon.h"

#include <netinet/in.h>
#include <sched.h>

#define DRAIN_SECONDS 10

static const struct flag serve_flags[] = {
    {"listen", "[ADDR:]PORT", true,
     "serve as an explicit proxy on this port (default address: 127.0.0.1)"},
    {"clients", "CIDR", true, "the clients that may use the explicit proxy (default: loopback)"},
    {"label", "KEY=VALUE", true, "put this on every record of the explicit proxy"},
    {"control", "SOCKET", false, "where to listen for commands"},
    {"state", "DIR", false, "where to keep sandboxes, policies and the CA"},
    {"cluster", "DIR", false, "take pods' policies from here, and reload all as files change"},
    {"log", "FILE", false, "append the log here (default: stdout)"},
    {"log-programs", NULL, false, "name the program in records of allowed traffic too"},
    {"metrics", "[ADDR:]PORT", false, "serve /metrics and /healthz there"},
    {"workers", "N", false, "monitor processes (default: one a core, or one with --listen)"},
    {"drain", "DURATION", false, "how long open flows get after SIGTERM (default: 10s)"},
    {0},
};

/* Port 0 lets the kernel choose. */
static bool parse_listen_address(const char *flag, const char *given, struct endpoint *endpoint,
                                 struct error *error)
{
    struct text text = text_of(given);
    size_t port_at = text.length;
    while (port_at && text.data[port_at - 1] != ':')
        port_at--;
    struct text host = text_head(text, port_at ? port_at - 1 : 0);
    uint64_t port;
    bool local = !host.length || text_equal(host, TEXT("localhost"));
    *endpoint = (struct endpoint){.address = address_from_u32(INADDR_LOOPBACK)};
    if (!text_to_number(text_skip(text, port_at), UINT16_MAX, &port) ||
        (!local && !endpoint_parse(host, 1, endpoint)))
        return error_set(error, "--%s %s is not valid; write PORT, ADDR:PORT or [ADDR]:PORT", flag,
                         given);
    endpoint->port = (uint16_t)port;
    return true;
}

static bool read_clients(const struct arguments *arguments, struct daemon_settings *settings,
                         struct error *error)
{
    const char *given;
    for (size_t position = 0; (given = arguments_next(arguments, "clients", &position));) {
        for (struct text rest = text_of(given); rest.length;) {
            if (settings->client_count == CLIENT_RANGES_MAX)
                return error_set(error, "more than %d ranges of clients; use wider ones",
                                 CLIENT_RANGES_MAX);
            if (!range_parse(text_trim(text_split(&rest, ',')),
                             &settings->clients[settings->client_count++]))
                return error_set(error, "--clients %s is not a range; write one like 10.1.0.0/16",
                                 given);
        }
    }
    return true;
}

static bool read_listeners(const struct arguments *arguments, struct daemon_settings *settings,
                           struct error *error)
{
    const char *given;
    for (size_t position = 0; (given = arguments_next(arguments, "listen", &position));) {
        if (settings->listen_count == LISTEN_ADDRESSES_MAX)
            return error_set(error, "more than %d --listen addresses; name fewer",
                             LISTEN_ADDRESSES_MAX);
        struct endpoint *endpoint = &settings->listen[settings->listen_count++];
        if (!parse_listen_address("listen", given, endpoint, error))
            return false;
        if (!address_is_loopback(&endpoint->address) && !settings->client_count)
            return error_set(error,
                             "--listen %s reaches beyond loopback, and would be an open proxy; "
                             "say who may use it with --clients CIDR",
                             given);
    }
    return settings->listen_count ||
           !(arguments_has(arguments, "clients") || arguments_has(arguments, "label")) ||
           error_set(error, "--clients and --label are for the explicit proxy, and need --listen");
}

static bool read_workers(const struct arguments *arguments, struct daemon_settings *settings,
                         struct error *error)
{
    const char *given = arguments_value(arguments, "workers");
    uint64_t count = 1;
    cpu_set_t cores;
    if (given && (!text_to_number(text_of(given), MONITORS_MAX, &count) || count == 0))
        return error_set(error, "--workers %s is not valid; give a number from 1 to %d", given,
                         MONITORS_MAX);
    if (!given && !settings->listen_count && sched_getaffinity(0, sizeof cores, &cores) == 0)
        count = size_min((size_t)CPU_COUNT(&cores), MONITORS_MAX);
    settings->workers = count;
    return true;
}

static int run(const struct arguments *arguments)
{
    struct daemon_settings settings = {.state = arguments_value(arguments, "state"),
                                       .cluster = arguments_value(arguments, "cluster"),
                                       .drain_seconds = DRAIN_SECONDS};
    const char *metrics = arguments_value(arguments, "metrics");
    struct error error;
    bool valid =
        settings_read(arguments, &settings.shared, &error) &&
        read_clients(arguments, &settings, &error) &&
        read_listeners(arguments, &settings, &error) &&
        read_workers(arguments, &settings, &error) &&
        (!metrics || parse_listen_address("metrics", metrics, &settings.metrics, &error)) &&
        flag_duration(arguments, "drain", &settings.drain_seconds, &error);
    settings.shared.watches_files = settings.cluster != NULL;
    int status = valid ? daemon_main(&settings) : arguments_misuse(arguments, "%s", error.message);
    settings_free(&settings.shared);
    return status;
}

const struct command command_serve = {
    .name = "serve",
    .summary = "run the daemon, for attached sandboxes or as an explicit proxy",
    .description =
        "Stays in the foreground. Its policy is the base that every sandbox's own adds to. "
        "SIGHUP reloads the policy and reopens the log, SIGUSR1 only reopens the log, and "
        "SIGTERM lets open flows finish. Sandboxes have no network while the daemon is down, and "
        "are adopted when it restarts.",
    .examples = "postern serve --policy base.yaml --log /var/log/postern.jsonl\n"
                "# CONNECT, absolute-form HTTP and SOCKS5 on one port.\n"
                "postern serve --listen 3128 --allow pypi.org",
    .groups = (const struct flag_group[]){{"Policy", policy_flags},
                                          {"The daemon", serve_flags},
                                          {"Asking", asking_flags},
                                          {"Upstream", upstream_flags},
                                          {0}},
    .run = run,
};

static int run_metrics_server(const struct arguments *arguments UNUSED)
{
    return metrics_server_main();
}

const struct command command_metrics_server = {
    .name = METRICS_COMMAND,
    .operands = "",
    .description = "The confined process that serves --metrics. Postern starts it itself.",
    .examples = "",
    .run = run_metrics_server,
};
