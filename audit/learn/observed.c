#include "audit/learn/observed.h"

#include "audit/humanize.h"
#include "audit/learn/heuristics.h"
#include "audit/learn/registry_detect.h"
#include "audit/tally.h"
#include "rules/addr_class.h"
#include "rules/url_path.h"

#include <stdlib.h>

/* Below this, a handshake and headers can outweigh a short answer. */
#define UPLOAD_BYTES_LEAST 16384

static void service_free(void *value)
{
    struct service *service = value;
    for (size_t i = 0; i < ROUTE_CLASSES; i++)
        routes_free(&service->routes[i]);
    free(service);
}

static void site_free(void *value)
{
    struct site *site = value;
    hashmap_free(&site->services, service_free);
    free(site);
}

void evidence_free(struct evidence *evidence)
{
    hashmap_free(&evidence->sites, site_free);
    hashmap_free(&evidence->mirrors, free);
}

struct destination site_destination(const struct site *site, const struct service *service)
{
    struct destination to = {.port = service ? service->port : 0,
                             .protocol = service ? service->protocol : PROTOCOL_TCP};
    struct address address;
    if (address_parse(site->name, &address))
        host_from_address(&address, &to.host);
    else
        INVARIANT(host_parse(site->name, &to.host));
    return to;
}

bool service_is_web(const struct service *service)
{
    return (service->protocol == PROTOCOL_TLS && service->port == 443) ||
           (service->protocol == PROTOCOL_HTTP && service->port == 80);
}

bool service_is_whole(const struct evidence *evidence, const struct service *service)
{
    /* Requests in clear are always logged, but only --inspect asks for rules about them. */
    return service->closed && (service->unseen || service->traffic.requests == 0 ||
                               (service->protocol == PROTOCOL_HTTP && !evidence->inspecting));
}

void traffic_add(struct traffic *sum, const struct traffic *more)
{
    amount_add(&sum->connections, more->connections);
    amount_add(&sum->requests, more->requests);
    amount_add(&sum->bytes_out, more->bytes_out);
    amount_add(&sum->bytes_in, more->bytes_in);
    sum->refused |= more->refused;
}

bool traffic_is_upload(const struct traffic *traffic)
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

static void note_close(struct evidence *evidence, const struct entry *entry,
                       const struct destination *to)
{
    const struct site *site = hashmap_get(&evidence->sites, host_text(&to->host));
    struct service_key key = service_key(to);
    struct service *service =
        site ? hashmap_get(&site->services, (struct text){key.bytes, sizeof key}) : NULL;
    if (!service)
        return;
    amount_add(&service->traffic.bytes_out, entry->bytes_out);
    amount_add(&service->traffic.bytes_in, entry->bytes_in);
    service->unseen |= text_equal(entry->why, TEXT("certificate-rejected"));
}

static void note_address(const struct evidence *evidence, struct site *site,
                         const struct attempt *attempt)
{
    const struct address *address = &attempt->address;
    struct verdict verdict = verdict_deny(attempt->internal ? REASON_INTERNAL : REASON_NO_RULE);
    if (address->version)
        verdict =
            policy_judge_address(evidence->existing, &attempt->to, address, attempt->internal);
    site->reachable |= verdict_passes(verdict);
    if (verdict.reason != REASON_INTERNAL)
        return;
    site->internal = true;
    if (!site->internal_address.version)
        site->internal_address = *address;
}

static enum route_class class_of(const struct entry *entry, uint32_t method)
{
    /* A clone posts, but what it sends only says which objects it wants. */
    bool clones = text_equal(entry->request.method, TEXT("POST")) &&
                  text_ends(entry->request.path, TEXT("/git-upload-pack"));
    if (route_methods_read_only(method))
        return ROUTES_READING;
    if (clones)
        return ROUTES_CLONING;
    return entry->decision == DECISION_DENY ? ROUTES_WRITING_REFUSED : ROUTES_WRITING;
}

