/*
 * All that `postern` does with OpenSSL is in a shared object, so that a command which needs no
 * certificate does not spend milliseconds on loading OpenSSL. supervisor/certs_loader.h loads it.
 */
#pragma once

#include "certs/ca.h"
#include "certs/ca_bundle.h"

#define CERTS_MODULE_FILE "postern-certs.so"
#define CERTS_MODULE_SYMBOL "certs_module"

/* Each member is the function of the same name in ca.h or ca_bundle.h. */
struct certs_module {
    const char *version; /* first in every version */
    __typeof__(ca_make) *ca_make;
    __typeof__(ca_create) *ca_create;
    __typeof__(ca_load) *ca_load;
    __typeof__(ca_import) *ca_import;
    __typeof__(ca_free) *ca_free;
    __typeof__(ca_export) *ca_export;
    __typeof__(ca_anchor) *ca_anchor;
    __typeof__(ca_sign_leaf) *ca_sign_leaf;
    __typeof__(trust_gather_roots) *trust_gather_roots;
    __typeof__(trust_compose) *trust_compose;
};
