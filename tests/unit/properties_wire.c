#include "tests/unit/properties.h"

#include "wire/client_hello.h"
#include "wire/dns_codec.h"
#include "wire/hosts_file.h"
#include "wire/http/parent_proxy.h"
#include "wire/netlink_attr.h"
#include "wire/placeholder.h"
#include "wire/socks5.h"

#include <regex.h>
#include <string.h>

size_t property_next_cut(size_t cut, size_t length)
{
    return size_min(cut + 1 + length / 512, length);
}

static bool check_hello(struct text input, bool second)
{
    struct hello whole, dribbled;
    struct hello_scan scan = {.second = second};
    enum hello_result result = hello_read(&scan, input, &whole), dribbled_result;
    scan = (struct hello_scan){.second = second};
    for (size_t cut = 0;; cut = property_next_cut(cut, input.length)) {
        dribbled_result = hello_read(&scan, text_head(input, cut), &dribbled);
        if (dribbled_result != HELLO_MORE || cut == input.length)
            break;
    }
    INVARIANT(result == dribbled_result);
    INVARIANT(result != HELLO_BAD || strcmp(whole.fault, dribbled.fault) == 0);
    if (result != HELLO_DONE)
        return false;
    INVARIANT(whole.size == dribbled.size && whole.size <= input.length);
    INVARIANT(whole.ech == dribbled.ech && text_equal(hello_name(&whole), hello_name(&dribbled)));
    return true;
}

bool property_hello(struct text input)
{
    bool retry, early_retry;
    enum parse_result result = hello_is_retry(input, &retry);
    enum parse_result early = hello_is_retry(text_head(input, input.length / 2), &early_retry);
    INVARIANT(early == PARSE_MORE || (early == result && early_retry == retry));
    INVARIANT(result != PARSE_MORE || input.length < HELLO_RETRY_SIZE_MAX);
    check_hello(input, true);
    return check_hello(input, false);
}

/* A name that passes for a host spells exactly the labels that were asked for. */
static void check_name_is_faithful(const struct dns_query *query)
{
    struct dns_name storage;
    struct text name = dns_query_name(query, &storage);
    struct host host;
    if (!host_parse(name, &host))
        return;
    CLEANUP(buffer_free) struct buffer labels = BUFFER(DNS_ANSWER_MAX);
    while (name.length) {
        struct text label = text_split(&name, '.');
        buffer_add_byte(&labels, (uint8_t)label.length);
        buffer_add(&labels, label);
    }
    buffer_add_byte(&labels, 0);
    INVARIANT(text_equal(buffer_text(&labels),
                         (struct text){(const char *)query->labels, query->labels_length}));
}

/* Takes the input's lines as TXT strings or SRV targets. The answer keeps to its size limit. */
static void check_records(const struct dns_query *query, struct text input)
{
    struct dns_records records = {.type = query->id & 1 ? DNS_TYPE_SRV : DNS_TYPE_TXT};
    while (input.length) {
        struct text line = text_split(&input, '\n');
        uint16_t before = records.count;
        bool added = records.type == DNS_TYPE_SRV
                         ? dns_records_add_srv(&records, 0, 0, 1, line)
                         : dns_records_add_txt(&records, line.length & 1, line);
        INVARIANT(added || records.count == before);
    }
    CLEANUP(buffer_free) struct buffer udp = BUFFER(DNS_ANSWER_MAX);
    CLEANUP(buffer_free) struct buffer tcp = BUFFER(DNS_TCP_ANSWER_MAX);
    dns_write_records(&udp, query, &records, 60, DNS_ANSWER_MAX);
    dns_write_records(&tcp, query, &records, 60, DNS_TCP_ANSWER_MAX);
    INVARIANT(!udp.failed && !tcp.failed && !(tcp.data[2] & 2));
    INVARIANT((udp.data[2] & 2) == (buffer_length(&tcp) > DNS_ANSWER_MAX ? 2 : 0));
    struct dns_query echo;
    tcp.data[2] &= 0x7f;
    INVARIANT(dns_query_parse(buffer_text(&tcp), &echo));
    INVARIANT(echo.fault == DNS_NOERROR || buffer_length(&tcp) > DNS_QUERY_MAX);
}

bool property_dns(struct text input)
{
    struct dns_query query, echo;
    if (!dns_query_parse(input, &query))
        return false;
    check_name_is_faithful(&query);
    CLEANUP(buffer_free) struct buffer answer = BUFFER(DNS_ANSWER_MAX);
    if (query.fault)
        dns_write_empty(&answer, &query, query.fault);
    else
        dns_write_address(&answer, &query, &(struct address){.version = 6}, 60);
    /* An answer is never answered, so two gateways cannot be set bouncing one. */
    INVARIANT(!answer.failed && !dns_query_parse(buffer_text(&answer), &echo));
    if (query.fault)
        return false;
    check_records(&query, input);
    answer.data[2] &= 0x7f;
    INVARIANT(dns_query_parse(buffer_text(&answer), &echo) && echo.fault == DNS_NOERROR);
    INVARIANT(echo.id == query.id && echo.type == query.type && echo.edns == query.edns);
    INVARIANT(memcmp(echo.labels, query.labels, sizeof query.labels) == 0);
    return true;
}

