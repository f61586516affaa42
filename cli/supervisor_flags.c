#include "cli/supervisor_flags.h"

#include "cli/flag_values.h"
#include "cli/policy_flags.h"
#include "cli/renewer.h"
#include "rules/addr_class.h"
#include "supervisor/host/ask_command.h"
#include "supervisor/host/resolv_conf.h"
#include "supervisor/json_util.h"
#include "supervisor/sandbox/questions.h"

#include <stdlib.h>
#include <string.h>

const struct flag asking_flags[] = {
    {"ask-command", "PROGRAM", false, "have this program answer each question; implies --ask"},
    {"ask-timeout", "DURATION", false,
     "refuse what has waited this long for an answer (default: 60s)"},
    {0},
};

const struct flag upstream_flags[] = {
    SECRET_COMMAND_FLAG,
    {"resolver", "ADDR[:PORT]", true, "use this DNS server instead of those in /etc/resolv.conf"},
    {"ca", "DIR", false, "inspect with this CA, from 'postern ca init'"},
    {"upstream-ca", "FILE", true, "also trust origins that this CA signed"},
    {"parent-proxy", "URL", false, "reach origins through this HTTP proxy"},
    {"parent-credentials", "FILE|env:VAR", false,
     "its USER:PASSWORD (default: env:" PARENT_CREDENTIALS_VARIABLE ")"},
    {"no-parent", "NAME|CIDR", true, "dial these directly; .name covers subdomains"},
    {"parent-dial", "MODE", false, "give the parent an address (default), a name, or unresolved"},
    {"address-range", "CIDR", false,
     "the /15 that sandboxes see (default: " ADDRESS_PLAN_DEFAULT ")"},
    {0},
};

static bool read_resolvers(const struct arguments *arguments, json_t **resolvers,
                           struct error *error)
{
    *resolvers = json_array();
    const char *given;
    for (size_t position = 0; (given = arguments_next(arguments, "resolver", &position));) {
        struct endpoint server = {.port = GATEWAY_DNS_PORT};
        if (!address_parse(text_of(given), &server.address) &&
            !endpoint_parse(text_of(given), GATEWAY_DNS_PORT, &server))
            return error_set(error,
                             "--resolver %s is not an address; write one like 10.0.0.2, "
                             "10.0.0.2:5353 or [fd00::2]:53",
                             given);
        json_collect(resolvers, json_string(endpoint_format(&server).text));
    }
    if (json_array_size(*resolvers) > RESOLVERS_MAX)
        return error_set(error, "more than %d resolvers; name fewer", RESOLVERS_MAX);
    return *resolvers || error_memory(error);
}

static bool read_parent(const struct arguments *arguments, struct parent_settings *parent,
                        struct error *error)
{
    *parent = (struct parent_settings){
        .url = arguments_value(arguments, "parent-proxy"),
        .dial = arguments_value(arguments, "parent-dial"),
        .credentials = arguments_value(arguments, "parent-credentials"),
        .exceptions = flag_values(arguments, "no-parent", error),
    };
    if (!parent->exceptions)
        return false;
    return parent->url || !(parent->dial || parent->credentials || parent->exceptions[0]) ||
           error_set(error,
                     "--parent-dial, --parent-credentials and --no-parent need --parent-proxy");
}

static bool overlaps_metadata(const struct address_range *whole)
{
    struct range_list metadata = ranges_metadata();
    for (size_t i = 0; i < metadata.count; i++)
        if (range_contains(whole, &metadata.ranges[i].first))
            return true;
    return false;
}

static bool read_plan(const struct arguments *arguments, struct subnet *plan, struct error *error)
{
    const char *given = arguments_value(arguments, "address-range");
    if (!subnet_parse(text_of(given ? given : ADDRESS_PLAN_DEFAULT), plan))
        return error_set(error, "--address-range %s is not an IPv4 /15; write one like 28.0.0.0/15",
                         given);
    uint8_t first = plan->gateway.bytes[0];
    bool multicast = first >= 224 && first < 240;
    if (first == 0 || first == 127 || first == 255 || multicast || overlaps_metadata(&plan->whole))
        return error_set(error,
                         "--address-range %s holds loopback, multicast, broadcast or metadata "
                         "addresses; choose another, like 28.0.0.0/15",
                         given);
    return true;
}

static bool read_asking(const struct arguments *arguments, struct settings *settings,
                        struct error *error)
{
    const char *program = arguments_value(arguments, "ask-command");
    settings->ask_timeout = ASK_TIMEOUT_DEFAULT;
    if (program && json_object_set_new(settings->sources, "ask", json_true()) != 0)
        return error_memory(error);
    return (!program || (settings->ask_command = ask_command_find(program, error))) &&
           flag_duration(arguments, "ask-timeout", &settings->ask_timeout, error);
}

/* An optional secret, such as an agent's key, needs no variable if it has a command. */
static bool read_secret_commands(const struct arguments *arguments, struct settings *settings,
                                 struct error *error)
{
    if (!(settings->secret_commands = secret_command_flags(arguments, error)))
        return false;
    if (json_object_size(settings->secret_commands) == 0)
        return true;
    json_t *names = json_array();
    const char *name;
    json_t *command;
    json_object_foreach (settings->secret_commands, name, command)
        json_collect(&names, json_string(name));
    return json_object_set_new(settings->sources, "required-secret", names) == 0 ||
           error_memory(error);
}

bool settings_read(const struct arguments *arguments, struct settings *settings,
                   struct error *error)
{
    *settings = (struct settings){
        .ca_folder = arguments_value(arguments, "ca"),
        .log = arguments_value(arguments, "log"),
        .control = arguments_value(arguments, "control"),
        .log_programs = arguments_has(arguments, "log-programs"),
    };
    return (settings->sources = policy_flags_sources(arguments, error)) &&
           read_secret_commands(arguments, settings, error) &&
           (settings->labels = flag_labels(arguments, error)) &&
           (settings->upstream_cas = flag_values(arguments, "upstream-ca", error)) &&
           read_asking(arguments, settings, error) &&
           read_resolvers(arguments, &settings->resolvers, error) &&
           read_parent(arguments, &settings->parent, error) &&
           read_plan(arguments, &settings->plan, error);
}

void settings_free(struct settings *settings)
{
    json_decref(settings->sources);
    json_decref(settings->secret_commands);
    json_decref(settings->labels);
    json_decref(settings->resolvers);
    free(settings->ask_command);
    free(settings->upstream_cas);
    free(settings->parent.exceptions);
}
