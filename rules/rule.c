#include "rules/rule.h"

#include "rules/addr_class.h"
#include "rules/glob.h"
#include "rules/method.h"
#include "rules/url.h"

#include <stdlib.h>
#include <string.h>

#define QUOTED_LENGTH_MAX 200

/* A rule while it is taken apart. */
struct parts {
    struct text methods; /* as typed */
    bool has_scheme;
    enum protocol protocol;
    enum host_kind kind;
    struct host host;
    struct address_range range;
    uint16_t port;
    struct path path; /* spelled, then compiled */
};

static size_t digits_at(struct text text, size_t at)
{
    size_t count = 0;
    while (at + count < text.length && ascii_is_digit(text.data[at + count]))
        count++;
    return count;
}

/* After an address, "/16" is a prefix length and not a path. Returns its size, or 0. */
static size_t prefix_size(struct text rest)
{
    size_t size = 1 + digits_at(rest, 1);
    if (size == 1 || rest.data[0] != '/')
        return 0;
    return size == rest.length || rest.data[size] == ':' || rest.data[size] == '/' ? size : 0;
}

static bool take_scheme(struct text *rest, struct parts *parts, struct error *error)
{
    size_t end = text_find_text(*rest, TEXT("://"));
    if (end == rest->length || text_find(*rest, '/') < end)
        return true;
    for (enum protocol protocol = PROTOCOL_TCP; protocol <= PROTOCOL_HTTP; protocol++) {
        if (text_equal_nocase(text_head(*rest, end), text_of(protocol_scheme(protocol)))) {
            parts->has_scheme = true;
            parts->protocol = protocol;
            *rest = text_skip(*rest, end + 3);
            return true;
        }
    }
    return error_set(error, "the scheme is unknown; write https://, http://, tcp://HOST:PORT for "
                            "any other protocol, or WEBSOCKET https:// for wss://");
}

static bool take_prefix(struct text *rest, const struct address *address, struct parts *parts,
                        struct error *error)
{
    size_t size = prefix_size(*rest);
    uint64_t prefix = address_size(address) * 8;
    if (size > 0 && !text_to_number(text_skip(text_head(*rest, size), 1), prefix, &prefix))
        return error_set(error, "the prefix length is too large; if it is a path, write the port "
                                "before it");
    struct address_range range = range_around(address, (unsigned)prefix);
    if (!address_equal(&range.first, address))
        return error_set(error,
                         "the address has bits set beyond its prefix; write %s, or the port "
                         "before the slash if a path follows",
                         range_format(&range).text);
    *rest = text_skip(*rest, size);
    parts->kind = HOST_RANGE;
    parts->range = range_unwrap(&range);
    return true;
}

static enum host_kind take_wildcard(struct text *name)
{
    if (text_equal(*name, TEXT("*")))
        return HOST_ANY;
    bool starred = text_starts(*name, TEXT("*."));
    if (!starred && !text_starts(*name, TEXT(".")))
        return HOST_NAME;
    *name = text_skip(*name, starred ? 2 : 1);
    return starred ? HOST_BELOW : HOST_TREE;
}

static bool take_host(struct text *rest, struct parts *parts, struct error *error)
{
    struct text authority = text_head(*rest, text_find(*rest, '/'));
    struct address address;
    if (address_parse(authority, &address)) {
        *rest = text_skip(*rest, authority.length);
        return take_prefix(rest, &address, parts, error);
    }
    bool bracketed = text_starts(authority, TEXT("["));
    size_t end = bracketed ? text_find(authority, ']') + 1 : text_find(authority, ':');
    if (end > authority.length)
        return error_set(error,
                         "the bracket does not close; write [2001:db8::]/32:443 for a range");
    struct text name = text_head(authority, end);
    *rest = text_skip(*rest, end);
    parts->kind = take_wildcard(&name);
    if (parts->kind == HOST_ANY)
        return true;
    if (text_has(name, '*'))
        return error_set(error, "* stands only for whole labels at the front; write *.example.com, "
                                "or a range such as 10.1.0.0/16 for addresses");
    if (!host_parse_typed(name, &parts->host, error))
        return false;
    if (parts->host.text[0] == '-')
        return error_set(error, "a name cannot start with -; in a YAML list, put a space after it");
    if (parts->host.address.version == 0)
        return true;
    if (parts->kind != HOST_NAME)
        return error_set(error, "an address takes no wildcard; write a range, such as 10.1.0.0/16");
    return take_prefix(rest, &parts->host.address, parts, error);
}

