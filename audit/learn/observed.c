#include "audit/learn/observed.h"

#include "audit/learn/path_patterns.h"
#include "audit/tally.h"
#include "base/buffer.h"
#include "rules/addr_class.h"
#include "rules/eval.h"
#include "rules/url_path.h"

#include <stdlib.h>

#define ROOT_LENGTH_MAX 128

/* The paths by which a package registry is recognised, wherever it is hosted. */
static const struct registry_signature {
    const char *preset;
    const char *marker, *ending;
    unsigned segments_above; /* how many segments before the marker are not the registry's root */
} signatures[] = {
    {"apt", "/dists/", "/InRelease", 0}, {"apt", "/dists/", "/Release", 0},
    {"conda", "/repodata.json", "", 1},  {"npm", "/-/", ".tgz", 1},
    {"pypi", "/simple/", "/", 0},
};

static struct text parent_of(struct text path)
{
    while (path.length && path.data[--path.length] != '/')
        continue;
    return path;
}

static bool root_is_plain(struct text root)
{
    for (size_t i = 0; i < root.length; i++)
        if (!ascii_is_letter(root.data[i]) && !ascii_is_digit(root.data[i]) &&
            !text_has(TEXT("/-_."), root.data[i]))
            return false;
    return root.length <= ROOT_LENGTH_MAX;
}

static bool signature_root(const struct registry_signature *signature, struct text path,
                           struct text *root)
{
    if (!text_ends(path, text_of(signature->ending)))
        return false;
    *root = text_head(path, text_find_text(path, text_of(signature->marker)));
    if (root->length == path.length)
        return false;
    for (unsigned i = 0; i < signature->segments_above; i++)
        *root = parent_of(*root);
    /* An npm package's scope is part of its name. */
    if (text_starts(text_skip(*root, parent_of(*root).length), TEXT("/@")))
        *root = parent_of(*root);
    return root_is_plain(*root);
}

/* Appends the NAME@URL that the request suggests. propose_presets checks that guess. */
static bool mirror_preset(const struct destination *to, const struct request_info *request,
                          struct buffer *out)
{
    if (to->host.address.version || !text_equal(request->method, TEXT("GET")))
        return false;
    for (size_t i = 0; i < ARRAY_LENGTH(signatures); i++) {
        struct text root;
        if (!signature_root(&signatures[i], request->path, &root))
            continue;
        bool clear = to->protocol == PROTOCOL_HTTP;
        buffer_format(out, "%s@%s://%s", signatures[i].preset, clear ? "http" : "https",
                      to->host.text);
        if (to->port != (clear ? 80 : 443))
            buffer_format(out, ":%u", to->port);
        buffer_format(out, "%.*s/", TEXT_ARGUMENTS(root));
        return !out->failed;
    }
    return false;
}

/* Below this size, a handshake and headers alone can outweigh a short response. */
#define UPLOAD_BYTES_LEAST 16384

static void service_free(void *value)
{
    struct observed_service *service = value;
    for (size_t i = 0; i < REQUEST_CLASSES; i++)
        pattern_set_free(&service->patterns[i]);
    hashmap_free(&service->body_rules, free);
    free(service);
}

static void observed_host_free(void *value)
{
    struct observed_host *host = value;
    hashmap_free(&host->services, service_free);
    program_set_free(&host->programs);
    free(host);
}

void observed_free(struct observed *observed)
{
    hashmap_free(&observed->hosts, observed_host_free);
    hashmap_free(&observed->mirrors, free);
}

struct destination observed_destination(const struct observed_host *host,
                                        const struct observed_service *service)
{
    struct destination to = {.port = service ? service->port : 0,
                             .protocol = service ? service->protocol : PROTOCOL_TCP};
    struct address address;
    if (address_parse(host->name, &address))
        host_from_address(&address, &to.host);
    else
        INVARIANT(host_parse(host->name, &to.host));
    return to;
}

bool service_is_web(const struct observed_service *service)
{
    return (service->protocol == PROTOCOL_TLS && service->port == 443) ||
           (service->protocol == PROTOCOL_HTTP && service->port == 80);
}

bool service_needs_host_rule(const struct observed *observed,
                             const struct observed_service *service)
{
    /* Plain HTTP requests are always logged, but get path rules only under --inspect. */
    return service->connection_denied &&
           (service->requests_hidden || service->traffic.requests == 0 ||
            (service->protocol == PROTOCOL_HTTP && !observed->inspecting));
}

void traffic_add(struct observed_traffic *sum, const struct observed_traffic *more)
{
    tally_add(&sum->connections, more->connections);
    tally_add(&sum->requests, more->requests);
    tally_add(&sum->bytes_out, more->bytes_out);
    tally_add(&sum->bytes_in, more->bytes_in);
    sum->refused |= more->refused;
}

