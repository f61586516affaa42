/* Hosts and URLs as people type them. What a sandbox sends goes through rules/host.h instead. */
#pragma once

#include "rules/eval.h"

/* As host_parse, but an international name becomes punycode. */
MUST_USE bool host_parse_typed(struct text text, struct host *host, struct error *error);

struct url {
    struct destination to;
    struct text path; /* borrowed; without query and fragment, and "/" if there was none */
    bool has_scheme, has_credentials, websocket;
};

/* [SCHEME://][USER@]HOST[:PORT][/PATH]. With neither scheme nor port it is HTTPS. */
MUST_USE bool url_parse(struct text text, struct url *url, struct error *error);
