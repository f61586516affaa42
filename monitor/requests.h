/* Serves a proxy's requests, which ipc/proxy_request.h describes. */
#pragma once

#include "monitor/sandbox.h"

void requests_init(struct monitor_sandbox *sandbox);
/* Owns `fd`. Any earlier proxy has been detached. */
void requests_attach_proxy(struct monitor_sandbox *sandbox, int fd);
/* For a proxy that has exited: handles the requests that it left, and abandons its calls. */
void requests_detach_proxy(struct monitor_sandbox *sandbox);
