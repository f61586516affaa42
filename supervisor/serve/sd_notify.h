/* Reports the daemon's state to a service manager, as sd_notify(3) describes. */
#pragma once

/* Such as "READY=1". Does nothing unless $NOTIFY_SOCKET is set. */
void notify_service_manager(const char *state);