static bool note_request(struct evidence *evidence, struct service *service,
                         const struct entry *entry, const struct destination *to)
{
    uint32_t method = route_method_bit(&entry->request);
    struct readings readings;
    /* Rules refuse dot segments and the like outright. */
    if (!method || path_readings(entry->request.path, &readings)) {
        amount_add(&service->unruly, entry->count);
        return true;
    }
    CLEANUP(buffer_free) struct buffer text = BUFFER(PATTERN_LENGTH_MAX);
    pattern_from_path(entry->request.path, entry->truncated, &text);
    struct routes *routes = &service->routes[class_of(entry, method)];
    if (text.failed || !routes_add(routes, buffer_text(&text), method, entry->count))
        return false;
    buffer_truncate(&text, 0);
    return evidence->mirrors.count == MIRRORS_MAX || !mirror_preset(to, &entry->request, &text) ||
           keyed_get(&evidence->mirrors, buffer_text(&text), sizeof(struct text));
}

static bool note_service(struct evidence *evidence, struct site *site, const struct entry *entry,
                         const struct attempt *attempt, bool wanted)
{
    struct service_key key = service_key(&attempt->to);
    struct service *service =
        keyed_get(&site->services, (struct text){key.bytes, sizeof key}, sizeof *service);
    if (!service)
        return false;
    service->port = attempt->to.port;
    service->protocol = attempt->to.protocol;
    bool refused = entry->decision == DECISION_DENY;
    if (wanted && !service->wanted)
        service->closed =
            policy_judge_connection(evidence->existing, &attempt->to).decision != DECISION_ALLOW;
    service->wanted |= wanted;
    service->traffic.refused |= wanted && refused;
    if (attempt->request) {
        amount_add(&service->traffic.requests, entry->count);
        return !wanted || note_request(evidence, service, entry, &attempt->to);
    }
    amount_add(&service->traffic.connections, entry->count);
    bool unopened = service->protocol == PROTOCOL_TLS && !entry->inspected;
    service->unseen |= unopened;
    service->tunnelled |= unopened && !refused;
    return true;
}

static bool note_attempt(struct evidence *evidence, const struct entry *entry,
                         const struct attempt *attempt)
{
    struct site *site = keyed_get(&evidence->sites, host_text(&attempt->to.host), sizeof *site);
    if (!site)
        return false;
    if (entry->reason == REASON_METADATA ||
        (attempt->address.version && address_classify(&attempt->address) == ADDRESS_METADATA)) {
        amount_add(&evidence->metadata, entry->count);
        site->metadata = true;
        return true;
    }
    struct verdict verdict = attempt_judge(attempt, evidence->existing);
    if (verdict.decision == DECISION_DENY && verdict.reason != REASON_INTERNAL) {
        amount_add(&evidence->barred, entry->count);
        site->barred = true;
        return true;
    }
    if (verdict.reason == REASON_INTERNAL)
        verdict = attempt_judge_rules(attempt, evidence->existing);
    bool wanted = verdict.decision != DECISION_ALLOW;
    if (entry->reason == REASON_DENY_RULE) {
        site->deny_ruled |= wanted;
        return true;
    }
    note_address(evidence, site, attempt);
    site->missing |= text_equal(entry->error, TEXT("not-found"));
    if (!attempt->lookup)
        return note_service(evidence, site, entry, attempt, wanted);
    if (wanted && !entry->error.length && !attempt->address.version) {
        amount_add(&site->lookups, entry->count);
        site->lookup_refused |= entry->decision == DECISION_DENY;
    }
    return true;
}

bool evidence_add(void *context, const struct entry *entry, struct error *error)
{
    struct evidence *evidence = context;
    evidence->inspecting |= entry->event == EVENT_START && entry->inspect;
    if (entry->event == EVENT_LOST)
        amount_add(&evidence->lost, entry->count);
    struct attempt attempt;
    if (!attempt_from_entry(entry, &attempt)) {
        if (entry->judged && entry->event == EVENT_PACKET)
            amount_add(entry->reason == REASON_METADATA ? &evidence->metadata
                                                        : &evidence->unsupported,
                       entry->count);
        return true;
    }
    if (entry->event == EVENT_CLOSE)
        note_close(evidence, entry, &attempt.to);
    return !entry_depends_on_policy(entry) || note_attempt(evidence, entry, &attempt) ||
           error_memory(error);
}
