#include "rules/host.h"

#include <stdio.h>
#include <string.h>

#define LABEL_LENGTH_MAX 63

/*
 * Resolvers and browsers read a name whose last label is a number as an IPv4 address, in octal,
 * hex or fewer than four parts (WHATWG URL, "ends in a number checker").
 */
static bool label_is_number(struct text label)
{
    bool hex = text_starts(label, TEXT("0x"));
    for (size_t i = hex ? 2 : 0; i < label.length; i++) {
        if (hex ? ascii_hex_value(label.data[i]) < 0 : !ascii_is_digit(label.data[i]))
            return false;
    }
    return true;
}

static bool name_parse(struct text text, struct host *host)
{
    if (text_ends(text, TEXT(".")))
        text.length--;
    if (text.length > NAME_LENGTH_MAX)
        return false;
    size_t label_start = 0;
    for (size_t i = 0; i < text.length; i++) {
        char byte = ascii_lower(text.data[i]);
        if (byte == '.') {
            if (i == label_start)
                return false;
            label_start = i + 1;
        } else if (i - label_start >= LABEL_LENGTH_MAX ||
                   !(ascii_is_letter(byte) || ascii_is_digit(byte) || byte == '-' || byte == '_')) {
            return false;
        }
        host->text[i] = byte;
    }
    host->text[text.length] = '\0';
    host->length = (uint8_t)text.length;
    host->address = (struct address){0};
    return !label_is_number(text_skip(host_text(host), label_start));
}

bool host_parse(struct text text, struct host *host)
{
    bool bracketed = text_starts(text, TEXT("[")) && text_ends(text, TEXT("]"));
    if (bracketed)
        text = text_head(text_skip(text, 1), text.length - 2);
    else if (name_parse(text, host))
        return true;
    struct address address;
    if (!address_parse(text, &address) || address.version != (bracketed ? 6 : 4))
        return false;
    host_from_address(&address, host);
    return true;
}

bool host_parse_ascii(struct text text, struct host *host, struct error *error)
{
    if (host_parse(text, host))
        return true;
    if (text.length == 0)
        return error_set(error, "the host is missing; write a name, such as example.com");
    return error_set(error, "the host is not valid; write a name of letters, digits, - and _ (63 "
                            "to a label, 253 in all), a plain dotted quad, or IPv6 in brackets");
}

bool host_parse_authority(struct text text, uint16_t default_port, struct host *host,
                          uint16_t *port)
{
    size_t end = text_starts(text, TEXT("[")) ? text_find(text, ']') + 1 : text_find(text, ':');
    struct text rest = text_skip(text, end);
    if (!host_parse(text_head(text, end), host))
        return false;
    if (rest.length > 0)
        return rest.data[0] == ':' && port_parse(text_skip(rest, 1), port);
    *port = default_port;
    return default_port != 0;
}

struct authority_string authority_format(const struct host *host, uint16_t port,
                                         uint16_t default_port)
{
    struct authority_string authority;
    bool bracketed = host->address.version == 6;
    size_t length = 0;
    if (bracketed)
        authority.text[length++] = '[';
    memcpy(authority.text + length, host->text, host->length);
    length += host->length;
    if (bracketed)
        authority.text[length++] = ']';
    authority.text[length] = '\0';
    if (port != default_port)
        (void)snprintf(authority.text + length, sizeof authority.text - length, ":%u", port);
    return authority;
}

void host_from_address(const struct address *address, struct host *host)
{
    struct address_string string = address_format(address);
    host->address = *address;
    host->length = (uint8_t)strlen(string.text);
    memcpy(host->text, string.text, host->length + 1U);
}

struct text host_text(const struct host *host)
{
    return (struct text){host->text, host->length};
}

bool host_equal(const struct host *a, const struct host *b)
{
    return text_equal(host_text(a), host_text(b));
}

void host_add(struct buffer *out, const struct host *host)
{
    buffer_format(out, host->address.version == 6 ? "[%s]" : "%s", host->text);
}
