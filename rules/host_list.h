/* A set of hosts in the rule grammar, for lists that are not policies, such as --no-parent. */
#pragma once

#include "base/error.h"
#include "rules/host.h"

struct host_list;

/* Each entry is a name, a wildcard, an address or a range; with no :PORT it covers every port. */
MUST_USE struct host_list *host_list_new(const char *const *entries, size_t count,
                                         struct error *error);
void host_list_free(struct host_list *list);
/* Is the host on the list, or `address` (which may be NULL)? A NULL list is empty. */
bool host_list_has(const struct host_list *list, const struct host *host, uint16_t port,
                   const struct address *address);
