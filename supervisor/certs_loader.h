/* Loads postern-certs.so, and with it OpenSSL. */
#pragma once

#include "certs/module.h"

/*
 * NULL on failure. It is never unloaded. A run must call this before its command starts, because
 * the command might be able to replace a library.
 */
MUST_USE const struct certs_module *certs_load(struct error *error);
