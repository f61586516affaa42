#include "cli/supervisor_flags.h"

#include "cli/policy_flags.h"
#include "rules/ranges.h"
#include "supervisor/host/resolv_conf.h"
#include "supervisor/values.h"

#include <stdlib.h>
#include <string.h>

#define DURATION_SECONDS_MAX (366.0 * 86400)

const struct flag upstream_flags[] = {
    {"resolver", "ADDR[:PORT]", true, "look names up there, and not as /etc/resolv.conf says"},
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

const char **flag_values(const struct arguments *arguments, const char *name, struct error *error)
{
    const char **values = calloc(arguments->given_count + 1, sizeof *values);
    if (!values)
        error_memory(error);
    size_t position = 0;
    for (size_t i = 0; values && (values[i] = arguments_next(arguments, name, &position)); i++)
        continue;
    return values;
}

json_t *flag_labels(const struct arguments *arguments, struct error *error)
{
    CLEANUP(json_release) json_t *labels = json_object();
    const char *given;
    for (size_t position = 0; (given = arguments_next(arguments, "label", &position));) {
        const char *equals = strchr(given, '=');
        size_t length = equals ? (size_t)(equals - given) : 0;
        if (json_object_getn(labels, given, length)) {
            error_set(error, "the label %.*s is given twice; give it once", (int)length, given);
            return NULL;
        }
        if (!length || json_object_setn_new(labels, given, length, json_string(equals + 1)) != 0) {
            error_set(error, "--label %s makes no sense; write KEY=VALUE, in UTF-8", given);
            return NULL;
        }
    }
    if (!labels)
        error_memory(error);
    return json_incref(labels);
}

/* Takes one number and its unit off the front. Returns a negative number if there is none. */
static double take_span(const char **rest)
{
    static const struct {
        const char *name;
        double seconds;
    } units[] = {{"ms", 0.001}, {"s", 1}, {"m", 60}, {"h", 3600}, {"d", 86400}};
    size_t digits = strspn(*rest, "0123456789.");
    char *end;
    double number = strtod(*rest, &end);
    if (digits == 0 || end != *rest + digits)
        return -1;
    for (size_t i = 0; i < ARRAY_LENGTH(units); i++) {
        if (text_starts(text_of(end), text_of(units[i].name))) {
            *rest = end + strlen(units[i].name);
            return number * units[i].seconds;
        }
    }
    *rest = end;
    return *end ? -1 : number;
}

bool flag_duration(const struct arguments *arguments, const char *name, double *seconds,
                   struct error *error)
{
    const char *given = arguments_value(arguments, name);
    if (!given)
        return true;
    const char *rest = given;
    double total = 0, span;
    do {
        span = take_span(&rest);
        total += span;
    } while (span >= 0 && *rest);
    if (span < 0 || total > DURATION_SECONDS_MAX)
        return error_set(error,
                         "--%s %s is no duration of up to a year; write one like 90s, 10m or "
                         "1h30m",
                         name, given);
    *seconds = total;
    return true;
}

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
                             "--resolver %s is no address; write one like 10.0.0.2, "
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

static bool read_plan(const struct arguments *arguments, struct address_plan *plan,
                      struct error *error)
{
    const char *given = arguments_value(arguments, "address-range");
    if (!address_plan_parse(text_of(given ? given : ADDRESS_PLAN_DEFAULT), plan))
        return error_set(error, "--address-range %s is no IPv4 /15; write one like 100.80.0.0/15",
                         given);
    uint8_t first = plan->gateway.bytes[0];
    bool multicast = first >= 224 && first < 240;
    if (first == 0 || first == 127 || first == 255 || multicast || overlaps_metadata(&plan->whole))
        return error_set(error,
                         "--address-range %s holds loopback, multicast, broadcast or metadata "
                         "addresses; choose another, like 100.80.0.0/15",
                         given);
    return true;
}

bool settings_read(const struct arguments *arguments, struct settings *settings,
                   struct error *error)
{
    *settings = (struct settings){
        .ca_folder = arguments_value(arguments, "ca"),
        .log = arguments_value(arguments, "log"),
        .control = arguments_value(arguments, "control"),
    };
    return (settings->sources = policy_flags_sources(arguments, error)) &&
           (settings->labels = flag_labels(arguments, error)) &&
           (settings->upstream_cas = flag_values(arguments, "upstream-ca", error)) &&
           read_resolvers(arguments, &settings->resolvers, error) &&
           read_parent(arguments, &settings->parent, error) &&
           read_plan(arguments, &settings->plan, error);
}

void settings_free(struct settings *settings)
{
    json_decref(settings->sources);
    json_decref(settings->labels);
    json_decref(settings->resolvers);
    free(settings->upstream_cas);
    free(settings->parent.exceptions);
}
