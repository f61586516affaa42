#include "wire/http/target.h"

#include "rules/host.h"
#include "wire/http/arena.h"

#include <string.h>

bool target_is_tunnel(const struct message *request)
{
    return text_equal(request->method, TEXT("CONNECT"));
}

static bool is_options(const struct message *request)
{
    return text_equal(request->method, TEXT("OPTIONS"));
}

/* RFC 9112 sections 3.2.1 and 3.2.4: what an absolute target with an empty path stands for. */
static bool supply_path(struct message *request, struct text query, struct http_fault *fault)
{
    if (query.length == 0) {
        request->target = is_options(request) ? TEXT("*") : TEXT("/");
        return true;
    }
    char *target = arena_reserve(request, query.length + 1);
    if (!target)
        return http_refuse_memory(fault);
    target[0] = '/';
    memcpy(target + 1, query.data, query.length);
    request->target = (struct text){target, query.length + 1};
    return true;
}

static bool split_absolute(struct message *request, struct text target, struct http_fault *fault)
{
    if (text_starts_nocase(target, TEXT("http://")))
        request->scheme = TEXT("http");
    else if (text_starts_nocase(target, TEXT("https://")))
        request->scheme = TEXT("https");
    else
        return http_refuse(fault, 400, "the target is neither a path nor an http or https URL");
    struct text rest = text_skip(target, request->scheme.length + TEXT("://").length);
    request->authority = text_head(rest, size_min(text_find(rest, '/'), text_find(rest, '?')));
    if (request->authority.length == 0)
        return http_refuse(fault, 400, "the URL has no host");
    request->target = text_skip(rest, request->authority.length);
    return text_starts(request->target, TEXT("/")) || supply_path(request, request->target, fault);
}

bool target_split(struct message *request, struct text target, struct http_fault *fault)
{
    if (target_is_tunnel(request))
        request->authority = target;
    else if (text_starts(target, TEXT("/")) || text_equal(target, TEXT("*")))
        request->target = target;
    else
        return split_absolute(request, target, fault);
    return true;
}

static bool host_agrees(const struct message *request, struct text field)
{
    if (text_equal_nocase(request->authority, field))
        return true;
    uint16_t default_port = text_equal(request->scheme, TEXT("https")) ? 443 : 80;
    struct host asked, named;
    uint16_t asked_port, named_port;
    if (!host_parse_authority(request->authority, default_port, &asked, &asked_port))
        return false;
    /* Many clients leave the port out of the Host of a CONNECT. */
    if (target_is_tunnel(request))
        default_port = asked_port;
    return host_parse_authority(field, default_port, &named, &named_port) &&
           host_equal(&asked, &named) && asked_port == named_port;
}

bool target_add_host(struct message *request, struct text host, struct http_fault *fault)
{
    if (host.length == 0)
        return http_refuse(fault, 400, "Host is empty");
    if (request->authority.length == 0)
        request->authority = host;
    return host_agrees(request, host) || http_refuse(fault, 400, "Host differs from the target");
}

/* Some servers ignore a method's case, so "post" must not pass for something other than POST. */
static bool method_is_plain(struct text method)
{
    for (size_t i = 0; i < method.length; i++) {
        char byte = method.data[i];
        if ((byte < 'A' || byte > 'Z') && byte != '-' && byte != '_')
            return false;
    }
    return method.length && method.length <= HTTP_METHOD_MAX;
}

static bool authority_is_plain(struct text authority)
{
    for (size_t i = 0; i < authority.length; i++) {
        char byte = authority.data[i];
        if (!ascii_is_letter(byte) && !ascii_is_digit(byte) && !text_has(TEXT(".-_:[]"), byte))
            return false;
    }
    return true;
}

/*
 * curl sends a query's UTF-8 as it is. A path must be ASCII, because servers that read it as
 * Latin-1 take 0x85 and 0xA0 for spaces.
 */
static bool check_bytes(struct text target, struct http_fault *fault)
{
    bool in_query = false;
    for (size_t i = 0; i < target.length; i++) {
        uint8_t byte = (uint8_t)target.data[i];
        in_query |= byte == '?';
        if (byte == '#')
            return http_refuse(fault, 400, "the target has a fragment");
        if (byte <= ' ' || byte == 0x7f || (byte > 0x7f && !in_query))
            return http_refuse(fault, 400, "the target has a byte that must be percent-encoded");
    }
    return true;
}

bool target_check(const struct message *request, struct http_fault *fault)
{
    if (!method_is_plain(request->method))
        return http_refuse(fault, 501, "the method is not a short word in capitals");
    if (!authority_is_plain(request->authority))
        return http_refuse(fault, 400, "the host has a user name, or a byte that no host has");
    if (target_is_tunnel(request))
        return true;
    if (text_equal(request->target, TEXT("*")))
        return is_options(request) || http_refuse(fault, 400, "only OPTIONS may ask for *");
    if (!text_starts(request->target, TEXT("/")))
        return http_refuse(fault, 400, "the path does not start with a slash");
    return check_bytes(request->target, fault);
}
