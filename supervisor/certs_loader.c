#include "supervisor/certs_loader.h"

#include "supervisor/path.h"

#include <dlfcn.h>
#include <string.h>

const struct certs_module *certs_load(struct error *error)
{
    struct path path;
    if (!path_beside_program(&path, CERTS_MODULE_FILE, error))
        return NULL;
    void *object = dlopen(path.text, RTLD_NOW);
    const struct certs_module *certs = object ? dlsym(object, CERTS_MODULE_SYMBOL) : NULL;
    if (!certs)
        error_set(error, "cannot load " CERTS_MODULE_FILE ": %s; install it beside postern",
                  dlerror());
    else if (strcmp(certs->version, POSTERN_VERSION) != 0)
        error_set(error, "%s is version %s, but postern is " POSTERN_VERSION "; install both again",
                  path.text, certs->version);
    else
        return certs;
    return NULL;
}
