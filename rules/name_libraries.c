#include "rules/name_libraries.h"

#include <dlfcn.h>

#define FIND(library, function) (libraries->function = dlsym(library, #function))

bool name_libraries_load(struct name_libraries *libraries, struct error *error)
{
    void *psl = dlopen("libpsl.so.5", RTLD_NOW);
    void *idn2 = psl ? dlopen("libidn2.so.0", RTLD_NOW) : NULL;
    return (idn2 && FIND(psl, psl_builtin) && FIND(psl, psl_is_public_suffix) &&
            FIND(idn2, idn2_lookup_u8) && FIND(idn2, idn2_strerror) && FIND(idn2, idn2_free)) ||
           error_set(error, "%s; install libpsl and libidn2", dlerror());
}
