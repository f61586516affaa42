/* Times in logs and on the command line, as milliseconds since 1970. */
#pragma once

#include "base/text.h"

struct rfc3339_string {
    char text[32];
};

/* RFC 3339. The seconds, the time of day and the zone may be left out; the default is UTC. */
MUST_USE bool rfc3339_parse(struct text text, uint64_t *time_ms);
/* As rfc3339_parse, or a span before `now`: a number and one of s, m, h, d and w. */
MUST_USE bool rfc3339_parse_relative(struct text text, uint64_t now, uint64_t *time_ms);
/* 2026-01-05T10:00:00.123Z */
struct rfc3339_string rfc3339_format(uint64_t time_ms);
