#include "rules/rule.h"

#include "rules/addr_class.h"
#include "rules/glob.h"
#include "rules/method.h"

#include <stdlib.h>
#include <string.h>

#define QUOTED_LENGTH_MAX 200

/* A rule while it is parsed. */
struct rule_parts {
    host_parser *parse_host;
    struct text methods, conditions; /* as typed */
    enum request_api api;
    bool has_scheme;
    enum protocol protocol;
    enum host_kind kind;
    struct host host;     /* a name may hold stars */
    size_t suffix_length; /* of the labels after the last one with a star */
    struct address_range range;
    struct port_range ports;
    struct url_path path; /* normalised, then compiled */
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

static bool take_scheme(struct text *rest, struct rule_parts *parts, struct error *error)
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

static bool take_prefix(struct text *rest, const struct address *address, struct rule_parts *parts,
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

static bool is_all_of(struct text text, const char *bytes)
{
    for (size_t i = 0; i < text.length; i++) {
        if (!text_has(text_of(bytes), text.data[i]))
            return false;
    }
    return true;
}

/* A name with stars in it is checked as the name that has a letter in the place of each star. */
static bool take_name_pattern(struct text name, struct rule_parts *parts, struct error *error)
{
    if (is_all_of(name, "0123456789.*") && !is_all_of(name, ".*"))
        return error_set(error, "an address takes no wildcard; write a range, such as 10.1.0.0/16");
    if (text_find_text(name, TEXT("**")) < name.length)
        return error_set(error, "** is only for paths; write *.example.com for names at any depth");
    size_t end = (size_t)((const char *)memrchr(name.data, '*', name.length) - name.data);
    end += text_find(text_skip(name, end), '.');
    char plain[RULE_LENGTH_MAX];
    for (size_t i = 0; i < name.length; i++) {
        if (i < end && (uint8_t)name.data[i] > 0x7f)
            return error_set(error, "a label up to the last * is not ASCII; write its xn-- form");
        plain[i] = name.data[i] == '*' ? 'z' : name.data[i];
    }
    if (!parts->parse_host((struct text){plain, name.length}, &parts->host, error))
        return false;
    for (size_t i = 0; i < end; i++)
        parts->host.text[i] = ascii_lower(name.data[i]);
    parts->suffix_length = text_skip(host_text(&parts->host), end + 1).length;
    return true;
}

static bool take_name(struct text name, struct rule_parts *parts, struct error *error)
{
    if (text_has(name, '*'))
        return take_name_pattern(name, parts, error);
    if (!parts->parse_host(name, &parts->host, error))
        return false;
    parts->suffix_length = parts->host.length;
    return true;
}

static bool take_host(struct text *rest, struct rule_parts *parts, struct error *error)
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
    if (!take_name(name, parts, error))
        return false;
    if (parts->host.text[0] == '-')
        return error_set(error, "a name cannot start with -; in a YAML list, put a space after it");
    if (parts->host.address.version == 0)
        return true;
    if (parts->kind != HOST_NAME)
        return error_set(error, "an address takes no wildcard; write a range, such as 10.1.0.0/16");
    return take_prefix(rest, &parts->host.address, parts, error);
}

/* PORT, PORT-PORT or a star. */
static bool ports_parse(struct text text, struct port_range *ports)
{
    *ports = PORTS_ALL;
    if (text_equal(text, TEXT("*")))
        return true;
    struct text last = text_has(text, '-') ? text_skip(text, text_find(text, '-') + 1) : text;
    return port_parse(text_split(&text, '-'), &ports->first) && port_parse(last, &ports->last) &&
           ports->first <= ports->last;
}

static bool take_ports(struct text *rest, struct rule_parts *parts, struct error *error)
{
    struct text typed = text_head(*rest, text_find(*rest, '/'));
    struct port_range *ports = &parts->ports;
    *rest = text_skip(*rest, typed.length);
    if (typed.length > 0 && (typed.data[0] != ':' || !ports_parse(text_skip(typed, 1), ports)))
        return error_set(error, "the port is not valid; write one number from 1 to 65535, a rising "
                                "range such as 5000-5100, or *, and IPv6 addresses in brackets");
    if (!parts->has_scheme)
        parts->protocol =
            ports->first == ports->last ? protocol_of_port(ports->first) : PROTOCOL_TCP;
    else if (ports->first == 0 && parts->protocol == PROTOCOL_TCP)
        return error_set(error, "tcp:// needs a port; write tcp://HOST:PORT");
    else if (ports->first == 0)
        ports->first = ports->last = parts->protocol == PROTOCOL_TLS ? PORT_HTTPS : PORT_HTTP;
    return true;
}

static bool name_repository(struct text *path, struct error *error)
{
    *path = path->length <= 1 ? TEXT("/**") : git_repository_path(*path);
    return (path->length > 0 && !text_ends(*path, TEXT(GIT_PUSH_ROUTE))) ||
           error_set(error, "this is not a repository's path; write the URL that git clone takes");
}

static bool take_path(struct text path, struct rule_parts *parts, struct error *error)
{
    if (parts->methods.length == 0 && path.length <= 1)
        return true;
    if (parts->ports.first != 0 && parts->protocol == PROTOCOL_TCP)
        return error_set(error, "a method or path needs HTTP, and this port takes any bytes; put "
                                "https:// or http:// before the host");
    if (parts->api == API_GIT && !name_repository(&path, error))
        return false;
    if (path.length == 0)
        return true;
    struct path_variants variants;
    const char *fault = path_find_variants(path, &variants);
    if (!fault)
        fault = path_normalize(path, true, &parts->path);
    return !fault || error_set(error, "the path %s; no request with such a path is passed", fault);
}

static bool take_rule(struct text rest, struct rule_parts *parts, struct error *error)
{
    parts->conditions = text_skip(rest, conditions_find(rest));
    rest = text_trim(text_head(rest, rest.length - parts->conditions.length));
    size_t target = rest.length;
    while (target > 0 && rest.data[target - 1] != ' ')
        target--;
    parts->methods = text_trim(text_head(rest, target));
    rest = text_skip(rest, target);
    rest = text_head(rest, text_find(rest, '#')); /* of a pasted URL: it is never sent */
    parts->api = parts->conditions.length > 0 ? conditions_api(parts->methods) : API_NONE;
    /* As in PUSH URL main, where the URL would be taken for a second method. */
    bool lacks_key = (text_starts_nocase(parts->methods, TEXT("PUSH ")) ||
                      text_starts_nocase(parts->methods, TEXT("MCP "))) &&
                     !text_has(parts->methods, ',');
    if (parts->api == API_NONE && (parts->conditions.length > 0 || lacks_key))
        return error_set(error,
                         "a condition needs one of three forms; write PUSH URL ref=BRANCH, "
                         "MCP URL tool=NAME, or for a model's hosted tool POST URL tool=NAME");
    if (text_has(parts->methods, '.') && !text_has(parts->methods, '/'))
        return error_set(error, "it holds more than one host; write one rule at a time, and the "
                                "methods again for each");
    if (method_is_known(rest) && rest.data[0] < 'a')
        return error_set(error, "this is a method with no host; inside [ ], put quotes around a "
                                "rule that has commas");
    if (text_has(rest, '?'))
        return error_set(error, "rules cannot judge a query; remove the ? and all after it");
    return take_scheme(&rest, parts, error) && take_host(&rest, parts, error) &&
           take_ports(&rest, parts, error) && take_path(rest, parts, error);
}

static void format_ports(struct port_range ports, struct buffer *out)
{
    if (port_range_covers(ports, PORTS_ALL))
        buffer_add(out, TEXT(":*"));
    else if (ports.first == ports.last)
        buffer_format(out, ":%u", ports.first);
    else
        buffer_format(out, ":%u-%u", ports.first, ports.last);
}

/* Returns the offset of the name. */
static size_t format_target(const struct rule_parts *parts, struct buffer *out)
{
    static const char *const wildcards[] = {"", "*.", ".", "*", ""};
    if (parts->has_scheme)
        buffer_format(out, "%s://", protocol_scheme(parts->protocol));
    buffer_add(out, text_of(wildcards[parts->kind]));
    size_t name_at = buffer_length(out);
    struct port_range ports = parts->ports;
    bool is_implied = parts->has_scheme && parts->protocol != PROTOCOL_TCP &&
                      ports.first == ports.last && parts->protocol == protocol_of_port(ports.first);
    bool shows_port = ports.first != 0 && !is_implied;
    if (parts->kind == HOST_RANGE) {
        struct host first;
        host_from_address(&parts->range.first, &first);
        host_add(out, &first);
        bool is_single = parts->range.prefix == address_size(&first.address) * 8;
        bool path_looks_like_prefix = is_single && prefix_size(path_text(&parts->path)) > 0;
        shows_port |= path_looks_like_prefix && ports.first != 0;
        if (!is_single || (path_looks_like_prefix && !shows_port))
            buffer_format(out, "/%u", parts->range.prefix);
    } else {
        buffer_add(out, host_text(&parts->host));
    }
    if (shows_port)
        format_ports(ports, out);
    buffer_add(out, path_text(&parts->path));
    return name_at;
}

/* What has been added to `out` since it had this length. */
static struct rule_span span_since(size_t start, const struct buffer *out)
{
    return (struct rule_span){(uint16_t)start, (uint16_t)(buffer_length(out) - start)};
}

/* Appends the compiled pattern and its folded form. */
static bool add_pattern(struct url_path *path, struct buffer *out, struct rule *rule,
                        struct error *error)
{
    if (path->length == 0)
        return true;
    if (!glob_compile(path))
        return error_set(error, "** must be a whole segment; write /**/*.ext, or /name*/**");
    size_t start = buffer_length(out);
    buffer_add(out, path_text(path));
    rule->pattern = span_since(start, out);
    start = buffer_length(out);
    path_casefold(path);
    buffer_add(out, path_text(path));
    rule->folded = span_since(start, out);
    return true;
}

static struct rule_span span_of(struct text part, const struct buffer *out)
{
    return (struct rule_span){(uint16_t)(part.data - buffer_text(out).data), (uint16_t)part.length};
}

static bool add_conditions(const struct rule_parts *parts, struct buffer *out, struct rule *rule,
                           struct error *error)
{
    struct conditions conditions;
    if (!conditions_parse(parts->api, parts->conditions, out, &conditions, error))
        return false;
    rule->api = (uint8_t)parts->api;
    rule->deletes = conditions.deletes;
    rule->names = span_of(conditions.names, out);
    rule->rpc_methods = span_of(conditions.rpc_methods, out);
    return true;
}

/* `ending` goes after the canonical text. */
static struct rule *assemble(struct rule_parts *parts, const char *ending, struct error *error)
{
    CLEANUP(buffer_free) struct buffer out = BUFFER(4 * PATH_LENGTH_MAX);
    struct rule head = {
        .kind = (uint8_t)parts->kind,
        .protocol = (uint8_t)parts->protocol,
        .ports = parts->ports,
        .range = parts->range,
        .has_scheme = parts->has_scheme,
    };
    if (parts->api != API_NONE)
        buffer_add(&out, text_of(conditions_method(parts->api)));
    else if (parts->methods.length > 0 && !methods_parse(parts->methods, &out, error))
        return NULL;
    head.methods = span_since(0, &out);
    if (head.methods.length > 0)
        buffer_add_byte(&out, ' ');
    size_t name_at = format_target(parts, &out);
    if (parts->kind != HOST_RANGE) {
        size_t suffix_at = name_at + parts->host.length - parts->suffix_length;
        head.name = (struct rule_span){(uint16_t)name_at, parts->host.length};
        head.suffix = (struct rule_span){(uint16_t)suffix_at, (uint16_t)parts->suffix_length};
    }
    if (parts->api != API_NONE && !add_conditions(parts, &out, &head, error))
        return NULL;
    buffer_add(&out, (struct text){ending, strlen(ending) + 1});
    if (buffer_length(&out) > RULE_LENGTH_MAX + 1) {
        error_set(error, "it is longer than %d bytes once escaped; shorten it", RULE_LENGTH_MAX);
        return NULL;
    }
    if (!add_pattern(&parts->path, &out, &head, error))
        return NULL;
    head.size = (uint16_t)(sizeof head + buffer_length(&out));
    struct rule *rule = out.failed ? NULL : malloc(head.size);
    if (!rule) {
        error_memory(error);
        return NULL;
    }
    *rule = head;
    memcpy(rule->text, buffer_text(&out).data, buffer_length(&out));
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

static bool is_push_over_ssh(struct text typed)
{
    if (conditions_api(text_split(&typed, ' ')) != API_GIT)
        return false;
    typed = text_trim(typed);
    return text_starts_nocase(typed, TEXT("ssh://")) || text_starts(typed, TEXT("git@"));
}

/* Neither credentials nor a query, which may hold some, are quoted back. */
static struct rule *refuse(struct text typed, struct error *error)
{
    size_t shown = size_min(text_find(typed, '?') + 1, QUOTED_LENGTH_MAX);
    if (is_push_over_ssh(typed))
        error_set(error, "a PUSH rule cannot read ssh; write PUSH https://HOST/OWNER/REPO "
                         "ref=BRANCH, and give git that URL");
    else if (has_credentials(typed))
        error_set(error, "a rule cannot hold a user name or password; remove all up to the @");
    else
        error_prefix(error, "rule '%.*s'", TEXT_ARGUMENTS(text_head(typed, shown)));
    return NULL;
}

struct rule *rule_parse_with(struct text typed, const struct text *range, host_parser *parse_host,
                             struct error *error)
{
    struct address_range opens;
    if (range && !range_parse(text_trim(*range), &opens)) {
        error_set(error,
                  "'%.*s' is not a range; write an address, or the first address and a prefix "
                  "length, as in 10.1.0.0/16",
                  TEXT_ARGUMENTS(text_head(*range, QUOTED_LENGTH_MAX)));
        return NULL;
    }
    char room[RULE_LENGTH_MAX];
    typed = text_trim(typed);
    if (typed.length > RULE_LENGTH_MAX) {
        error_set(error, "it is longer than %d bytes; shorten it with * or **", RULE_LENGTH_MAX);
        return refuse(typed, error);
    }
    struct rule_parts parts;
    memset(&parts, 0, offsetof(struct rule_parts, path.bytes));
    parts.parse_host = parse_host;
    if (!take_rule(plain_spaces(typed, room), &parts, error))
        return refuse(typed, error);
    char ending[1 + sizeof(struct address_string)] = "";
    if (range) {
        if (parts.kind == HOST_RANGE || parts.ports.first || parts.methods.length ||
            parts.path.length) {
            error_set(error, "internal takes a name or wildcard alone; addresses and ports belong "
                             "under allow");
            return refuse(typed, error);
        }
        parts.range = range_unwrap(&opens);
        ending[0] = '=';
        memcpy(ending + 1, range_format(&parts.range).text, sizeof ending - 1);
    }
    struct rule *rule = assemble(&parts, ending, error);
    return rule ? rule : refuse(typed, error);
}
