/* Taking over the sandboxes that an earlier daemon left in the state folder. */
#pragma once

#include "supervisor/daemon/attachment.h"

/* Time for the processes of a daemon that has just died to write their last records. */
#define ADOPT_WAIT_MS 3000

/*
 * Holds `job` until the sandboxes are served again. A sandbox whose namespace is gone is cleaned
 * up. A sandbox that cannot be adopted is reported, has no network, and stays saved for the next
 * start.
 */
void adopt_all(struct attachments *all, struct waitgroup *job);
