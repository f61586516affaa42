/* Adds to an error from the kernel what the person can do about it, going by its number. */
#pragma once

#include "base/error.h"

/* After a failure to make a namespace, or to use a capability in a new one. Returns false. */
bool diagnose_namespaces(struct error *error);
/* After a failure to use a feature that `modules` provide. Returns false. */
bool diagnose_modules(struct error *error, const char *modules);
/* True if AppArmor restricts user namespaces here, and the remedy for that was added. */
bool diagnose_apparmor(struct error *error);
