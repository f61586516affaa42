#include "wire/http/parent_proxy.h"

#include "wire/http/http1.h"
#include "wire/http/syntax.h"

void parent_write_connect(struct buffer *out, const struct host *host, uint16_t port,
                          const char *authorization)
{
    struct authority_string authority = authority_format(host, port, 0);
    buffer_format(out, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n%s\r\n", authority.text, authority.text,
                  authorization ? authorization : "");
}

bool parent_write_request_line(struct buffer *out, struct text method, const struct host *host,
                               uint16_t port, struct text target, const char *authorization)
{
    bool echoes =
        text_equal_nocase(method, TEXT("TRACE")) || text_equal_nocase(method, TEXT("TRACK"));
    /* RFC 9112 section 3.2.4: "OPTIONS *" becomes a URL with no path. */
    if (text_equal(target, TEXT("*")))
        target.length = 0;
    if (!syntax_is_token(method) || text_equal_nocase(method, TEXT("CONNECT")) ||
        (echoes && authorization) || (target.length && target.data[0] != '/'))
        return false;
    for (size_t i = 0; i < target.length; i++)
        if ((uint8_t)target.data[i] <= ' ' || target.data[i] == 0x7f)
            return false;
    buffer_add(out, method);
    buffer_format(out, " http://%s", authority_format(host, port, 80).text);
    buffer_add(out, target);
    /* The last line is the one that a folded header could extend, so it is the one least needed. */
    buffer_format(out, " HTTP/1.1\r\n%sConnection: close\r\nProxy-Connection: close\r\n",
                  authorization ? authorization : "");
    return true;
}

enum parse_result parent_parse_reply(struct text input, size_t *used, unsigned *status)
{
    CLEANUP(message_free) struct message reply = {0};
    struct http_fault fault;
    enum parse_result result =
        http1_parse_response(&(struct http1_scan){0}, input, TEXT("CONNECT"), &reply, used, &fault);
    *status = result == PARSE_DONE ? reply.status : 0;
    return result == PARSE_DONE && *status / 100 != 2 ? PARSE_BAD : result;
}

const char *parent_describe_refusal(unsigned status, bool by_address, struct error *detail)
{
    if (status == 0)
        error_set(detail, "the parent proxy gave no HTTP reply; check the URL in --parent-proxy");
    else if (status == 407)
        error_set(detail, "the parent proxy answered 407: it wants credentials, or refused ours; "
                          "see --parent-credentials");
    else if (status < 500)
        error_set(detail,
                  "the parent proxy refused it with status %u; ask whoever runs the parent%s",
                  status, by_address ? ", or try --parent-dial name if it allows by name" : "");
    else
        error_set(detail, "the parent proxy could not reach it, and answered %u", status);
    return status == 407 ? "parent-auth" : status ? "parent-refused" : "parent-failed";
}
