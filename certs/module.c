#include "certs/module.h"

__attribute__((visibility("default"))) const struct certs_module certs_module = {
    .version = POSTERN_VERSION,
    .ca_make = ca_make,
    .ca_create = ca_create,
    .ca_load = ca_load,
    .ca_import = ca_import,
    .ca_free = ca_free,
    .ca_export = ca_export,
    .ca_anchor = ca_anchor,
    .ca_sign_leaf = ca_sign_leaf,
    .trust_gather_roots = trust_gather_roots,
    .trust_compose = trust_compose,
};
