/*
 * A microVM's way in: a tap device in the sandbox's namespace, bridged to the wire. The namespace
 * then has no address, so the monitor that runs the guest has no network itself.
 */
#pragma once

#include "base/error.h"
#include "netns-setup/gateway/rtnl.h"

#include <sys/types.h>

#define TAP_BRIDGE_NAME "postern0"

MUST_USE bool tap_check_name(const char *name, struct error *error);
/*
 * Makes the device and the bridge, unless a lost gateway left them, and adds the wire to the
 * bridge. `user` may open the device; 0 stands for the caller. `route` is a socket in the
 * namespace `sandbox`.
 */
MUST_USE bool tap_connect(const char *name, uid_t user, int sandbox, struct mnl_socket *route,
                          struct error *error);
void tap_remove(const char *name, struct mnl_socket *route);
