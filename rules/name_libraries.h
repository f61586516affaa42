/*
 * libpsl and libidn2 are loaded at first use, because most commands see no wildcard that they must
 * check, and no international name.
 */
#pragma once

#include "base/error.h"

#include <idn2.h>
#include <libpsl.h>

struct name_libraries {
    __typeof__(psl_builtin) *psl_builtin;
    __typeof__(psl_is_public_suffix) *psl_is_public_suffix;
    __typeof__(idn2_lookup_u8) *idn2_lookup_u8;
    __typeof__(idn2_strerror) *idn2_strerror;
    __typeof__(idn2_free) *idn2_free;
};

/*
 * Opens no file once it has succeeded. So a process that may need the libraries later calls it
 * before it is confined, or before it starts a command that might be able to replace them.
 */
MUST_USE bool name_libraries_load(struct name_libraries *libraries, struct error *error);