static bool take_port(struct text *rest, struct parts *parts, struct error *error)
{
    struct text port = text_head(*rest, text_find(*rest, '/'));
    *rest = text_skip(*rest, port.length);
    if (port.length > 0 && (port.data[0] != ':' || !port_parse(text_skip(port, 1), &parts->port)))
        return error_set(error, "the port is not valid; write one number from 1 to 65535, and "
                                "IPv6 addresses in brackets");
    if (!parts->has_scheme)
        parts->protocol = protocol_of_port(parts->port);
    else if (parts->port == 0 && parts->protocol == PROTOCOL_TCP)
        return error_set(error, "tcp:// needs a port; write tcp://HOST:PORT");
    else if (parts->port == 0)
        parts->port = parts->protocol == PROTOCOL_TLS ? PORT_HTTPS : PORT_HTTP;
    return true;
}

static bool take_path(struct text path, struct parts *parts, struct error *error)
{
    if (parts->methods.length == 0 && path.length <= 1)
        return true;
    if (parts->port != 0 && parts->protocol == PROTOCOL_TCP)
        return error_set(error, "a method or path needs HTTP, and this port takes any bytes; put "
                                "https:// or http:// before the host");
    if (path.length == 0)
        return true;
    struct readings readings;
    const char *fault = path_readings(path, &readings);
    if (!fault)
        fault = path_normalize(path, true, &parts->path);
    return !fault || error_set(error, "the path %s; no request with such a path is passed", fault);
}

static bool take_apart(struct text rest, struct parts *parts, struct error *error)
{
    size_t target = rest.length;
    while (target > 0 && rest.data[target - 1] != ' ')
        target--;
    parts->methods = text_trim(text_head(rest, target));
    rest = text_skip(rest, target);
    rest = text_head(rest, text_find(rest, '#')); /* of a pasted URL: it is never sent */
    if (method_is_known(rest) && rest.data[0] < 'a')
        return error_set(error, "this is a method with no host; inside [ ], put quotes around a "
                                "rule that has commas");
    if (text_has(rest, '?'))
        return error_set(error, "rules cannot judge a query; remove the ? and all after it");
    return take_scheme(&rest, parts, error) && take_host(&rest, parts, error) &&
           take_port(&rest, parts, error) && take_path(rest, parts, error);
}

/* Returns the offset of the name. */
static size_t spell_target(const struct parts *parts, struct buffer *out)
{
    static const char *const wildcards[] = {"", "*.", ".", "*", ""};
    if (parts->has_scheme)
        buffer_format(out, "%s://", protocol_scheme(parts->protocol));
    buffer_add(out, text_of(wildcards[parts->kind]));
    size_t name_at = buffer_length(out);
    bool shows_port = parts->port != 0 && (!parts->has_scheme || parts->protocol == PROTOCOL_TCP ||
                                           parts->protocol != protocol_of_port(parts->port));
    if (parts->kind == HOST_RANGE) {
        struct host first;
        host_from_address(&parts->range.first, &first);
        host_add(out, &first);
        bool is_single = parts->range.prefix == address_size(&first.address) * 8;
        bool misleads = is_single && prefix_size(path_text(&parts->path)) > 0;
        shows_port |= misleads && parts->port != 0;
        if (!is_single || (misleads && !shows_port))
            buffer_format(out, "/%u", parts->range.prefix);
    } else {
        buffer_add(out, host_text(&parts->host));
    }
    if (shows_port)
        buffer_format(out, ":%u", parts->port);
    buffer_add(out, path_text(&parts->path));
    return name_at;
}

/* Leaves the compiled pattern and its folded prefix after the text's NUL. */
static bool add_pattern(struct path *path, struct buffer *out, size_t *pattern_length,
                        struct error *error)
{
    if (path->length == 0)
        return true;
    if (!glob_compile(path))
        return error_set(error, "** must be a whole segment; write /**/*.ext, or /name*/**");
    buffer_add(out, path_text(path));
    *pattern_length = path->length;
    path->length = glob_fixed_prefix(path_text(path)).length;
    path_casefold(path);
    buffer_add(out, path_text(path));
    return true;
}

