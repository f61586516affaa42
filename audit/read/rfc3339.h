/* Times in logs and on the command line, as milliseconds since 1970. */
#pragma once

#include "base/text.h"

struct moment_string {
    char text[32];
};

/* RFC 3339. The seconds, the time of day and the zone may be left out; the default is UTC. */
MUST_USE bool moment_parse(struct text text, uint64_t *moment);
/* As moment_parse, or a span before `now`: a number and one of s, m, h, d and w. */
MUST_USE bool moment_parse_relative(struct text text, uint64_t now, uint64_t *moment);
/* 2026-01-05T10:00:00.123Z */
struct moment_string moment_format(uint64_t moment);
