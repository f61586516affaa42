/* The field names that mean something to a proxy, in every spelling that a server may accept. */
#pragma once

#include "base/text.h"

enum field_role {
    FIELD_ORDINARY,
    /* Lifted into members of the message. */
    FIELD_HOST,
    FIELD_CONTENT_LENGTH,
    FIELD_TRANSFER_ENCODING,
    FIELD_CONNECTION,
    FIELD_UPGRADE,
    FIELD_TE,
    FIELD_KEEP_ALIVE,
    /* Never forwarded. */
    FIELD_FALSE_FRAMING, /* Content_Length and its kin */
    FIELD_HOP,           /* about this connection */
    FIELD_REROUTES,      /* in a request: may change the host or path that an origin sees */
    /* Forwarded, but never as trailers (RFC 9110 section 6.5.1). */
    FIELD_EXPECT,
    FIELD_METHOD_OVERRIDE,
    FIELD_CREDENTIAL,
    FIELD_HEAD_ONLY,
};

/* Ignores case and punctuation: CGI and its heirs read X_Host, and some X.Host, as X-Host. */
enum field_role field_role_of(struct text name);