/* `suffix` goes after the canonical text. */
static struct rule *assemble(struct parts *parts, const char *suffix, struct error *error)
{
    CLEANUP(buffer_free) struct buffer out = BUFFER(4 * PATH_LENGTH_MAX);
    if (parts->methods.length > 0 && !methods_parse(parts->methods, &out, error))
        return NULL;
    size_t methods_length = buffer_length(&out);
    if (methods_length > 0)
        buffer_add_byte(&out, ' ');
    size_t name_at = spell_target(parts, &out);
    buffer_add(&out, (struct text){suffix, strlen(suffix) + 1});
    size_t pattern_at = buffer_length(&out), pattern_length = 0;
    if (pattern_at > RULE_LENGTH_MAX + 1) {
        error_set(error, "it is longer than %d bytes once escaped; shorten it", RULE_LENGTH_MAX);
        return NULL;
    }
    if (!add_pattern(&parts->path, &out, &pattern_length, error))
        return NULL;
    struct rule *rule = out.failed ? NULL : malloc(sizeof *rule + buffer_length(&out));
    if (!rule) {
        error_memory(error);
        return NULL;
    }
    struct text all = {rule->text, buffer_length(&out)};
    *rule = (struct rule){
        .kind = parts->kind,
        .protocol = parts->protocol,
        .port = parts->port,
        .range = parts->range,
        .name = {rule->text + name_at, parts->kind == HOST_RANGE ? 0 : parts->host.length},
        .methods = text_head(all, methods_length),
        .pattern = text_head(text_skip(all, pattern_at), pattern_length),
        .prefix = text_skip(all, pattern_at + pattern_length),
    };
    memcpy(rule->text, buffer_text(&out).data, all.length);
    return rule;
}

/* Tabs and the no-break spaces that come with text copied from a page become plain spaces. */
static struct text plain_spaces(struct text typed, char *room)
{
    size_t length = 0;
    for (size_t at = 0; at < typed.length; at++) {
        char byte = typed.data[at];
        bool no_break = byte == '\xc2' && at + 1 < typed.length && typed.data[at + 1] == '\xa0';
        room[length++] = no_break || byte == '\t' || byte == '\n' ? ' ' : byte;
        at += no_break;
    }
    return text_trim((struct text){room, length});
}

static bool has_credentials(struct text typed)
{
    size_t scheme = text_find_text(typed, TEXT("://"));
    struct text rest = text_skip(typed, scheme < typed.length ? scheme + 3 : 0);
    return text_find(rest, '@') < text_find(rest, '/');
}

/* Neither credentials nor a query, which may hold some, are quoted back. */
static struct rule *refuse(struct text typed, struct error *error)
{
    size_t shown = size_min(text_find(typed, '?') + 1, QUOTED_LENGTH_MAX);
    if (has_credentials(typed))
        error_set(error, "a rule cannot hold a user name or password; remove all up to the @");
    else
        error_prefix(error, "rule '%.*s'", TEXT_ARGUMENTS(text_head(typed, shown)));
    return NULL;
}

/* `opens` makes it an `internal` entry. */
static struct rule *parse(struct text typed, const struct address_range *opens, struct error *error)
{
    char room[RULE_LENGTH_MAX];
    typed = text_trim(typed);
    if (typed.length > RULE_LENGTH_MAX) {
        error_set(error, "it is longer than %d bytes; shorten it with * or **", RULE_LENGTH_MAX);
        return refuse(typed, error);
    }
    struct parts parts;
    memset(&parts, 0, offsetof(struct parts, path.bytes));
    if (!take_apart(plain_spaces(typed, room), &parts, error))
        return refuse(typed, error);
    char suffix[1 + sizeof(struct address_string)] = "";
    if (opens) {
        if (parts.kind == HOST_RANGE || parts.port || parts.methods.length || parts.path.length) {
            error_set(error, "internal takes a name or wildcard alone; addresses and ports belong "
                             "under allow");
            return refuse(typed, error);
        }
        parts.range = range_unwrap(opens);
        suffix[0] = '=';
        memcpy(suffix + 1, range_format(&parts.range).text, sizeof suffix - 1);
    }
    struct rule *rule = assemble(&parts, suffix, error);
    return rule ? rule : refuse(typed, error);
}

struct rule *rule_parse(struct text typed, struct error *error)
{
    return parse(typed, NULL, error);
}

struct rule *rule_parse_internal(struct text names, struct text range, struct error *error)
{
    struct address_range opens;
    if (range_parse(text_trim(range), &opens))
        return parse(names, &opens, error);
    error_set(error,
              "'%.*s' is not a range; write an address, or the first address and a prefix "
              "length, as in 10.1.0.0/16",
              TEXT_ARGUMENTS(text_head(range, QUOTED_LENGTH_MAX)));
    return NULL;
}