/* No content before a line can change what that line says. */
bool property_hosts(struct text input)
{
    CLEANUP(buffer_free) struct buffer content = BUFFER((uint32_t)input.length + 64);
    buffer_add(&content, input);
    buffer_add(&content, TEXT("\n192.0.2.9 last.example"));
    struct hosts *hosts = hosts_parse(buffer_text(&content));
    const struct address *addresses;
    size_t count = hosts_find(hosts, TEXT("last.example"), &addresses);
    INVARIANT(count >= 1 && count <= HOSTS_ADDRESSES_MAX);
    INVARIANT(count > 1 || address_to_u32(addresses) == 0xc0000209);
    bool has_localhost = hosts_find(hosts, TEXT("localhost"), &addresses) > 0;
    hosts_free(hosts);
    return has_localhost;
}

bool property_socks5(struct text input)
{
    size_t used, unused;
    if (socks5_parse_greeting(input, &used) != PARSE_DONE)
        return false;
    INVARIANT(used <= input.length);
    INVARIANT(socks5_parse_greeting(text_head(input, used - 1), &unused) == PARSE_MORE);
    input = text_skip(input, used);
    struct socks5_request request, partial;
    enum parse_result result = socks5_parse_request(input, &request, &used);
    INVARIANT(result != PARSE_BAD || (request.fault && request.reply != SOCKS5_SUCCEEDED));
    if (result != PARSE_DONE)
        return false;
    INVARIANT(used <= input.length && request.port && request.host.length);
    for (size_t cut = 0; cut < used; cut++)
        INVARIANT(socks5_parse_request(text_head(input, cut), &partial, &unused) == PARSE_MORE);
    return true;
}

static void check_parent_request(struct text method, struct text target)
{
    CLEANUP(buffer_free) struct buffer out = BUFFER(1 << 20);
    struct host host;
    INVARIANT(host_parse(TEXT("a.test"), &host));
    if (!parent_write_request_line(&out, method, &host, 80, target, "Proxy-Authorization: x\r\n"))
        return;
    struct text rest = buffer_text(&out);
    struct text line = text_split(&rest, '\n');
    INVARIANT(text_equal(rest, TEXT("Proxy-Authorization: x\r\nConnection: close\r\n"
                                    "Proxy-Connection: close\r\n")));
    INVARIANT(text_equal(text_split(&line, ' '), method));
    struct text url = text_split(&line, ' ');
    INVARIANT(text_equal(url, TEXT("http://a.test")) || text_starts(url, TEXT("http://a.test/")));
    INVARIANT(text_equal(line, TEXT("HTTP/1.1\r")) && !text_has(url, '\r'));
}

bool property_parent_proxy(struct text input)
{
    struct text target = input;
    struct text method = text_split(&target, ' ');
    check_parent_request(method, target);
    size_t used = 0, early_used = 0;
    unsigned status, early_status;
    enum parse_result result = parent_parse_reply(input, &used, &status);
    for (size_t cut = 0; cut < input.length; cut += 1 + input.length / 64) {
        enum parse_result early =
            parent_parse_reply(text_head(input, cut), &early_used, &early_status);
        INVARIANT(early == PARSE_MORE || (early == result && early_status == status));
        INVARIANT(early != PARSE_DONE || early_used == used);
    }
    if (result != PARSE_DONE)
        return false;
    INVARIANT(status / 100 == 2 && used <= input.length && input.data[used - 1] == '\n');
    return true;
}

bool property_netlink_attr(struct text input)
{
    bool has_found = false;
    for (uint16_t type = 0; type < 8; type++) {
        struct text value = netlink_find(input, type);
        struct text string = netlink_find_string(input, type);
        uint8_t version = value.length == 4 ? 4 : value.length == 16 ? 6 : 0;
        INVARIANT(netlink_find_address(input, type).version == version);
        INVARIANT(value.length == 4 || netlink_find_u32(input, type) == 0);
        INVARIANT(text_starts(value, string) && !text_has(string, '\0'));
        if (!value.data)
            continue;
        size_t offset = (size_t)(value.data - input.data);
        INVARIANT(offset >= 4 && offset % 4 == 0 && offset + value.length <= input.length);
        INVARIANT(!netlink_find(text_head(input, offset + value.length - 1), type).data);
        has_found = true;
    }
    return has_found;
}

bool property_placeholder(struct text input)
{
    static regex_t form;
    static bool is_compiled;
    if (!is_compiled)
        INVARIANT(regcomp(&form, "postern_?[0-9a-fA-F]{24}", REG_EXTENDED | REG_NOSUB) == 0);
    is_compiled = true;
    CLEANUP(pointer_free) char *string = text_copy(input);
    INVARIANT(string);
    for (size_t i = 0; i < input.length; i++)
        string[i] = string[i] ? string[i] : ' ';
    bool found = placeholder_form_in(input);
    INVARIANT(found == (regexec(&form, string, 0, NULL, 0) == 0));
    return found;
}
