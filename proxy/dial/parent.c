#include "proxy/dial/parent.h"

#include <stdio.h>
#include <string.h>

struct authority_string authority_format(const struct host *host, uint16_t port,
                                         uint16_t usual_port)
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
    if (port != usual_port)
        (void)snprintf(authority.text + length, sizeof authority.text - length, ":%u", port);
    return authority;
}

void parent_send_connect(const struct parent *parent, struct conn *conn, const struct host *host,
                         uint16_t port)
{
    struct authority_string authority = authority_format(host, port, 0);
    buffer_format(&conn->out, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n%s\r\n", authority.text,
                  authority.text, parent->authorization ? parent->authorization : "");
}

const char *parent_error_code(unsigned status)
{
    return status == 407 ? "parent-auth" : status ? "parent-refused" : "parent-failed";
}

void parent_describe_refusal(enum parent_dial mode, unsigned status, struct error *error)
{
    if (status == 0)
        error_set(error, "the parent proxy gave no HTTP reply; check the URL in --parent-proxy");
    else if (status == 407)
        error_set(error, "the parent proxy answered 407: it wants credentials, or refused ours; "
                         "see --parent-credentials");
    else if (status < 500)
        error_set(error,
                  "the parent proxy refused it with status %u; ask whoever runs the parent%s",
                  status,
                  mode == PARENT_ADDRESS ? ", or try --parent-dial name if it allows by name" : "");
    else
        error_set(error, "the parent proxy could not reach it, and answered %u", status);
}

enum parse_result parent_read_reply(struct conn *conn, struct http1_scan *scan, unsigned *status)
{
    CLEANUP(message_free) struct message reply = {0};
    struct http_fault fault;
    size_t used = 0;
    conn_flush(conn);
    conn_fill(conn, HTTP1_INPUT_MAX);
    enum parse_result result =
        http1_parse_response(scan, buffer_text(&conn->in), TEXT("CONNECT"), &reply, &used, &fault);
    if (result == PARSE_MORE && !conn->ended)
        return PARSE_MORE;
    *status = result == PARSE_DONE ? reply.status : 0;
    if (*status / 100 != 2)
        return PARSE_BAD;
    conn_consume(conn, used);
    return PARSE_DONE;
}