bool traffic_is_upload(const struct observed_traffic *traffic)
{
    return traffic->bytes_out >= UPLOAD_BYTES_LEAST && traffic->bytes_out > traffic->bytes_in;
}

/* Sorts by port, then protocol. */
struct service_key {
    char bytes[3];
};

static struct service_key service_key(const struct destination *to)
{
    return (struct service_key){{(char)(to->port >> 8), (char)to->port, (char)to->protocol}};
}

static void note_close(struct observed *observed, const struct log_record *record,
                       const struct destination *to)
{
    const struct observed_host *host = hashmap_get(&observed->hosts, host_text(&to->host));
    struct service_key key = service_key(to);
    struct observed_service *service =
        host ? hashmap_get(&host->services, (struct text){key.bytes, sizeof key}) : NULL;
    if (!service)
        return;
    tally_add(&service->traffic.bytes_out, record->bytes_out);
    tally_add(&service->traffic.bytes_in, record->bytes_in);
    service->requests_hidden |= text_equal(record->why, TEXT("certificate-rejected"));
}

static void note_address(const struct observed *observed, struct observed_host *host,
                         const struct record_query *query)
{
    const struct address *address = &query->address;
    struct verdict verdict = verdict_deny(query->internal ? REASON_INTERNAL : REASON_NO_RULE);
    if (address->version)
        verdict = policy_judge_address(observed->existing, &query->to, address, query->internal);
    host->reachable |= verdict_passes(verdict);
    if (verdict.reason != REASON_INTERNAL)
        return;
    host->internal = true;
    if (!host->internal_address.version)
        host->internal_address = *address;
}

static enum request_class class_of(const struct log_record *record, uint32_t method)
{
    /* git clone uses POST, but its body only lists the objects that it wants. */
    bool clones = text_equal(record->request.method, TEXT("POST")) &&
                  text_ends(record->request.path, TEXT("/git-upload-pack"));
    if (pattern_methods_read_only(method))
        return REQUEST_READING;
    if (clones)
        return REQUEST_CLONING;
    return record->decision == DECISION_DENY ? REQUEST_WRITING_REFUSED : REQUEST_WRITING;
}

static bool note_request(struct observed *observed, struct observed_service *service,
                         const struct log_record *record, const struct destination *to)
{
    uint32_t method = pattern_method_bit(&record->request);
    struct path_variants variants;
    /* No path rule matches an ambiguous path, such as one with "..". */
    if (!method || path_find_variants(record->request.path, &variants)) {
        tally_add(&service->unmatchable, record->count);
        return true;
    }
    if (record_has_read_body(record)) {
        bool noted;
        bool added = body_rules_add(&service->body_rules, record, to, &noted);
        tally_add(&service->unlisted_actions, !noted);
        return added;
    }
    CLEANUP(buffer_free) struct buffer text = BUFFER(PATTERN_LENGTH_MAX);
    pattern_from_path(record->request.path, record->truncated, &text);
    struct pattern_set *patterns = &service->patterns[class_of(record, method)];
    if (text.failed || !pattern_set_add(patterns, buffer_text(&text), method, record->count))
        return false;
    buffer_truncate(&text, 0);
    return observed->mirrors.count == MIRRORS_MAX || !mirror_preset(to, &record->request, &text) ||
           tally_get(&observed->mirrors, buffer_text(&text), sizeof(struct text));
}

static bool note_service(struct observed *observed, struct observed_host *host,
                         const struct log_record *record, const struct record_query *query,
                         bool needs_rule)
{
    struct service_key key = service_key(&query->to);
    struct observed_service *service =
        tally_get(&host->services, (struct text){key.bytes, sizeof key}, sizeof *service);
    if (!service)
        return false;
    service->port = query->to.port;
    service->protocol = query->to.protocol;
    bool refused = record->decision == DECISION_DENY;
    if (needs_rule && !service->needs_rule)
        service->connection_denied =
            policy_judge_connection(observed->existing, &query->to).decision != DECISION_ALLOW;
    service->needs_rule |= needs_rule;
    service->traffic.refused |= needs_rule && refused;
    if (query->request) {
        tally_add(&service->traffic.requests, record->count);
        return !needs_rule || note_request(observed, service, record, &query->to);
    }
    tally_add(&service->traffic.connections, record->count);
    bool unopened = service->protocol == PROTOCOL_TLS && !record->inspected;
    service->requests_hidden |= unopened;
    service->tunnelled |= unopened && !refused;
    return true;
}

