/* The bytes that HTTP allows (RFC 9110 section 5), query parameters, and the known headers. */
#pragma once

#include "base/buffer.h"

/* How many bytes at the start of `text` could be in a token. */
size_t syntax_token_length(struct text text);
bool syntax_is_token(struct text text);
bool syntax_is_blank(char byte); /* space or tab */
bool syntax_has_control(struct text text);
struct text syntax_skip_blanks(struct text text);
/* Without spaces and tabs at either end. */
struct text syntax_trim(struct text text);
/* A legal field value: no control bytes, and no blanks at either end. */
bool syntax_is_value(struct text text);
/* Takes the next element off a comma-separated list. */
struct text syntax_list_next(struct text *list);
/* Three digits, from 100 up: servers do use codes past 599. */
MUST_USE bool syntax_status(struct text text, unsigned *status);

/* A target's query: what follows the first question mark. */
struct text query_of(struct text target);
/* Takes the next parameter, still escaped. Both & and ; end one. False when there are no more. */
MUST_USE bool query_next(struct text *query, struct text *name, struct text *value);
/* Takes one byte, or the escape that stands for one. `rest` is not empty. */
char query_take_byte(struct text *rest);

/* What a header means to a proxy. */
enum field_role {
    FIELD_ORDINARY,
    /* Become members of the message. */
    FIELD_HOST,
    FIELD_CONTENT_LENGTH,
    FIELD_TRANSFER_ENCODING,
    FIELD_CONNECTION,
    FIELD_UPGRADE,
    FIELD_TE,
    FIELD_KEEP_ALIVE,
    /* Never forwarded. */
    FIELD_FALSE_FRAMING, /* Content_Length and similar spellings */
    FIELD_HOP,           /* about this connection */
    FIELD_REROUTES,      /* in a request: may change the host or path that an origin sees */
    /* Forwarded, but never as trailers (RFC 9110 section 6.5.1). */
    FIELD_EXPECT,
    FIELD_METHOD_OVERRIDE,
    FIELD_CREDENTIAL,
    FIELD_HEAD_ONLY,
};

/* Ignores case and punctuation: CGI servers read X_Host, and some read X.Host, as X-Host. */
enum field_role field_role_of(struct text name);
/* Percent-encodes all but RFC 3986's unreserved characters. The buffer grows at most once. */
void query_add_escaped(struct buffer *out, struct text bytes);
