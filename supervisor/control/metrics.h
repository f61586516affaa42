/* Prometheus's text format. Every label's value is a constant of Postern's own. */
#pragma once

#include "supervisor/sandbox/supervisor.h"

#define METRICS_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

void metrics_write(const struct supervisor *supervisor, struct buffer *out);
