#include "audit/learn/eligibility.h"

#include "audit/learn/heuristics.h"

bool site_is_wanted(const struct site *site)
{
    size_t position = 0;
    for (const struct service *service; (service = hashmap_next(&site->services, &position));)
        if (service->wanted)
            return true;
    return false;
}

enum standing site_standing(const struct site *site)
{
    bool connected = site_is_wanted(site);
    struct address address;
    if (site->metadata)
        return STANDING_METADATA;
    if (site->internal && !site->reachable)
        return STANDING_INTERNAL;
    if (!connected && !site->lookups && !site->deny_ruled)
        return STANDING_SETTLED;
    if (address_parse(site->name, &address))
        return STANDING_ADDRESS;
    if (name_looks_encoded(site->name))
        return STANDING_ENCODED;
    if (site->deny_ruled && !connected)
        return STANDING_DENY_RULED;
    if (site->missing && !site->reachable)
        return STANDING_MISSING;
    /* A client whose look-up was refused had no chance to connect. "_http._tcp" is no host. */
    bool thwarted = site->lookup_refused && !text_starts(site->name, TEXT("_"));
    return connected || thwarted ? STANDING_GOOD : STANDING_LOOKED_UP;
}

static void explain_internal(const struct site *site, struct buffer *out)
{
    struct address address;
    if (address_parse(site->name, &address))
        buffer_add(out, TEXT("an internal address"));
    else if (site->internal_address.version)
        buffer_format(out, "an internal host, which also needs internal: {%s: [\"%s\"]}",
                      site->name.data, address_format(&site->internal_address).text);
    else
        buffer_add(out, TEXT("an internal host, which also needs an entry under internal:"));
}

void standing_explain(enum standing standing, const struct site *site, struct buffer *out)
{
    static const char *const reasons[] = {
        [STANDING_ADDRESS] = "a bare address, which can change hands",
        [STANDING_ENCODED] = "the name looks like encoded data",
        [STANDING_DENY_RULED] = "a deny rule refused it",
        [STANDING_MISSING] = "the name did not exist, so anyone might register it",
        [STANDING_LOOKED_UP] = "looked up, but never connected to",
    };
    if (standing == STANDING_INTERNAL)
        explain_internal(site, out);
    else
        buffer_add(out, text_of(reasons[standing]));
}
