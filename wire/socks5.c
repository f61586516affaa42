#include "wire/socks5.h"

#define METHOD_NO_AUTHENTICATION 0
#define METHOD_NONE_ACCEPTABLE 0xff
#define COMMAND_CONNECT 1
#define ADDRESS_IPV4 1
#define ADDRESS_NAME 3
#define ADDRESS_IPV6 4

enum parse_result socks5_parse_greeting(struct text input, size_t *used)
{
    struct cursor cursor = cursor_over(input), methods;
    uint8_t version;
    if (!cursor_u8(&cursor, &version))
        return PARSE_MORE;
    if (version != SOCKS5_VERSION)
        return PARSE_BAD;
    if (!cursor_vector(&cursor, 1, &methods))
        return PARSE_MORE;
    *used = input.length - cursor_left(&cursor);
    return text_has(methods.rest, METHOD_NO_AUTHENTICATION) ? PARSE_DONE : PARSE_BAD;
}

static enum parse_result refuse(struct socks5_request *request, enum socks5_reply reply,
                                const char *fault)
{
    request->reply = reply;
    request->fault = fault;
    return PARSE_BAD;
}

static enum parse_result read_name(struct cursor *cursor, struct socks5_request *request)
{
    struct cursor name;
    struct address address;
    if (!cursor_vector(cursor, 1, &name))
        return PARSE_MORE;
    /* Clients that leave resolving to the proxy send IPv6 here, without brackets. */
    if (address_parse(name.rest, &address))
        host_from_address(&address, &request->host);
    else if (!host_parse(name.rest, &request->host))
        return refuse(request, SOCKS5_FAILED, "the SOCKS request names no legal host");
    return PARSE_DONE;
}

static enum parse_result read_host(struct cursor *cursor, uint8_t type,
                                   struct socks5_request *request)
{
    if (type == ADDRESS_NAME)
        return read_name(cursor, request);
    if (type != ADDRESS_IPV4 && type != ADDRESS_IPV6)
        return refuse(request, SOCKS5_BAD_ADDRESS_TYPE, "the SOCKS address type is unknown");
    struct text bytes;
    if (!cursor_bytes(cursor, type == ADDRESS_IPV4 ? 4 : 16, &bytes))
        return PARSE_MORE;
    struct address address =
        address_from_bytes(type == ADDRESS_IPV4 ? AF_INET : AF_INET6, bytes.data);
    host_from_address(&address, &request->host);
    return PARSE_DONE;
}

enum parse_result socks5_parse_request(struct text input, struct socks5_request *request,
                                       size_t *used)
{
    *request = (struct socks5_request){.reply = SOCKS5_FAILED};
    struct cursor cursor = cursor_over(input);
    uint8_t version, command, reserved, type;
    if (!cursor_u8(&cursor, &version) || !cursor_u8(&cursor, &command) ||
        !cursor_u8(&cursor, &reserved) || !cursor_u8(&cursor, &type))
        return PARSE_MORE;
    if (version != SOCKS5_VERSION || reserved != 0)
        return refuse(request, SOCKS5_FAILED, "the SOCKS request is malformed");
    if (command != COMMAND_CONNECT)
        return refuse(request, SOCKS5_BAD_COMMAND, "the SOCKS command is not CONNECT");
    enum parse_result result = read_host(&cursor, type, request);
    if (result != PARSE_DONE)
        return result;
    if (!cursor_u16(&cursor, &request->port))
        return PARSE_MORE;
    if (request->port == 0)
        return refuse(request, SOCKS5_FAILED, "the SOCKS request is for port 0");
    *used = input.length - cursor_left(&cursor);
    return PARSE_DONE;
}

void socks5_write_choice(struct buffer *out, bool accepted)
{
    buffer_add_byte(out, SOCKS5_VERSION);
    buffer_add_byte(out, accepted ? METHOD_NO_AUTHENTICATION : METHOD_NONE_ACCEPTABLE);
}

void socks5_write_reply(struct buffer *out, enum socks5_reply reply)
{
    const char bytes[10] = {SOCKS5_VERSION, (char)reply, 0, ADDRESS_IPV4};
    buffer_add(out, (struct text){bytes, sizeof bytes});
}
