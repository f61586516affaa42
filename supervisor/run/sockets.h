/* The directory where named runs listen. A run that is killed leaves its socket behind. */
#pragma once

#include "supervisor/control/api.h"

/* Listens as the run with this name. Fails with EADDRINUSE if such a run is alive. */
MUST_USE bool run_sockets_bind(struct control *control, const char *name, struct error *error);
/* Removes the sockets that no process has open. Failures are ignored. */
void run_sockets_remove_dead(void);
