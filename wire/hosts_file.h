/* A hosts file (hosts(5)) as a table from names to addresses. Free of I/O. */
#pragma once

#include "base/address.h"

#define HOSTS_ADDRESSES_MAX 16 /* for one name; later ones are left out */

/* Skips lines and names that make no sense, as the C library does. NULL for want of memory. */
MUST_USE struct hosts *hosts_parse(struct text content);
void hosts_free(struct hosts *hosts);
/*
 * How many addresses a name has, given in lower case without a trailing dot. *addresses are in
 * the file's order and last as long as `hosts`, which may be NULL.
 */
size_t hosts_find(const struct hosts *hosts, struct text name, const struct address **addresses);