static bool note_attempt(struct observed *observed, const struct log_record *record,
                         const struct record_query *query)
{
    struct observed_host *host =
        tally_get(&observed->hosts, host_text(&query->to.host), sizeof *host);
    if (!host || !program_set_add(&host->programs, record))
        return false;
    if (record->reason == REASON_METADATA ||
        (query->address.version && address_classify(&query->address) == ADDRESS_METADATA)) {
        tally_add(&observed->metadata, record->count);
        host->metadata = true;
        return true;
    }
    struct verdict verdict = record_query_judge(query, observed->existing).verdict;
    if (verdict.decision == DECISION_DENY && verdict.reason != REASON_INTERNAL) {
        tally_add(&observed->forbidden, record->count);
        host->forbidden = true;
        return true;
    }
    if (verdict.reason == REASON_INTERNAL) {
        struct record_query unresolved = *query;
        unresolved.address.version = 0;
        verdict = record_query_judge(&unresolved, observed->existing).verdict;
    }
    bool needs_rule = verdict.decision != DECISION_ALLOW;
    if (record->reason == REASON_DENY_RULE) {
        host->hit_deny_rule |= needs_rule;
        return true;
    }
    note_address(observed, host, query);
    host->missing |= text_equal(record->error, TEXT("not-found"));
    if (!query->lookup)
        return note_service(observed, host, record, query, needs_rule);
    if (needs_rule && !record->error.length && !query->address.version) {
        tally_add(&host->lookups, record->count);
        host->lookup_refused |= record->decision == DECISION_DENY;
    }
    return true;
}

bool observed_add(void *context, const struct log_record *record, struct error *error)
{
    struct observed *observed = context;
    observed->inspecting |= record->event == EVENT_START && record->inspect;
    observed->starts += record->event == EVENT_START;
    observed->stops += record->event == EVENT_STOP;
    if (record->event == EVENT_STOP && record->exit_status) {
        observed->failures++;
        observed->failed_status = record->exit_status;
    }
    if (record->event == EVENT_LOST)
        tally_add(&observed->lost, record->count);
    struct record_query query;
    if (!record_query_init(record, &query)) {
        if (record->judged && record->event == EVENT_PACKET)
            tally_add(record->reason == REASON_METADATA ? &observed->metadata
                                                        : &observed->unsupported,
                      record->count);
        return true;
    }
    if (record->event == EVENT_CLOSE)
        note_close(observed, record, &query.to);
    return !log_record_depends_on_policy(record) || note_attempt(observed, record, &query) ||
           error_memory(error);
}

bool observed_host_is_new(const struct observed_host *host)
{
    size_t position = 0;
    for (const struct observed_service *service;
         (service = hashmap_next(&host->services, &position));)
        if (service->needs_rule)
            return true;
    return false;
}

enum eligibility host_eligibility(const struct observed_host *host)
{
    bool connected = observed_host_is_new(host);
    struct address address;
    if (host->metadata)
        return HOST_METADATA;
    if (host->internal && !host->reachable)
        return HOST_INTERNAL;
    if (!connected && !host->lookups && !host->hit_deny_rule)
        return HOST_ALREADY_COVERED;
    if (address_parse(host->name, &address))
        return HOST_BARE_ADDRESS;
    if (name_looks_encoded(host->name))
        return HOST_LOOKS_ENCODED;
    if (host->hit_deny_rule && !connected)
        return HOST_HIT_DENY_RULE;
    if (host->missing && !host->reachable)
        return HOST_NOT_FOUND;
    /*
     * A client whose look-up was denied could not connect. A name like "_http._tcp" is not a host.
     */
    bool blocked_at_lookup = host->lookup_refused && !text_starts(host->name, TEXT("_"));
    return connected || blocked_at_lookup ? HOST_ELIGIBLE : HOST_ONLY_LOOKED_UP;
}

static void explain_internal(const struct observed_host *host, struct buffer *out)
{
    struct address address;
    if (address_parse(host->name, &address))
        buffer_add(out, TEXT("an internal address"));
    else if (host->internal_address.version)
        buffer_format(out, "an internal host, which also needs internal: {%s: [\"%s\"]}",
                      host->name.data, address_format(&host->internal_address).text);
    else
        buffer_add(out, TEXT("an internal host, which also needs an entry under internal:"));
}

void eligibility_explain(enum eligibility eligibility, const struct observed_host *host,
                         struct buffer *out)
{
    static const char *const reasons[] = {
        [HOST_BARE_ADDRESS] = "a bare address, which can change hands",
        [HOST_LOOKS_ENCODED] = "the name looks like encoded data",
        [HOST_HIT_DENY_RULE] = "a deny rule refused it",
        [HOST_NOT_FOUND] = "the name did not exist, so anyone might register it",
        [HOST_ONLY_LOOKED_UP] = "looked up, but never connected to",
    };
    if (eligibility == HOST_INTERNAL)
        explain_internal(host, out);
    else
        buffer_add(out, text_of(reasons[eligibility]));
}
