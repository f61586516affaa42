/* ADD, CHECK and DEL, as calls to the node's daemon. The plugin keeps no state. */
#pragma once

#include "cli/cni/invocation.h"

enum cni_code cni_add(struct cni_invocation *invocation);
enum cni_code cni_check(struct cni_invocation *invocation);
enum cni_code cni_del(struct cni_invocation *invocation);
