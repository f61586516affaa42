/* The addresses of the caller's own network namespace, which count as internal. */
#pragma once

#include "base/address.h"
#include "base/error.h"

#define HOST_ADDRESSES_MAX 65536

/* Returns a descriptor that becomes readable when they change, or -1. Call it before reading. */
MUST_USE int host_addresses_watch(struct error *error);
/* Empties `watch` and lists them, each once, in an array from malloc (NULL if there are none). */
MUST_USE bool host_addresses_read(int watch, struct address **addresses, size_t *count,
                                  struct error *error);
