#include "monitor/dns_attempts.h"

#include "base/clock.h"

#include <stdlib.h>

#define NAMES_MAX 32
#define TYPES_MAX 6
/* The longest gap before a resent query (glibc waits 5 s), and before any other of one attempt. */
#define RESEND_US 6000000
#define ATTEMPT_US 1000000

struct recent_name {
    struct host name;
    enum decision decision;
    enum reason reason;
    uint64_t last_us;
    /* Clients may ask at the same time, so there are as many attempts as queries of one type. */
    uint64_t attempts;
    struct recent_type {
        uint16_t type, last_id;
        uint64_t queries;
    } types[TYPES_MAX];
};

struct dns_attempts {
    struct recent_name names[NAMES_MAX];
    size_t next; /* the oldest, which is replaced next */
};

static bool has_verdict(const struct recent_name *recent, struct verdict verdict)
{
    return recent->decision == verdict.decision && recent->reason == verdict.reason;
}

static bool is_with_suffix(struct text longer, struct text name)
{
    return text_starts(longer, name) && text_starts(text_skip(longer, name.length), TEXT("."));
}

/*
 * The client's search list is unknown here. It tries the bare name first or last, or, in a
 * Kubernetes pod, starts with several domains under cluster.local.
 */
static bool is_next_in_search(struct text earlier, struct text name)
{
    return is_with_suffix(name, earlier) || is_with_suffix(earlier, name) ||
           (text_ends(earlier, TEXT(".cluster.local")) &&
            is_with_suffix(name, text_split(&earlier, '.')));
}

static bool continues_search(const struct dns_attempts *attempts, const struct host *name,
                             struct verdict verdict, uint64_t now)
{
    for (size_t i = 0; i < NAMES_MAX; i++) {
        const struct recent_name *recent = &attempts->names[i];
        if (now - recent->last_us < ATTEMPT_US && has_verdict(recent, verdict) &&
            !host_equal(&recent->name, name) &&
            is_next_in_search(host_text(&recent->name), host_text(name)))
            return true;
    }
    return false;
}

static struct recent_name *find_name(struct dns_attempts *attempts, const struct host *name)
{
    for (size_t i = 0; i < NAMES_MAX; i++)
        if (host_equal(&attempts->names[i].name, name))
            return &attempts->names[i];
    struct recent_name *oldest = &attempts->names[attempts->next];
    attempts->next = (attempts->next + 1) % NAMES_MAX;
    *oldest = (struct recent_name){.name = *name};
    return oldest;
}

/* Types beyond TYPES_MAX share the last place. */
static struct recent_type *find_type(struct recent_name *recent, uint16_t type)
{
    size_t i = 0;
    while (i < TYPES_MAX - 1 && recent->types[i].queries && recent->types[i].type != type)
        i++;
    recent->types[i].type = type;
    return &recent->types[i];
}

bool dns_attempts_add(struct dns_attempts **attempts, const struct lookup_request *query,
                      struct verdict verdict)
{
    const struct host *name = &query->name;
    /* Clients resend a query whose answer is slow, or is SERVFAIL. */
    bool may_resend =
        verdict_passes(verdict) || verdict.reason == REASON_LIMIT || verdict.reason == REASON_CUT;
    if (!*attempts && !(*attempts = calloc(1, sizeof **attempts)))
        return false;
    uint64_t now = clock_monotonic_us();
    struct recent_name *recent = find_name(*attempts, name);
    struct recent_type *type = find_type(recent, query->type);
    uint64_t gap = has_verdict(recent, verdict) ? now - recent->last_us : UINT64_MAX;
    if (may_resend && gap < RESEND_US && type->queries && type->last_id == query->query_id)
        return true;
    if (gap >= ATTEMPT_US) {
        *recent = (struct recent_name){
            .name = *name, .decision = verdict.decision, .reason = verdict.reason};
        type = find_type(recent, query->type);
    }
    recent->last_us = now;
    type->last_id = query->query_id;
    if (++type->queries <= recent->attempts)
        return true;
    recent->attempts++;
    /* Repeats of a name always count, so that a client's retry loop is not taken for a search. */
    return recent->attempts == 1 && !verdict_passes(verdict) &&
           continues_search(*attempts, name, verdict, now);
}
