/* Prometheus's text format. Every label's value is a constant of Postern's own. */
#pragma once

#include "supervisor/supervisor.h"

void metrics_write(const struct supervisor *supervisor, struct buffer *out);
