/* postern-monitor: resolves, dials and logs for the proxies of some sandboxes. */
#include "ipc/child.h"
#include "monitor/confinement.h"
#include "monitor/monitor.h"

#include <stdlib.h>

int main(int argc, char **argv)
{
    static struct monitor monitor;
    const int kept[] = {SUPERVISOR_CHANNEL_FD, MONITOR_STATUS_FD};
    struct ev_loop *loop = NULL;
    struct error error;
    if (!child_check_start(argc, argv, &error) ||
        !confine_monitor(kept, ARRAY_LENGTH(kept), &error) ||
        !((loop = event_loop_new()) || error_system(&error, "cannot make an event loop")) ||
        !monitor_open(&monitor, loop, SUPERVISOR_CHANNEL_FD, MONITOR_STATUS_FD, &error)) {
        warn_user("%s", error.message);
        return EXIT_FAILURE;
    }
    ev_run(loop, 0);
    monitor_close(&monitor);
    return EXIT_SUCCESS;
}
